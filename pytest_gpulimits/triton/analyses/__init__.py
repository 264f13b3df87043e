"""Find overflows and stray accesses in a launch, from its TTIR and its arguments."""
