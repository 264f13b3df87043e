// Products with an ELL matrix of m rows and `width` slots a row. A thread takes a row.

// Calls `body` with the column and the value of each slot of `row` that is not padding.
template <class Index, class T, class I, class Body>
__device__ void each_slot(Index row, Index m, Index width, const T* val, const I* col, I base,
                          Body body) {
  for (Index p = 0; p < width; ++p) {
    const Index slot = p * m + row;  // Passes 2^32 with the slots, however few the rows.
    const I column = col[slot];
    if (column >= base) body(column - base, val[slot]);
  }
}

template <class Walk, class T, class I>
__global__ void spmv_ell(i64 m, i64 width, T alpha, const T* val, const I* col, I base, const T* x,
                         T* y, T beta) {
  using Index = typename Walk::Index;
  each_thread<Walk>(m, [&](Index row) {
    T sum = 0;
    each_slot<Index>(row, m, width, val, col, base, [&](I j, T a) { sum += a * x[j]; });
    blend(y[row], alpha * sum, beta);
  });
}

// Adds to a y that has been scaled already.
template <class Walk, class T, class I>
__global__ void spmv_ell_transposed(i64 m, i64 width, T alpha, const T* val, const I* col, I base,
                                    const T* x, T* y) {
  using Index = typename Walk::Index;
  each_thread<Walk>(m, [&](Index row) {
    const T factor = alpha * x[row];
    each_slot<Index>(row, m, width, val, col, base, [&](I j, T a) { atomicAdd(y + j, a * factor); });
  });
}
