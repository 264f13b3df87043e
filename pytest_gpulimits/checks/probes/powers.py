"""The limits that probes take an op past."""

POWERS = 31, 32  # Where a signed and an unsigned 32-bit integer wrap.
GRID_LIMIT = 65_535  # The most blocks along y or z.

# No array is made larger. A limit that only a larger one would reach is left out: a result with
# one value for each row of 1024 would need an argument of 2^42 to pass 2^32.
LARGEST_BYTES = 2**36
