// The peers: each operator as one would first write it, with a 32-bit index and no loop.

__global__ void scale(unsigned n, float beta, float* y) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] *= beta;
}

__global__ void scatter(unsigned n, const float* val, const int* ind, float* y) {
  const unsigned k = blockIdx.x * blockDim.x + threadIdx.x;
  if (k < n) y[ind[k]] = val[k];
}

__global__ void rot(unsigned n, float c, float s, float* val, const int* ind, float* y) {
  const unsigned k = blockIdx.x * blockDim.x + threadIdx.x;
  if (k >= n) return;
  const int j = ind[k];
  const float a = val[k], b = y[j];
  val[k] = c * a + s * b;
  y[j] = c * b - s * a;
}
