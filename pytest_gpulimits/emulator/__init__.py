"""Run CUDA and HIP source on the CPU, compiled by the system's C++ compiler."""
