// Comes before every operator's source. It compiles with NVRTC, hipRTC and the host emulator, so
// there is no <cstdint>, uint64_t or INFINITY.

using i64 = long long;

// Every kernel takes one of these two walks as its first template argument.

// The launch covers the work, so there is no loop to pay for. `I` is unsigned where that is safe.
template <class I> struct Straight {
  using Index = I;
  template <class Body> static __device__ void over(Index first, Index, Index n, Body body) {
    if (first < n) body(first);
  }
};

// The planner clamped the launch. The counter passes n by up to one step before the loop ends, so
// a 32-bit one would overflow even where n fits.
struct Strided {
  using Index = i64;
  template <class Body> static __device__ void over(Index first, Index step, Index n, Body body) {
#pragma unroll 1  // To unroll it, the compiler would have every thread divide n by `step`.
    for (Index i = first; i < n; i += step) body(i);
  }
};

// Shares out n items among the threads along x.
template <class Walk, class Body> __device__ void each_thread(i64 n, Body body) {
  using Index = typename Walk::Index;
  // Without the casts these products are 32 bits wide, and wrap at 2^32 threads.
  Walk::over(Index(blockIdx.x) * blockDim.x + threadIdx.x, Index(gridDim.x) * blockDim.x, n, body);
}

// out = value + beta * out. With beta == 0 it must not read `out`: 0 * NaN is NaN.
template <class T, class S> __device__ void blend(T& out, S value, S beta) {
  out = T(beta == 0 ? value : value + beta * S(out));
}
