// Runs a launch's blocks on OS threads, and a block's threads on one OS thread.
//
// A block starts as a plain loop over its threads. Only when one of them must wait, at a barrier
// or for other lanes, do the threads after it become fibers. A kernel that never waits pays
// nothing.

#include <pthread.h>
#include <stdio.h>

#include "abi.h"
#include "fiber.h"

namespace emulator {
namespace {

constexpr unsigned kMaxThreads = 1024;
// A stack and its guard take two mappings, and Linux allows a process 65,530 by default.
constexpr unsigned kMaxWorkers = 16;

// A launch in progress. `ranges` holds the [first, last) pairs of the linear blocks to run.
struct Job {
  const Launch* launch;
  RunThreads run_threads;
  const u64* ranges;
  u64 batch, next_batch;
  int failed;
  char* message;
  unsigned message_size;
};

struct Thread {
  Fiber fiber;
  bool started;
  u64 mask, value;  // What it waits with, while in Wave::waiting.
  int source_lane;
  Meeting meeting;
};

struct Wave {
  u64 live, waiting;
};

class Worker final : public Block {
 public:
  // The blocks run on a fiber too, so that a failure can leave them all by one switch.
  void work(Job* job) {
    job_ = job;
    launch = job->launch;
    size_ = launch->block[0] * launch->block[1] * launch->block[2];
    const auto entry = [](void* self) { static_cast<Worker*>(self)->run_blocks(); };
    if (loop_.prepare(kMaxThreads, entry, this))
      caller_.switch_to(loop_);
    else if (claim_failure())
      snprintf(job_->message, job_->message_size, "there is no memory for a stack");
  }

  unsigned barrier(unsigned thread, bool vote) override {
    go_on_fibers(thread);
    votes_ += vote;
    at_barrier_[arrived_++] = thread;
    open_barrier_if_full();
    run_next();
    return last_votes_;
  }

  Meeting meet(unsigned thread, u64 mask, u64 value, int source_lane) override {
    const unsigned wave = thread / launch->wave_size, lane = thread % launch->wave_size;
    if (!(mask >> lane & 1)) {
      char what[128];
      snprintf(what, sizeof what, "lane %u is not in its own mask 0x%llx, on a wave of %d", lane,
               mask, launch->wave_size);
      fail(thread, what);
    }
    go_on_fibers(thread);
    Thread& me = threads_[thread];
    me.mask = mask, me.value = value, me.source_lane = source_lane;
    waves_[wave].waiting |= 1ull << lane;
    end_meeting_if_full(wave, mask);
    run_next();
    return me.meeting;
  }

  [[noreturn]] void fail(unsigned thread, const char* what) override {
    if (claim_failure())
      snprintf(job_->message, job_->message_size, "thread %u of block (%u, %u, %u): %s", thread,
               index[0], index[1], index[2], what);
    leave();
  }

 private:
  bool claim_failure() { return !__atomic_exchange_n(&job_->failed, 1, __ATOMIC_RELAXED); }

  [[noreturn]] void leave() {
    loop_.switch_to(caller_);
    __builtin_unreachable();
  }

  // Workers take batches of the selected blocks in turn, so each walks the ranges forwards.
  [[noreturn]] void run_blocks() {
    const u64* range = job_->ranges;
    u64 before_range = 0;
    while (!__atomic_load_n(&job_->failed, __ATOMIC_RELAXED)) {
      const u64 first = __atomic_fetch_add(&job_->next_batch, job_->batch, __ATOMIC_RELAXED);
      for (u64 n = first; n < first + job_->batch; ++n) {
        for (; n - before_range >= range[1] - range[0]; range += 2) {
          if (range[0] == range[1]) leave();
          before_range += range[1] - range[0];
        }
        run_block(range[0] + (n - before_range));
      }
    }
    leave();
  }

  void run_block(u64 linear) {
    index[0] = linear % launch->grid[0];
    index[1] = linear / launch->grid[0] % launch->grid[1];
    index[2] = linear / launch->grid[0] / launch->grid[1];
    on_fibers = false;
    job_->run_threads(this, 0);
    if (on_fibers) retire();
  }

  // `thread` is the first to wait. Those before it have returned, and it keeps the loop's stack.
  void go_on_fibers(unsigned thread) {
    if (on_fibers) return;
    on_fibers = true;
    current_ = on_loop_stack_ = thread;
    live_ = size_ - thread;
    arrived_ = votes_ = head_ = tail_ = 0;
    for (Wave& wave : waves_) wave = {};
    for (unsigned t = thread; t < size_; ++t) {
      waves_[t / launch->wave_size].live |= 1ull << t % launch->wave_size;
      threads_[t].started = t == thread;
      if (t != thread) make_ready(t);
    }
  }

  void make_ready(unsigned thread) { ready_[tail_++ % kMaxThreads] = thread; }

  // Give way to the thread that has been ready longest. Returns when the caller's turn comes again.
  void run_next() {
    if (head_ == tail_ && live_) report_deadlock();
    Fiber& from = threads_[current_].fiber;
    current_ = live_ ? ready_[head_++ % kMaxThreads] : on_loop_stack_;
    Thread& next = threads_[current_];
    if (!next.started) {
      next.started = true;
      const auto entry = [](void* self) { static_cast<Worker*>(self)->run_fiber(); };
      if (!next.fiber.prepare(current_, entry, this))
        fail(current_, "there is no memory for its stack");
    }
    if (&from != &next.fiber) from.switch_to(next.fiber);
  }

  void run_fiber() {
    job_->run_threads(this, current_);
    retire();
  }

  // As on a GPU, nobody waits for a thread that has returned.
  void retire() {
    const unsigned wave = current_ / launch->wave_size;
    waves_[wave].live &= ~(1ull << current_ % launch->wave_size);
    --live_;
    open_barrier_if_full();
    for (u64 rest = waves_[wave].waiting; rest; rest &= (rest - 1) & waves_[wave].waiting)
      end_meeting_if_full(wave, threads_[wave * launch->wave_size + __builtin_ctzll(rest)].mask);
    run_next();
  }

  void open_barrier_if_full() {
    if (!arrived_ || arrived_ < live_) return;
    for (unsigned n = 0; n < arrived_; ++n) make_ready(at_barrier_[n]);
    last_votes_ = votes_;
    arrived_ = votes_ = 0;
  }

  void end_meeting_if_full(unsigned wave, u64 mask) {
    const u64 lanes = mask & waves_[wave].live;
    if (lanes & ~waves_[wave].waiting) return;
    Thread* const lane = threads_ + wave * launch->wave_size;
    u64 ballot = 0;
    for (u64 rest = lanes; rest; rest &= rest - 1) {
      const int n = __builtin_ctzll(rest);
      if ((lane[n].mask & waves_[wave].live) != lanes) return;  // It waits for another group.
      ballot |= u64(lane[n].value != 0) << n;
    }
    waves_[wave].waiting &= ~lanes;
    for (u64 rest = lanes; rest; rest &= rest - 1) {
      Thread& me = lane[__builtin_ctzll(rest)];
      // What an absent lane gives is undefined on a GPU. All ones is a NaN, and gets noticed.
      const u64 value = lanes >> me.source_lane & 1 ? lane[me.source_lane].value : ~0ull;
      me.meeting = {value, ballot};
      make_ready(&me - threads_);
    }
  }

  [[noreturn]] void report_deadlock() {
    char what[192];
    snprintf(what, sizeof what,
             "deadlock: %u threads wait at __syncthreads(), and %u in a wave intrinsic whose mask "
             "names a lane that never comes", arrived_, live_ - arrived_);
    fail(current_, what);
  }

  Job* job_;
  Fiber caller_, loop_;
  unsigned size_, live_, current_, on_loop_stack_;
  unsigned arrived_, votes_, last_votes_, at_barrier_[kMaxThreads];
  unsigned head_, tail_, ready_[kMaxThreads];
  Thread threads_[kMaxThreads];
  Wave waves_[kMaxThreads / 32];
};

// Workers keep their stacks from one launch to the next. backend.py runs one launch at a time.
Worker* workers[kMaxWorkers];

struct Start {
  Worker* worker;
  Job* job;
};

}  // namespace

// `ranges` ends with an empty range. Returns nonzero on failure, with the reason in `message`.
extern "C" int emulator_launch(const Launch* launch, RunThreads run_threads, const u64* ranges,
                               u64 blocks, unsigned cores, char* message, unsigned message_size) {
  cores = cores < kMaxWorkers ? cores : kMaxWorkers;
  const u64 share = blocks / (16 * cores);
  Job job = {launch, run_threads, ranges, share < 1 ? 1 : share < 1024 ? share : 1024,
             0,      0,           message, message_size};
  Start starts[kMaxWorkers];
  pthread_t helpers[kMaxWorkers];
  unsigned started = 0;
  for (unsigned n = 0; n < cores && n < blocks; ++n) {
    if (!workers[n]) workers[n] = new Worker();
    starts[n] = {workers[n], &job};
    const auto help = [](void* start) -> void* {
      static_cast<Start*>(start)->worker->work(static_cast<Start*>(start)->job);
      return nullptr;
    };
    if (n && pthread_create(helpers + started, nullptr, help, starts + n) == 0) ++started;
  }
  if (blocks) workers[0]->work(&job);
  while (started) pthread_join(helpers[--started], nullptr);
  return job.failed;
}

}  // namespace emulator
