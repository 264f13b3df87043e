// Adds a COO matrix's product with x to a y that has been scaled already. A thread takes an entry.
// For the transposed product, the wrapper swaps `row` and `col`.

template <class Walk, class T, class I>
__global__ void spmv_coo(i64 nnz, T alpha, const T* val, const I* row, const I* col, I base,
                         const T* x, T* y) {
  each_thread<Walk>(nnz, [&](auto k) {
    atomicAdd(y + (row[k] - base), alpha * val[k] * x[col[k] - base]);
  });
}
