"""What a device is: records, profiles, matching, the CUDA and HIP runtimes, host memory."""
