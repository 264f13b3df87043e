// Reductions over a block whose size is a power of two, up to 256. Every thread gets the result.

template <class T, class Combine> __device__ T block_reduce(T value, Combine combine) {
  __shared__ T partial[256];
  partial[threadIdx.x] = value;
  __syncthreads();
  for (unsigned half = blockDim.x / 2; half; half /= 2) {
    if (threadIdx.x < half)
      partial[threadIdx.x] = combine(partial[threadIdx.x], partial[threadIdx.x + half]);
    __syncthreads();
  }
  value = partial[0];
  __syncthreads();  // The next reduction writes `partial` again.
  return value;
}

__device__ inline float block_max(float value) {
  return block_reduce(value, [](float a, float b) { return fmaxf(a, b); });
}

__device__ inline double block_sum(double value) {
  return block_reduce(value, [](double a, double b) { return a + b; });
}

constexpr float kLowestFloat = -0x1.fffffep127f;
