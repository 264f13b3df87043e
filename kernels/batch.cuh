// One load at a time leaves most of a GPU's bandwidth idle. So a thread takes a batch of items, and
// a kernel goes over the batch twice: first all its loads, which then overlap, and then its stores.

template <int kSize, class Index> struct Batch {
  static constexpr int size = kSize;
  Index first, step;

  // Calls `visit` with each item's place in the batch, and the item.
  template <class Visit> __device__ void operator()(Visit visit) const {
#pragma unroll
    for (int s = 0; s < kSize; ++s) visit(s, first + s * step);
  }
};

// Calls `body` with a batch of kEach items that lie `step` apart; or, where those would reach n,
// with a batch of one for each that is left. Either way no load waits behind a bounds check.
template <int kEach, class Index, class Body>
__device__ void as_batches(Index first, Index step, Index n, Body body) {
  if (kEach == 1 || first + (kEach - 1) * step < n) return body(Batch<kEach, Index>{first, step});
#pragma unroll 1
  for (Index i = first; i < n; i += step) body(Batch<1, Index>{i, step});
}

// Shares out n items along x, kEach to a thread. Neighbouring threads take neighbouring items.
template <class Walk, int kEach, class Body> __device__ void each_batch(i64 n, Body body) {
  using Index = typename Walk::Index;
  const Index tile = blockDim.x * kEach;  // Times blockIdx.x, this passes 2^32 with the items.
  Walk::over(blockIdx.x * tile + threadIdx.x, gridDim.x * tile, n,
             [&](Index first) { as_batches<kEach, Index>(first, blockDim.x, n, body); });
}
