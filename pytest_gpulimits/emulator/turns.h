// Makes the threads of a block take turns in a long `for` loop.
//
// On a GPU, neighbouring threads read neighbouring elements, and each steps far ahead. If one
// thread ran such a loop to its end before the next began, every access would miss the CPU's cache
// and TLB. This is included last, so that only the user's loops are affected.
#pragma once

#include "language.h"

namespace emulator {

// A short loop never takes turns, so that its block needs no fibers.
constexpr unsigned kFirstTurnIterations = 256;
// The cache must hold one turn's lines until the next thread reads them.
constexpr unsigned kTurnIterations = 64;

__noinline__ static void end_turn() {
  const uint3 me = threadIdx;
  block->yield(thread());
  threadIdx = me;
}

// Counts the iterations of one loop.
struct Turn {
  bool is_done = false;
  unsigned iterations_left = kFirstTurnIterations;

  __forceinline__ constexpr void count() {
    if (__builtin_expect(--iterations_left != 0, true)) return;
    iterations_left = kTurnIterations;
    if (!__builtin_is_constant_evaluated()) end_turn();
  }
};

}  // namespace emulator

// The outer loop runs once, and only declares the counter: `#pragma unroll` must be followed by a
// loop. The `if` has an `else` of its own, so that it cannot take one of the user's.
#define for(...)                                                                             \
  for (::emulator::Turn emulator_turn; !emulator_turn.is_done; emulator_turn.is_done = true) \
    for (__VA_ARGS__)                                                                        \
      if (emulator_turn.count(), false) {                                                    \
      } else
