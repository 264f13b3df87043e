// The functions that -fsanitize=thread calls before each access, in place of the sanitizer's
// library. Only the build that finds races includes this.
#pragma once

#include "language.h"

#define EMULATOR_UNINSTRUMENTED __attribute__((no_sanitize("thread"), noinline))

// The linker defines these, around the variables that are declared EMULATOR_BUILT_IN.
extern "C" __attribute__((visibility("hidden"))) char __start_emulator_built_ins[],
    __stop_emulator_built_ins[];

namespace emulator {

// `site` is the address in the kernel's code that the hook returns to.
EMULATOR_UNINSTRUMENTED static void report(Access kind, const void* address, size_t size,
                                           void* site) {
  const bool is_built_in =
      __start_emulator_built_ins <= address && address < __stop_emulator_built_ins;
  if (block && size && !is_built_in) block->accessed(kind, address, size, site);
}

EMULATOR_UNINSTRUMENTED void apply_atomic(Access kind, void* address, size_t size, Change change,
                                          void* argument) {
  report(kind, address, size, __builtin_return_address(0));
  alignas(16) char value[16];
  copy_bytes(value, address, size);
  change(value, argument);
  copy_bytes(address, value, size);
}

EMULATOR_UNINSTRUMENTED void copy_bytes(void* to, const void* from, size_t size) {
  volatile char* target = static_cast<char*>(to);
  const char* source = static_cast<const char*>(from);
  if (to < from)
    for (size_t n = 0; n < size; ++n) target[n] = source[n];
  else
    while (size--) target[size] = source[size];
}

}  // namespace emulator

#define EMULATOR_REPORT(kind, address, size) \
  emulator::report(emulator::Access::kind, address, size, __builtin_return_address(0))
#define EMULATOR_HOOK(name, kind, size)                                      \
  extern "C" EMULATOR_UNINSTRUMENTED void __tsan_##name##size(void* address) { \
    EMULATOR_REPORT(kind, address, size);                                    \
  }
#define EMULATOR_HOOKS(name, kind)                                                          \
  EMULATOR_HOOK(name, kind, 1) EMULATOR_HOOK(name, kind, 2) EMULATOR_HOOK(name, kind, 4)    \
  EMULATOR_HOOK(name, kind, 8) EMULATOR_HOOK(name, kind, 16)
EMULATOR_HOOKS(read, kRead)
EMULATOR_HOOKS(write, kWrite)
EMULATOR_HOOKS(unaligned_read, kRead)
EMULATOR_HOOKS(unaligned_write, kWrite)
EMULATOR_HOOKS(volatile_read, kVolatileRead)
EMULATOR_HOOKS(volatile_write, kVolatileWrite)
EMULATOR_HOOKS(unaligned_volatile_read, kVolatileRead)
EMULATOR_HOOKS(unaligned_volatile_write, kVolatileWrite)

extern "C" {

EMULATOR_UNINSTRUMENTED void __tsan_read_range(void* address, ptrdiff_t size) {
  EMULATOR_REPORT(kRead, address, size);
}
EMULATOR_UNINSTRUMENTED void __tsan_write_range(void* address, ptrdiff_t size) {
  EMULATOR_REPORT(kWrite, address, size);
}

// clang++ copies and clears structs with these. Before version 15 it calls them by their C names,
// which the linker's --wrap turns into the second set.
#define EMULATOR_BYTE_FUNCTIONS(prefix)                                                       \
  EMULATOR_COPY(prefix##memcpy)                                                               \
  EMULATOR_COPY(prefix##memmove)                                                              \
  EMULATOR_UNINSTRUMENTED void* prefix##memset(void* to, int value, size_t size) {            \
    EMULATOR_REPORT(kWrite, to, size);                                                        \
    while (size--) static_cast<volatile char*>(to)[size] = value;                             \
    return to;                                                                                \
  }
#define EMULATOR_COPY(name)                                                     \
  EMULATOR_UNINSTRUMENTED void* name(void* to, const void* from, size_t size) { \
    EMULATOR_REPORT(kRead, from, size);                                         \
    EMULATOR_REPORT(kWrite, to, size);                                          \
    emulator::copy_bytes(to, from, size);                                       \
    return to;                                                                  \
  }
EMULATOR_BYTE_FUNCTIONS(__tsan_)
EMULATOR_BYTE_FUNCTIONS(__wrap_)

EMULATOR_UNINSTRUMENTED void __tsan_init() {}
EMULATOR_UNINSTRUMENTED void __tsan_func_entry(void*) {}
EMULATOR_UNINSTRUMENTED void __tsan_func_exit(void*) {}
EMULATOR_UNINSTRUMENTED void __tsan_vptr_read(void*) {}
EMULATOR_UNINSTRUMENTED void __tsan_vptr_update(void*, void*) {}
EMULATOR_UNINSTRUMENTED void __tsan_atomic_signal_fence(int) {}

}  // extern "C"
