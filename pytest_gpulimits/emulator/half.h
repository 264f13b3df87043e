// __half, stored in 16 bits and computed in float, since not every host compiler has _Float16.
#pragma once

#include "language.h"

struct __half {
  unsigned short pattern;

  __half() = default;

  // Takes a double, since a float converts to one exactly, while a double converted through float
  // would be rounded twice.
  __half(double value) {
    const unsigned sign = emulator::bits<emulator::u64>(value) >> 48 & 0x8000;
    const double magnitude = __builtin_fabs(value);
    if (value != value) {
      pattern = sign | 0x7e00;
    } else if (magnitude >= 65520) {
      pattern = sign | 0x7c00;
    } else if (magnitude < 0x1p-14) {
      pattern = sign | unsigned(__builtin_rint(magnitude * 0x1p24));
    } else {  // Round to the nearest, ties to even, then move the exponent's bias from 1023 to 15.
      const auto wide = emulator::bits<emulator::u64>(magnitude);
      pattern = sign | (((wide + (1ull << 41) - 1 + (wide >> 42 & 1)) >> 42) - (1008 << 10));
    }
  }

  EMULATOR_INLINE operator float() const {
    const unsigned exponent = pattern >> 10 & 31, fraction = pattern & 1023;
    const unsigned wide = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
    const float magnitude = exponent ? emulator::bits<float>(wide) : fraction * 0x1p-24f;
    return pattern & 0x8000 ? -magnitude : magnitude;
  }

  EMULATOR_INLINE __half& operator+=(float other) { return *this = *this + other; }
  EMULATOR_INLINE __half& operator-=(float other) { return *this = *this - other; }
  EMULATOR_INLINE __half& operator*=(float other) { return *this = *this * other; }
  EMULATOR_INLINE __half& operator/=(float other) { return *this = *this / other; }
};

using half = __half;
inline __half __float2half(float value) { return value; }
inline __half __float2half_rn(float value) { return value; }
inline float __half2float(__half value) { return value; }
