// A Givens rotation of a sparse vector and a dense one.

template <class Walk, class T, class I>
__global__ void rot(i64 nnz, T c, T s, T* val, const I* ind, I base, T* y) {
  each_thread<Walk>(nnz, [&](auto k) {
    T& dense = y[ind[k] - base];
    const T a = val[k], b = dense;
    val[k] = c * a + s * b;
    dense = c * b - s * a;
  });
}
