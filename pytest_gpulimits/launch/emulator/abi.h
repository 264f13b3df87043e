// What a compiled kernel and the scheduler know of each other. backend.py mirrors Launch.
#pragma once

namespace emulator {

using u64 = unsigned long long;

struct Launch {
  unsigned grid[3], block[3];
  int wave_size;
  void** args;
};

// What a lane learns when it meets the other lanes of a mask.
struct Meeting {
  u64 value;   // From the lane that it asked for.
  u64 ballot;  // The lanes that brought a value other than zero.
};

// The block that an OS thread is running.
struct Block {
  const Launch* launch;
  unsigned index[3];
  bool on_fibers;  // Some thread has had to wait, so the scheduler now starts the rest.

  virtual unsigned barrier(unsigned thread, bool vote) = 0;  // Returns the number of votes.
  virtual Meeting meet(unsigned thread, u64 mask, u64 value, int source_lane) = 0;
  [[noreturn]] virtual void fail(unsigned thread, const char* what) = 0;
};

// Runs threads from `first` on, until all have returned or the block is on fibers.
using RunThreads = void (*)(Block* block, unsigned first);

}  // namespace emulator
