// What a compiled kernel exports. All but EMULATOR_EXPORT's expansion comes before the user's
// source, out of reach of its macros.
#pragma once

#include "half.h"

namespace emulator {

// A parameter as arguments.py checks it: pointer, floating point, integer or other, and its size.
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

// Each level reads one argument. The last has them all, in registers, for the loop over threads.
template <auto kernel, class... Rest> struct Runner {
  template <class... Args> static void run(Block* running, unsigned first, void**, Args... args) {
    const unsigned* size = running->launch->block;
    const unsigned width = size[0], height = size[1], depth = size[2];
    uint3 at = {first % width, first / width % height, first / width / height};
    for (; at.z < depth; ++at.z, at.y = 0)
      for (; at.y < height; ++at.y, at.x = 0)
        for (; at.x < width; ++at.x) {
          threadIdx = at;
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

template <auto kernel> static void run_threads(Block* running, unsigned first) {
  const Launch& launch = *running->launch;
  block = running;
  gridDim = {launch.grid[0], launch.grid[1], launch.grid[2]};
  blockDim = {launch.block[0], launch.block[1], launch.block[2]};
  blockIdx = {running->index[0], running->index[1], running->index[2]};
  warpSize = launch.wave_size;
  decltype(runner_of<kernel>(kernel))::run(running, first, launch.args);
}

// backend.py mirrors this.
struct Exports {
  const Parameter* parameters;
  RunThreads run_threads;
};
template <auto kernel> static Exports exports_of() {
  return {describe(kernel), run_threads<kernel>};
}

}  // namespace emulator

extern "C" __attribute__((visibility("default"))) const emulator::Exports emulator_exports;

// Expands outside our namespace, where a kernel may be called `kernel` or `shuffle`.
#define EMULATOR_EXPORT(...) \
  const emulator::Exports emulator_exports = emulator::exports_of<&__VA_ARGS__>();
