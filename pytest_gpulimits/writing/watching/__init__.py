"""See the calls that tests make into a package, and the kernels that those launch."""
