// One load at a time leaves most of a GPU's bandwidth idle. So a thread takes a batch of items, and
// a kernel goes over the batch twice: first all its loads, which then overlap, and then its stores.

// kEach items that lie `step` apart; or, if it is not whole, those of them that are below n.
template <int kEach, bool kWhole, class Index> struct Batch {
  Index first, step, n;

  __device__ bool has(int s) const { return s < kEach && (kWhole || first + s * step < n); }

  // Calls `visit` with each item's place in the batch, and the item.
  template <class Visit> __device__ void operator()(Visit visit) const {
#pragma unroll
    for (int s = 0; s < kEach; ++s)
      if (has(s)) visit(s, first + s * step);
  }
};

// `body` is compiled twice, so that no load of a whole batch waits behind a bounds check.
template <int kEach, class Index, class Body>
__device__ void with_batch(Index first, Index step, Index n, Body body) {
  if (kEach == 1 || first + (kEach - 1) * step < n)
    body(Batch<kEach, true, Index>{first, step, n});
  else
    body(Batch<kEach, false, Index>{first, step, n});
}

// Shares out n items along x, kEach to a thread. Neighbouring threads take neighbouring items.
template <class Walk, int kEach, class Body> __device__ void each_batch(i64 n, Body body) {
  using Index = typename Walk::Index;
  const Index tile = blockDim.x * kEach;  // Times blockIdx.x, this passes 2^32 with the items.
  Walk::over(blockIdx.x * tile + threadIdx.x, gridDim.x * tile, n, [&](Index first) {
    const Index step = blockDim.x, end = n;
    if (kEach == 1 || first + (kEach - 1) * step < end) {
      body(Batch<kEach, true, Index>{first, step, end});
    } else {
      // Only one block gets here, so it goes singly. A partial batch would take more registers, and
      // with fewer threads resident the grid-stride variants would lose a tenth of their speed.
#pragma unroll 1
      for (Index i = first; i < end; i += step) body(Batch<1, true, Index>{i, step, end});
    }
  });
}
