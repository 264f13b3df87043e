// CUDA's arithmetic and bit functions, on the host.
#pragma once

#include "language.h"

#define EMULATOR_UNARY(name)                                         \
  static inline float name##f(float x) { return __builtin_##name##f(x); } \
  static inline float name(float x) { return __builtin_##name##f(x); }    \
  template <class T> inline double name(T x) { return __builtin_##name(x); }
#define EMULATOR_BINARY(name)                                                         \
  static inline float name##f(float x, float y) { return __builtin_##name##f(x, y); } \
  static inline float name(float x, float y) { return __builtin_##name##f(x, y); }    \
  template <class T, class U> inline double name(T x, U y) { return __builtin_##name(x, y); }

// The wrappers need a namespace: at global scope, the builtins would call them back recursively.
namespace emulator::math {

EMULATOR_UNARY(exp) EMULATOR_UNARY(exp2) EMULATOR_UNARY(expm1)
EMULATOR_UNARY(log) EMULATOR_UNARY(log2) EMULATOR_UNARY(log10) EMULATOR_UNARY(log1p)
EMULATOR_UNARY(sin) EMULATOR_UNARY(cos) EMULATOR_UNARY(tan) EMULATOR_UNARY(atan)
EMULATOR_UNARY(tanh) EMULATOR_UNARY(erf) EMULATOR_UNARY(sqrt) EMULATOR_UNARY(fabs)
EMULATOR_UNARY(floor) EMULATOR_UNARY(ceil) EMULATOR_UNARY(trunc) EMULATOR_UNARY(round)
EMULATOR_UNARY(rint) EMULATOR_UNARY(asin) EMULATOR_UNARY(acos) EMULATOR_UNARY(sinh)
EMULATOR_UNARY(cosh) EMULATOR_UNARY(erfc) EMULATOR_UNARY(cbrt)
EMULATOR_BINARY(pow) EMULATOR_BINARY(fmin) EMULATOR_BINARY(fmax) EMULATOR_BINARY(fmod)
EMULATOR_BINARY(atan2) EMULATOR_BINARY(copysign) EMULATOR_BINARY(hypot)

inline float rsqrtf(float x) { return 1 / sqrtf(x); }
template <class T> inline auto rsqrt(T x) { return 1 / sqrt(x); }
inline float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
inline float __expf(float x) { return expf(x); }
inline float __logf(float x) { return logf(x); }
inline float __fdividef(float x, float y) { return x / y; }
template <class T> inline bool isnan(T x) { return __builtin_isnan(x); }
template <class T> inline bool isinf(T x) { return __builtin_isinf(x); }
template <class T> inline bool isfinite(T x) { return __builtin_isfinite(x); }

// On floats, these ignore a NaN argument, as fmin and fmax do.
template <class T, class U> inline auto min(T x, U y) { return y < x || x != x ? y : x; }
template <class T, class U> inline auto max(T x, U y) { return y > x || x != x ? y : x; }
template <class T> inline T abs(T x) { return x <= 0 ? 0 - x : x; }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(u64 x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline float __int_as_float(int x) { return bits<float>(x); }
inline float __uint_as_float(unsigned x) { return bits<float>(x); }
inline int __float_as_int(float x) { return bits<int>(x); }
inline unsigned __float_as_uint(float x) { return bits<unsigned>(x); }
inline double __longlong_as_double(long long x) { return bits<double>(x); }
inline long long __double_as_longlong(double x) { return bits<long long>(x); }

}  // namespace emulator::math

using namespace emulator::math;
