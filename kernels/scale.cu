// y = beta * y. With beta == 0 it writes zeros, whatever y held.

template <class Walk, class T> __global__ void scale(i64 size, T beta, T* y) {
  each_thread<Walk>(size, [&](auto i) { y[i] = beta == 0 ? 0 : beta * y[i]; });
}
