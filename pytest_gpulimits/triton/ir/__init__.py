"""Parse TTIR, the first form that Triton compiles a kernel to, and run its integer operations."""
