"""Choose the lengths to try along an axis, and the round ones that serve as their controls."""

from ...call.promises import Lengths

_LEAST_TILE = 4
_WIDE_TILE = 256  # The longest length is past this, as few tiles are wider.
_MOST_LISTED = 12


def tile_for(size: int) -> int:
    """Return the least power of 2 that holds the example's length."""
    return max(_LEAST_TILE, 1 << (size - 1).bit_length())


def lengths_to_try(size: int, promised: Lengths | None) -> list[int]:
    """Return them with the likeliest to show a bug first, since each may cost a compilation.

    They are one past a tile, 1, a ragged multiple of 8, 2, several tiles, one short of a tile, and
    3. Each is moved to the nearest that is `promised`, whose ends come second.
    """
    tile = tile_for(size)
    ragged = tile * 25 // 32 // 8 * 8 | 8 if tile >= 32 else size
    wanted = [tile + 1, 1, ragged, 2, max(4 * tile, _WIDE_TILE) + 1, tile - 1, 3]
    if promised is not None:
        first, *others = (_nearest(promised, each) for each in wanted)
        listed = promised if len(promised) <= _MOST_LISTED else ()
        wanted = [first, promised[-1], _nearest(promised, 1), *others, *listed]
    return [each for each in dict.fromkeys(wanted) if each not in (0, size)]


def _nearest(promised: Lengths, length: int) -> int:
    """Return the least that is not under `length`, or else the greatest."""
    if isinstance(promised, range):
        steps = max(0, -((promised.start - length) // promised.step))
        return promised[min(steps, len(promised) - 1)]
    return next((each for each in promised if each >= length), promised[-1])


def round_lengths(
    size: int, length: int, promised: Lengths | None
) -> tuple[int | None, int | None]:
    """Return the nearest lengths below and above, of those that are the example's times 2^n.

    Halves are rounded up to a power of 2 once they are odd. Below 4 there is none: too many
    results take another form there. Each is moved to the nearest that is `promised`.
    """
    rounds = {size << power for power in range(max(1, length.bit_length() + 3))}
    half = size
    while half > _LEAST_TILE:
        half = half // 2 if half % 2 == 0 else 1 << (half.bit_length() - 1)
        rounds.add(half)
    usable = [each for each in rounds if each >= _LEAST_TILE or each == size]
    if promised is not None:
        usable = [_nearest(promised, each) for each in usable]
    below = max((each for each in usable if each < length), default=None)
    return below, min((each for each in usable if each > length), default=None)
