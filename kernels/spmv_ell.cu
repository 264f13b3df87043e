// Products with an ELL matrix of m rows and `width` slots a row. A thread takes a batch of rows.

#include "batch.cuh"

// Calls `body` with the place in the batch, the column and the value of each slot of these rows.
// The column of padding is negative.
template <int kEach, class Index, class Rows, class T, class I, class Body>
__device__ void each_slot(Rows each, Index m, Index width, const T* val, const I* col, I base,
                          Body body) {
#pragma unroll 1
  for (Index p = 0; p < width; ++p) {
    I j[kEach];
    T a[kEach];
    each([&](int s, Index row) {
      const Index slot = p * m + row;  // Passes 2^32 with the slots, however few the rows.
      j[s] = col[slot] - base, a[s] = val[slot];
    });
    each([&](int s, Index) { body(s, j[s], a[s]); });
  }
}

template <class Walk, int kEach, class T, class I>
__global__ void spmv_ell(i64 m, i64 width, T alpha, const T* val, const I* col, I base, const T* x,
                         T* y, T beta) {
  using Index = typename Walk::Index;
  each_batch<Walk, kEach>(m, [&](auto each) {
    T sum[kEach] = {};
    each_slot<kEach, Index>(each, m, width, val, col, base, [&](int s, I j, T a) {
      sum[s] += (j < 0 ? 0 : a) * (j < 0 ? 0 : x[j]);  // Two choices compile to no branch.
    });
    each([&](int s, Index row) { blend(y[row], alpha * sum[s], beta); });
  });
}

// Adds to a y that has been scaled already.
template <class Walk, int kEach, class T, class I>
__global__ void __launch_bounds__(1024)
    spmv_ell_transposed(i64 m, i64 width, T alpha, const T* val, const I* col, I base, const T* x,
                        T* y) {
  using Index = typename Walk::Index;
  each_batch<Walk, kEach>(m, [&](auto each) {
    T factor[kEach];
    each([&](int s, Index row) { factor[s] = alpha * x[row]; });
    each_slot<kEach, Index>(each, m, width, val, col, base, [&](int s, I j, T a) {
      if (j >= 0) atomicAdd(y + j, a * factor[s]);
    });
  });
}
