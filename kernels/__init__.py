"""The bundled CUDA/HIP kernels. Each operator is a .cu source and a wrapper of the same name."""
