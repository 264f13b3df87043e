"""Work out which of a kernel's arguments each pointer may come from, without running the kernel."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..ir.operations import ACCESSES
from ..ir.ttir import Module, Operation

# Stands for a position, where a pointer was cast from an integer, such as an entry of a table.
FROM_INTEGER = -1


def sources(module: Module) -> dict[int, frozenset[int]]:
    """Return, for each pointer, the positions of the arguments that it may point into."""
    flows = defaultdict(list)
    for function in module.functions.values():
        for operation in function.inside():
            for origins, targets in _flows(module, function, operation):
                for origin, target in zip(origins, targets, strict=False):
                    flows[origin].append(target)
    parameters = zip(module.kernel.regions[0][0].arguments, module.kernel.types, strict=True)
    found: dict[int, frozenset[int]] = {}

    def spread(start: int, position: int) -> None:
        pending, only = [start], frozenset({position})
        while pending:
            value = pending.pop()
            if position not in found.setdefault(value, frozenset()):
                found[value] = found[value] | only if found[value] else only
                pending += flows.get(value, ())

    for position, (parameter, kind) in enumerate(parameters):
        if kind.pointer or kind.element == "tensordesc":
            spread(parameter, position)
    for operation in module.operations:
        if operation.name == "tt.int_to_ptr" and operation.results[0] not in found:
            spread(operation.results[0], FROM_INTEGER)
    return found


def _flows(
    module: Module, function: Operation, operation: Operation
) -> Iterator[tuple[Sequence[int], Sequence[int]]]:
    """Yield pairs of lists: each value of the first flows into its peer in the second."""
    name, operands, results = operation.name, operation.operands, operation.results
    bodies = [region[0] for region in operation.regions]
    yielded = [body.operations[-1].operands if body.operations else () for body in bodies]
    if name == "scf.for":
        for values in (operands[3:], yielded[0] if results else ()):
            yield values, bodies[0].arguments[1:]
            yield values, results
    elif name == "scf.if":
        yield from ((values, results) for values in yielded)
    elif name == "scf.while":
        yield operands, bodies[0].arguments
        yield yielded[0][1:], bodies[1].arguments
        yield yielded[0][1:], results
        yield yielded[1], bodies[0].arguments
    elif name == "tt.call":
        callee = module.functions[operation.callee]
        yield operands, callee.regions[0][0].arguments
        yield from ((e.operands, results) for e in callee.inside() if e.name == "tt.return")
    elif operation.targets:
        blocks = {block.label: block for block in function.regions[0]}
        yield from ((values, blocks[label].arguments) for label, values in operation.targets)
    elif name not in ACCESSES:
        for operand in operands[:1] if name == "tt.addptr" else operands:
            yield [operand] * len(results), results
