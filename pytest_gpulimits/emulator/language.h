// CUDA's keywords, built-in variables, barriers, wave intrinsics and atomics, on the host. No
// standard header is included, because any one would take longer to compile than the kernel.
#pragma once

#include "abi.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define __shared__ thread_local  // A block's threads all run on one OS thread.

#ifdef EMULATOR_FINDS_RACES
// This build runs on one OS thread. Its only thread-local variables are the __shared__ ones, and
// the built-in variables have a section of their own, so that an address tells which it is.
#define EMULATOR_BUILT_IN static __attribute__((section("emulator_built_ins")))
// For a function that touches the caller's memory, so that the access has the caller's line.
#define EMULATOR_INLINE __forceinline__
#else
#define EMULATOR_BUILT_IN static thread_local
#define EMULATOR_INLINE inline
#endif

using size_t = __SIZE_TYPE__;
using ptrdiff_t = __PTRDIFF_TYPE__;
extern "C" int printf(const char*, ...);

#define EMULATOR_VECTORS(T, name)                                                            \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                         \
  struct name##3 { T x, y, z; };                                                             \
  struct alignas(sizeof(T) < 8 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };              \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                                 \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                         \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATOR_VECTORS(int, int)
EMULATOR_VECTORS(unsigned, uint)
EMULATOR_VECTORS(long long, longlong)
EMULATOR_VECTORS(float, float)
EMULATOR_VECTORS(double, double)
using dim3 = uint3;

#ifdef EMULATOR_SIGNED_INDICES
// g++ reports only signed overflow. With these, it sees `int i = blockIdx.x * blockDim.x` too.
static thread_local struct SignedIndices {
  int x, y, z;
  void operator=(uint3 from) { x = from.x, y = from.y, z = from.z; }
  operator uint3() const { return make_uint3(x, y, z); }
} threadIdx, blockIdx, blockDim, gridDim;
#else
// 32 bits wide, as on a GPU: blockIdx.x * blockDim.x wraps here too.
EMULATOR_BUILT_IN uint3 threadIdx, blockIdx, blockDim, gridDim;
#endif
EMULATOR_BUILT_IN int warpSize;

namespace emulator {

EMULATOR_BUILT_IN Block* block;
#ifdef EMULATOR_FINDS_RACES
extern "C" {
__attribute__((visibility("default"), aligned(16)))
char dynamic_shared[EMULATOR_DYNAMIC_SHARED_BYTES];
}
#else
alignas(16) static thread_local char dynamic_shared[EMULATOR_DYNAMIC_SHARED_BYTES];
#endif

template <class T> struct Same { using Type = T; };
// T, but ignored in template argument deduction.
template <class T> using NonDeduced = typename Same<T>::Type;

// Reinterprets the bytes of `from`, truncated or padded with zeros to the size of To.
template <class To, class From> inline To bits(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

static inline unsigned thread() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}
static inline int lane() { return thread() & (warpSize - 1); }

// Other threads of the block run during these two calls and overwrite threadIdx, so restore it.
static inline unsigned barrier(bool vote) {
  const uint3 me = threadIdx;
  const unsigned votes = block->barrier(thread(), vote);
  threadIdx = me;
  return votes;
}
static inline WaveResult wave_sync(u64 mask, u64 value, int source_lane = 0) {
  const uint3 me = threadIdx;
  const WaveResult result = block->wave_sync(thread(), mask, value, source_lane);
  threadIdx = me;
  return result;
}

#ifdef EMULATOR_FINDS_RACES
// Reports the caller's line if it reads any of these lanes from the other half of a wave of 64.
__noinline__ static void reads_lanes(u64 lanes) {
  if (warpSize == 64 && (lane() < 32 ? lanes >> 32 : lanes << 32))
    block->launch->observer->crossed_halves(__builtin_return_address(0));
}
#else
static inline void reads_lanes(u64) {}
#endif

// Returns the `value` of lane `source`, or the caller's own if `source` lies outside the caller's
// group of `width` lanes.
template <class T>
static EMULATOR_INLINE T shuffle(u64 mask, T value, long long source, int width) {
  static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
  if (width < 1 || width > warpSize || width & (width - 1))
    block->fail(thread(), "a shuffle's width must be a power of two, at most warpSize");
  const int first = lane() & -width;
  const bool inside = first <= source && source < first + width;
  if (inside) reads_lanes(1ull << source);
  return bits<T>(wave_sync(mask, bits<u64>(value), inside ? source : lane()).value);
}

// atomic_update atomically replaces *address with change(*address), and returns the old value.
#ifdef EMULATOR_FINDS_RACES
using Change = void (*)(void* value, void* argument);
// accesses.h defines these, whose own accesses are not reported.
void apply_atomic(Access kind, void* address, size_t size, Change change, void* argument);
void copy_bytes(void* to, const void* from, size_t size);

template <class T, class F> EMULATOR_INLINE T atomic_update(Access kind, T* address, F change) {
  T old;
  auto step = [&](T* value) { old = *value, *value = change(old); };
  const Change call = [](void* value, void* argument) {
    (*static_cast<decltype(step)*>(argument))(static_cast<T*>(value));
  };
  apply_atomic(kind, address, sizeof(T), call, &step);
  return old;
}
static inline void fence(bool is_device_wide) { block->launch->observer->fenced(is_device_wide); }
#else
template <class T, class F> inline T atomic_update(Access, T* address, F change) {
  T old, changed;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  do changed = change(old);
  while (!__atomic_compare_exchange(address, &old, &changed, true, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED));
  return old;
}
static inline void fence(bool is_device_wide) {
  if (is_device_wide) __atomic_thread_fence(__ATOMIC_SEQ_CST);
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
}
#endif

template <class...> constexpr bool always_false = false;

}  // namespace emulator

static inline void __syncthreads() { emulator::barrier(false); }
static inline int __syncthreads_count(int vote) { return emulator::barrier(vote); }
static inline int __syncthreads_or(int vote) { return emulator::barrier(vote) != 0; }
static inline int __syncthreads_and(int vote) { return emulator::barrier(!vote) == 0; }
static inline void __threadfence_block() { emulator::fence(false); }
static inline void __threadfence() { emulator::fence(true); }
[[noreturn]] static inline void __trap() { emulator::block->fail(emulator::thread(), "__trap()"); }
#define assert(condition) \
  ((condition) ? void()   \
               : emulator::block->fail(emulator::thread(), "assert(" #condition ") failed"))

// Masks are 64 bits wide, as HIP's are.
static inline void __syncwarp(emulator::u64 mask = ~0ull) { emulator::wave_sync(mask, 0); }
static EMULATOR_INLINE emulator::u64 __ballot_sync(emulator::u64 mask, int vote) {
  emulator::reads_lanes(mask);
  return emulator::wave_sync(mask, vote != 0).ballot;
}
static EMULATOR_INLINE int __any_sync(emulator::u64 mask, int vote) {
  return __ballot_sync(mask, vote) != 0;
}
static EMULATOR_INLINE int __all_sync(emulator::u64 mask, int vote) {
  return __ballot_sync(mask, !vote) == 0;
}
template <class T> static EMULATOR_INLINE
T __shfl_sync(emulator::u64 mask, T value, int source, int width = warpSize) {
  const int first = emulator::lane() & -width;
  return emulator::shuffle(mask, value, first + (source & (width - 1)), width);
}
template <class T> static EMULATOR_INLINE
T __shfl_up_sync(emulator::u64 mask, T value, unsigned by, int width = warpSize) {
  return emulator::shuffle(mask, value, emulator::lane() - (long long)by, width);
}
template <class T> static EMULATOR_INLINE
T __shfl_down_sync(emulator::u64 mask, T value, unsigned by, int width = warpSize) {
  return emulator::shuffle(mask, value, emulator::lane() + (long long)by, width);
}
template <class T> static EMULATOR_INLINE
T __shfl_xor_sync(emulator::u64 mask, T value, int flip, int width = warpSize) {
  // Unlike the other shuffles, this one may read from an earlier group of `width` lanes.
  const int source = emulator::lane() ^ flip;
  return emulator::shuffle(mask, value, source, source < emulator::lane() ? warpSize : width);
}

// These intrinsics are compile errors: they depend on which lanes are converged, which the emulator
// does not model.
#define EMULATOR_REFUSE(name)                                                              \
  template <class... A> emulator::u64 name(A...) {                                         \
    static_assert(emulator::always_false<A...>, "the host emulator does not cover " #name  \
                  ": use the _sync intrinsics with an explicit mask, or needs_real_gpu");  \
    return 0;                                                                              \
  }
EMULATOR_REFUSE(__activemask)
EMULATOR_REFUSE(__ballot)
EMULATOR_REFUSE(__any)
EMULATOR_REFUSE(__all)
EMULATOR_REFUSE(__shfl)
EMULATOR_REFUSE(__shfl_up)
EMULATOR_REFUSE(__shfl_down)
EMULATOR_REFUSE(__shfl_xor)

#define EMULATOR_UPDATE(name, kind, result)                                          \
  template <class T> EMULATOR_INLINE T name(T* address, emulator::NonDeduced<T> v) { \
    const auto change = [v](T old) -> T { return result; };                          \
    return emulator::atomic_update(emulator::Access::kind, address, change);         \
  }
#define EMULATOR_ATOMIC(name, result) EMULATOR_UPDATE(name, kAtomic, result)
EMULATOR_ATOMIC(atomicAdd, old + v)
EMULATOR_ATOMIC(atomicSub, old - v)
EMULATOR_UPDATE(atomicExch, kExchange, v)
EMULATOR_ATOMIC(atomicMin, v < old ? v : old)
EMULATOR_ATOMIC(atomicMax, v > old ? v : old)
EMULATOR_ATOMIC(atomicAnd, old & v)
EMULATOR_ATOMIC(atomicOr, old | v)
EMULATOR_ATOMIC(atomicXor, old ^ v)
EMULATOR_ATOMIC(atomicInc, old >= v ? 0 : old + 1)
EMULATOR_ATOMIC(atomicDec, old == 0 || old > v ? v : old - 1)
template <class T> EMULATOR_INLINE
T atomicCAS(T* address, emulator::NonDeduced<T> expected, emulator::NonDeduced<T> v) {
  const auto change = [=](T old) { return old == expected ? v : old; };
  return emulator::atomic_update(emulator::Access::kAtomic, address, change);
}

template <class T> EMULATOR_INLINE T __ldg(const T* address) { return *address; }
