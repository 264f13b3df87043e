// The interface between a compiled kernel and the scheduler. backend.py mirrors Launch.
#pragma once

namespace emulator {

using u64 = unsigned long long;

struct Launch {
  unsigned grid[3], block[3];
  int wave_size;
  void** args;
};

// What Block::wave_sync returns to each lane.
struct WaveResult {
  u64 value;   // The value that source_lane passed.
  u64 ballot;  // A bit for each lane that passed a nonzero value.
};

// A signed 32-bit operation that overflowed. faults.py mirrors this.
struct Overflow {
  const char* file;
  unsigned line, column;
  char operation;  // '+', '-' or '*'.
  int left, right;
};

// The block that an OS thread is running.
struct Block {
  const Launch* launch;
  unsigned index[3];
  bool on_fibers;  // Set once a thread has had to wait. The scheduler then starts the rest.
  unsigned started;  // The thread that started last. Only the instrumented build sets this.

  // Waits for all of the block's threads. Returns how many of them passed a true `vote`.
  virtual unsigned barrier(unsigned thread, bool vote) = 0;
  // Waits for the lanes in `mask`, and exchanges values. Every wave intrinsic is built on this.
  virtual WaveResult wave_sync(unsigned thread, u64 mask, u64 value, int source_lane) = 0;
  // Ends the launch with an error message.
  [[noreturn]] virtual void fail(unsigned thread, const char* what) = 0;
  // Notes an overflow in the running thread. Only the instrumented build calls this.
  virtual void overflowed(const Overflow& overflow) = 0;
};

// Runs the block's threads in order from `first`, until all have returned or on_fibers is set.
using RunThreads = void (*)(Block* block, unsigned first);

}  // namespace emulator
