// A Givens rotation of a sparse vector and a dense one.

#include "batch.cuh"

template <class Walk, int kEach, class T, class I>
__global__ void rot(i64 nnz, T cosine, T sine, T* val, const I* ind, I base, T* y) {
  each_batch<Walk, kEach>(nnz, [&](auto each) {
    I j[kEach];
    T a[kEach], b[kEach];
    each([&](int s, auto k) { j[s] = ind[k] - base, a[s] = val[k], b[s] = y[j[s]]; });
    each([&](int s, auto k) {
      val[k] = cosine * a[s] + sine * b[s];
      y[j[s]] = cosine * b[s] - sine * a[s];
    });
  });
}
