"""Plan a grid, then compile and run a kernel: through CuPy, or on the host emulator."""
