// The functions that -fsanitize=signed-integer-overflow calls, in place of the sanitizer's library.
// Only the build that explains a fault includes this.
#pragma once

#include "language.h"

namespace emulator {

// What the compiler passes about the operation. g++ and clang++ share this layout.
struct OverflowSite {
  const char* file;
  unsigned line, column;
  const struct {
    unsigned short kind, signed_and_log2_bits;
  }* type;
};

static void overflowed(void* data, char operation, void* left, void* right) {
  const OverflowSite& site = *static_cast<OverflowSite*>(data);
  if (site.type->signed_and_log2_bits >> 1 != 5) return;
  block->overflowed(
      {site.file, site.line, site.column, operation, bits<int>(left), bits<int>(right)});
}

}  // namespace emulator

#define EMULATOR_HANDLER(name, operation)                                                 \
  extern "C" void __ubsan_handle_##name##_overflow(void* data, void* left, void* right) { \
    emulator::overflowed(data, operation, left, right);                                   \
  }
EMULATOR_HANDLER(add, '+')
EMULATOR_HANDLER(sub, '-')
EMULATOR_HANDLER(mul, '*')
extern "C" void __ubsan_handle_divrem_overflow(void*, void*, void*) {}
extern "C" void __ubsan_handle_negate_overflow(void*, void*) {}
