// Writes a sparse vector into a dense one.

template <class Walk, class T, class I>
__global__ void scatter(i64 nnz, const T* val, const I* ind, I base, T* y) {
  each_thread<Walk>(nnz, [&](auto k) { y[ind[k] - base] = val[k]; });
}
