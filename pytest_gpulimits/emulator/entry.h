// What a compiled kernel exports: its parameter types, and a function that runs its threads. This
// is included before the user's source, so that the user's macros cannot affect it. Only
// EMULATOR_EXPORT is expanded after.
#pragma once

#include "half.h"

namespace emulator {

// A kernel parameter, for arguments.py to check. `kind` is 'p' (pointer), 'f' (floating point), 'i'
// (integer) or 'o' (other), and `size` is in bytes.
struct Parameter {
  unsigned kind, size;
};
template <class T> constexpr char kind = __is_class(T) || __is_union(T) ? 'o' : 'i';
template <class T> constexpr char kind<T*> = 'p';
template <> constexpr char kind<float> = 'f';
template <> constexpr char kind<double> = 'f';
template <> constexpr char kind<__half> = 'f';

template <class... Parameters> static const Parameter* describe(void (*)(Parameters...)) {
  static constexpr Parameter parameters[] = {{kind<Parameters>, sizeof(Parameters)}..., {0, 0}};
  return parameters;
}

// Unpacks the arguments and calls the kernel for each thread. Each level of the recursion reads one
// argument, so the last level's loop over the threads has them all in registers.
template <auto kernel, class... Rest> struct Runner {
  template <class... Args> static void run(Block* running, unsigned first, void**, Args... args) {
    const unsigned* size = running->launch->block;
    const unsigned width = size[0], height = size[1], depth = size[2];
    uint3 at = {first % width, first / width % height, first / width / height};
    for (; at.z < depth; ++at.z, at.y = 0)
      for (; at.y < height; ++at.y, at.x = 0)
        for (; at.x < width; ++at.x) {
          threadIdx = at;
#ifdef EMULATOR_INSTRUMENTED
          // The fences keep one thread's accesses from moving into the next. They are slow.
          __atomic_signal_fence(__ATOMIC_SEQ_CST);
          running->started = thread();
          __atomic_signal_fence(__ATOMIC_SEQ_CST);
#endif
          kernel(args...);
          if (running->on_fibers) return;
        }
  }
};
template <auto kernel, class Next, class... Rest> struct Runner<kernel, Next, Rest...> {
  template <class... Args>
  static void run(Block* running, unsigned first, void** next, Args... args) {
    Runner<kernel, Rest...>::run(running, first, next + 1, args..., *static_cast<Next*>(*next));
  }
};
template <auto kernel, class... Parameters>
Runner<kernel, Parameters...> runner_of(void (*)(Parameters...));

// The kernel's RunThreads: sets the built-in variables, then runs the block's threads.
template <auto kernel> static void run_threads(Block* running, unsigned first) {
  const Launch& launch = *running->launch;
  block = running;
  gridDim = make_uint3(launch.grid[0], launch.grid[1], launch.grid[2]);
  blockDim = make_uint3(launch.block[0], launch.block[1], launch.block[2]);
  blockIdx = make_uint3(running->index[0], running->index[1], running->index[2]);
  warpSize = launch.wave_size;
  decltype(runner_of<kernel>(kernel))::run(running, first, launch.args);
}

// kernels.py mirrors this.
struct Exports {
  const Parameter* parameters;
  RunThreads run_threads;
};
template <auto kernel> static Exports exports_of() {
  return {describe(kernel), run_threads<kernel>};
}

}  // namespace emulator

extern "C" __attribute__((visibility("default"))) const emulator::Exports emulator_exports;

// This expands outside our namespace, so that a user's kernel may be named `kernel` or `shuffle`.
#define EMULATOR_EXPORT(...) \
  const emulator::Exports emulator_exports = emulator::exports_of<&__VA_ARGS__>();
