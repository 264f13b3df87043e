// Softmax over rows of `length` elements that lie `inner` apart, forward and backward.

#ifndef __HIP__  // hipRTC has __half built in.
#include <cuda_fp16.h>
#endif
#include "reduce.cuh"

enum Algorithm { kFast, kAccurate, kLog };

// Where a row's elements lie apart, neighbouring threads take neighbouring rows.
struct ThreadPerRow {
  template <class Walk, class Body> static __device__ void each_row(i64 rows, Body body) {
    each_thread<Walk>(rows, body);
  }
  static __device__ unsigned rank() { return 0; }
  static __device__ unsigned size() { return 1; }
  static __device__ float max(float value) { return value; }
  static __device__ double sum(double value) { return value; }
};

// Where a row is contiguous, a block shares it.
struct BlockPerRow {
  template <class Walk, class Body> static __device__ void each_row(i64 rows, Body body) {
    Walk::over(blockIdx.x, gridDim.x, rows, body);
  }
  static __device__ unsigned rank() { return threadIdx.x; }
  static __device__ unsigned size() { return blockDim.x; }
  static __device__ float max(float value) { return block_max(value); }
  static __device__ double sum(double value) { return block_sum(value); }
};

// Calls `body` with the offset of each element of `row` that is this thread's.
template <class Team, class Index, class Body>
__device__ void each_element(Index row, Index length, Index inner, Body body) {
  // With images of 1024^3 elements, this passes 2^31 in the third and 2^32 in the fifth.
  const Index first = row / inner * length * inner + row % inner;
  for (Index c = Team::rank(); c < length; c += Team::size()) body(first + c * inner);
}

template <class Walk, class Team, class T>
__global__ void softmax_forward(i64 rows, i64 length, i64 inner, int algorithm, float alpha,
                                float beta, const T* x, T* y) {
  using Index = typename Walk::Index;
  Team::template each_row<Walk>(rows, [&](Index row) {
    const auto each = [&](auto body) { each_element<Team, Index>(row, length, inner, body); };
    float shift = 0;
    if (algorithm != kFast) {
      shift = kLowestFloat;
      each([&](auto i) { shift = fmaxf(shift, float(x[i])); });
      shift = Team::max(shift);
    }
    double sum = 0;  // A float stops growing after 2^24 terms.
    each([&](auto i) { sum += expf(float(x[i]) - shift); });
    sum = Team::sum(sum);
    const float log_sum = log(sum), inverse = 1 / sum;
    each([&](auto i) {
      const float shifted = float(x[i]) - shift;
      const float value = algorithm == kLog ? shifted - log_sum : expf(shifted) * inverse;
      blend(y[i], alpha * value, beta);
    });
  });
}

template <class Walk, class Team, class T>
__global__ void softmax_backward(i64 rows, i64 length, i64 inner, int algorithm, float alpha,
                                 float beta, const T* y, const T* dy, T* dx) {
  using Index = typename Walk::Index;
  Team::template each_row<Walk>(rows, [&](Index row) {
    const auto each = [&](auto body) { each_element<Team, Index>(row, length, inner, body); };
    double partial = 0;
    each([&](auto i) { partial += float(dy[i]) * (algorithm == kLog ? 1 : float(y[i])); });
    const float sum = Team::sum(partial);
    each([&](auto i) {
      const float out = y[i], gradient = dy[i];
      const float value = algorithm == kLog ? gradient - expf(out) * sum : out * (gradient - sum);
      blend(dx[i], alpha * value, beta);
    });
  });
}
