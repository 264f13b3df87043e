// The sparse half of axpby. scale.cu is the dense half.

template <class Walk, class T, class I>
__global__ void axpyi(i64 nnz, T alpha, const T* val, const I* ind, I base, T* y) {
  each_thread<Walk>(nnz, [&](auto k) { y[ind[k] - base] += alpha * val[k]; });
}
