// __half as a storage type that computes in float. Not every host compiler has _Float16.
#pragma once

#include "language.h"

struct __half {
  unsigned short pattern;

  __half() = default;

  __half(float value) {
    const unsigned sign = emulator::bits<unsigned>(value) >> 16 & 0x8000;
    const unsigned magnitude = emulator::bits<unsigned>(value) & 0x7fffffff;
    if (value != value) {
      pattern = sign | 0x7e00;
    } else if (__builtin_fabsf(value) >= 65520.0f) {
      pattern = sign | 0x7c00;
    } else if (__builtin_fabsf(value) < 0x1p-14f) {
      pattern = sign | unsigned(__builtin_rintf(__builtin_fabsf(value) * 0x1p24f));
    } else {  // Round to the nearest, ties to even, then move the exponent's bias from 127 to 15.
      pattern = sign | (((magnitude + 0xfff + (magnitude >> 13 & 1)) >> 13) - (112 << 10));
    }
  }

  operator float() const {
    const unsigned exponent = pattern >> 10 & 31, fraction = pattern & 1023;
    const unsigned wide = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
    const float magnitude = exponent ? emulator::bits<float>(wide) : fraction * 0x1p-24f;
    return pattern & 0x8000 ? -magnitude : magnitude;
  }

  __half& operator+=(float other) { return *this = *this + other; }
  __half& operator-=(float other) { return *this = *this - other; }
  __half& operator*=(float other) { return *this = *this * other; }
  __half& operator/=(float other) { return *this = *this / other; }
};

using half = __half;
inline __half __float2half(float value) { return value; }
inline __half __float2half_rn(float value) { return value; }
inline float __half2float(__half value) { return value; }
