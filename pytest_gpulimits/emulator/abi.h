// The interface between a compiled kernel and the scheduler. kernels.py mirrors Launch.
#pragma once

namespace emulator {

using u64 = unsigned long long;

// races.py mirrors this. An exchange is an atomic whose new value does not depend on the old one.
enum class Access : unsigned char {
  kRead, kWrite, kVolatileRead, kVolatileWrite, kAtomic, kExchange
};

// Hears of all that a launch does, as the race detector must. A `site` is an address in the
// kernel's code, just after the call that reports the event.
struct Observer {
  // Returns false to end the launch before this block.
  virtual bool begin_block(u64 number) = 0;
  virtual void end_block() = 0;
  // Returns false to end the launch at once.
  virtual bool accessed(unsigned thread, Access kind, const void* address, u64 size, void* site) = 0;
  virtual void opened_barrier() = 0;
  virtual void synced_wave(unsigned wave, u64 mask) = 0;
  virtual void fenced(bool is_device_wide) = 0;
  // A wave intrinsic has given a lane a value from the other half of a wave of 64.
  virtual void crossed_halves(void* site) = 0;
};

struct Launch {
  unsigned grid[3], block[3];
  int wave_size;
  void** args;
  Observer* observer;  // Null, except in the build that finds races. It needs one OS thread.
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
  unsigned started;  // The thread that started last. Only the instrumented builds set this.

  // Waits for all of the block's threads. Returns how many of them passed a true `vote`.
  virtual unsigned barrier(unsigned thread, bool vote) = 0;
  // Waits for the lanes in `mask`, and exchanges values. Every wave intrinsic is built on this.
  virtual WaveResult wave_sync(unsigned thread, u64 mask, u64 value, int source_lane) = 0;
  // Lets the block's other threads run, each until it waits or yields.
  virtual void yield(unsigned thread) = 0;
  // Ends the launch with an error message.
  [[noreturn]] virtual void fail(unsigned thread, const char* what) = 0;
  // Notes an overflow in the running thread. Only the build that explains a fault calls this.
  virtual void overflowed(const Overflow& overflow) = 0;
  // Passes the running thread's access to the observer. Only the build that finds races calls this.
  virtual void accessed(Access kind, const void* address, u64 size, void* site) = 0;
};

// Runs the block's threads in order from `first`, until all have returned or on_fibers is set.
using RunThreads = void (*)(Block* block, unsigned first);

}  // namespace emulator
