// Writes a sparse vector into a dense one.

#include "batch.cuh"

template <class Walk, int kEach, class T, class I>
__global__ void scatter(i64 nnz, const T* val, const I* ind, I base, T* y) {
  each_batch<Walk, kEach>(nnz, [&](auto each) {
    I j[kEach];
    T a[kEach];
    each([&](int s, auto k) { j[s] = ind[k] - base, a[s] = val[k]; });
    each([&](int s, auto) { y[j[s]] = a[s]; });
  });
}
