"""Where the arrays of a run lie: the kinds of memory, and the allocator of each."""
