// y = beta * y. With beta == 0 it writes zeros, whatever y held.

#include "batch.cuh"

template <class Walk, int kEach, class T> __global__ void scale(i64 size, T beta, T* y) {
  each_batch<Walk, kEach>(size, [&](auto each) {
    T scaled[kEach];
    each([&](int s, auto i) { scaled[s] = beta == 0 ? 0 : beta * y[i]; });
    each([&](int s, auto i) { y[i] = scaled[s]; });
  });
}
