// As spmv_coo.cu, with each entry's row and column side by side. `transpose` is 0 or 1.

template <class Walk, class T, class I>
__global__ void spmv_coo_aos(i64 nnz, T alpha, const T* val, const I* ind, int transpose, I base,
                             const T* x, T* y) {
  each_thread<Walk>(nnz, [&](auto k) {
    const I* pair = ind + 2 * k;  // Passes 2^32 at half the entries that k does.
    atomicAdd(y + (pair[transpose] - base), alpha * val[k] * x[pair[1 - transpose] - base]);
  });
}
