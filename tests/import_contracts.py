"""A contract type for import-linter, which pyproject.toml registers."""

from graphlib import CycleError, TopologicalSorter

from importlinter import Contract, ContractCheck, output


class AcyclicModules(Contract):
    """No module imports itself through others, in a function or under TYPE_CHECKING either."""

    def check(self, graph, verbose):
        module2importers = {
            module: graph.find_modules_that_directly_import(module) for module in graph.modules
        }
        try:
            TopologicalSorter(module2importers).prepare()
        except CycleError as error:
            return ContractCheck(kept=False, metadata={"cycle": error.args[1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check):
        output.print_error(" imports\n".join(check.metadata["cycle"]))
