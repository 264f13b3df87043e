// The emulator's scheduler. It spreads a launch's blocks over OS threads, and runs all the GPU
// threads of one block on one OS thread.
//
// A block starts as a plain loop over its threads. Once a thread has to wait, at a barrier or in a
// wave intrinsic, or yields in a long loop, the threads after it run as fibers. So a kernel that
// does neither creates none.

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi.h"
#include "faults.h"
#include "fiber.h"

namespace emulator {
namespace {

constexpr unsigned kMaxThreads = 1024;
// Each fiber's stack takes two mappings, with its protected pages. Linux allows a process 65,530
// mappings by default, which limits the number of workers.
constexpr unsigned kMaxWorkers = 16;
constexpr int kFirstCodeWithoutAddress = 0x80;  // Linux's SI_KERNEL.

// A launch in progress, shared by all workers.
struct Job {
  const Launch* launch;
  RunThreads run_threads;
  const u64* ranges;      // [first, last) pairs of the linear block numbers to run.
  u64 batch, next_batch;  // How many blocks a worker takes at once, and the first not yet taken.
  int failed;             // Set by the first worker to fail, which also writes `message`.
  char* message;
  unsigned message_size;
  Fault* fault;  // Written in place of `message` after a bad access.
};

// One GPU thread of a block that is running on fibers.
struct Thread {
  Fiber fiber;
  bool started;
  u64 mask, value;  // With source_lane, the arguments of the wave_sync that it waits in.
  int source_lane;
  WaveResult result;
};

// Masks of a wave's lanes: those that have not returned, and those that wait in wave_sync.
struct Wave {
  u64 live, waiting;
};

// Runs blocks on one OS thread, one block at a time.
class Worker final : public Block {
 public:
  // Runs the job's blocks until none is left. The loop itself runs on a fiber, so that a failure
  // can abandon it, and every waiting thread, with one switch back to the caller.
  void work(Job* job) {
    job_ = job;
    launch = job->launch;
    size_ = launch->block[0] * launch->block[1] * launch->block[2];
    const auto entry = [](void* self) { static_cast<Worker*>(self)->run_blocks(); };
    const auto on_fault = [](void* self, const siginfo_t* signal) {
      static_cast<Worker*>(self)->end_in_fault(signal);
    };
    FaultCatcher catcher(on_fault, this);
    if (loop_.prepare(kMaxThreads, entry, this))
      caller_.switch_to(loop_);
    else if (claim_failure())
      snprintf(job_->message, job_->message_size, "there is no memory for a stack");
  }

  unsigned barrier(unsigned thread, bool vote) override {
    start_fibers(thread);
    votes_ += vote;
    at_barrier_[arrived_++] = thread;
    open_barrier_if_full();
    run_next();
    return last_votes_;
  }

  WaveResult wave_sync(unsigned thread, u64 mask, u64 value, int source_lane) override {
    const unsigned wave = thread / launch->wave_size, lane = thread % launch->wave_size;
    if (!(mask >> lane & 1)) {
      char what[128];
      snprintf(what, sizeof what, "lane %u is not in its own mask 0x%llx, on a wave of %d", lane,
               mask, launch->wave_size);
      fail(thread, what);
    }
    start_fibers(thread);
    Thread& me = threads_[thread];
    me.mask = mask, me.value = value, me.source_lane = source_lane;
    waves_[wave].waiting |= 1ull << lane;
    end_wave_sync_if_full(wave, mask);
    run_next();
    return me.result;
  }

  void yield(unsigned thread) override {
    start_fibers(thread);
    make_ready(thread);
    run_next();
  }

  [[noreturn]] void fail(unsigned thread, const char* what) override {
    if (claim_failure())
      snprintf(job_->message, job_->message_size, "thread %u of block (%u, %u, %u): %s", thread,
               index[0], index[1], index[2], what);
    leave();
  }

  void overflowed(const Overflow& overflow) override {
    for (Overflow& slot : overflows_[running_thread()])
      if (!slot.operation || (slot.file == overflow.file && slot.line == overflow.line &&
                              slot.column == overflow.column)) {
        slot = overflow;
        return;
      }
  }

  // A thread's stack is its own, though later threads use it again.
  void accessed(Access kind, const void* address, u64 size, void* site) override {
    const unsigned thread = running_thread();
    const bool is_private = loop_.holds(address) || threads_[thread].fiber.holds(address) ||
                            (this <= address && address < this + 1);
    if (!is_private && !launch->observer->accessed(thread, kind, address, size, site)) leave();
  }

 private:
  unsigned running_thread() const { return on_fibers ? current_ : started; }

  // Runs in the signal handler. If reading a damaged stack faults again, this is entered a second
  // time, and leaves with the frames found so far.
  [[noreturn]] void end_in_fault(const siginfo_t* signal) {
    if (claim_failure()) {
      Fault& fault = *job_->fault;
      fault = {true, signal->si_code < kFirstCodeWithoutAddress, u64(signal->si_addr),
               {index[0], index[1], index[2]}, {}, running_thread()};
      __builtin_memcpy(fault.overflows, overflows_[fault.thread], sizeof fault.overflows);
      record_frames(&fault, reinterpret_cast<void*>(job_->run_threads));
    }
    leave();
  }

  // Marks the job as failed. Returns true for the first caller, which then writes the message.
  bool claim_failure() { return !__atomic_exchange_n(&job_->failed, 1, __ATOMIC_RELAXED); }

  [[noreturn]] void leave() {
    loop_.switch_to(caller_);
    __builtin_unreachable();
  }

  // Takes batches of the selected blocks and runs them. Batches are handed out in increasing order,
  // so `range` only ever moves forwards.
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
    Observer* const observer = launch->observer;
    if (observer && !observer->begin_block(linear)) leave();
    job_->run_threads(this, 0);
    if (on_fibers) finish_thread();
    if (observer) observer->end_block();
  }

  // Switches the block to fibers when `thread` is the first to wait. The threads before it have
  // already returned, and it keeps running on the loop's stack.
  void start_fibers(unsigned thread) {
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

  // Switches to the thread that has been ready longest. Returns when the caller is resumed.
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
    finish_thread();
  }

  // Ends the current thread. As on a GPU, barriers and wave intrinsics no longer wait for it.
  void finish_thread() {
    const unsigned wave = current_ / launch->wave_size;
    waves_[wave].live &= ~(1ull << current_ % launch->wave_size);
    --live_;
    open_barrier_if_full();
    for (u64 rest = waves_[wave].waiting; rest; rest &= (rest - 1) & waves_[wave].waiting)
      end_wave_sync_if_full(wave, threads_[wave * launch->wave_size + __builtin_ctzll(rest)].mask);
    run_next();
  }

  // If every live thread is at the barrier, makes them all ready.
  void open_barrier_if_full() {
    if (!arrived_ || arrived_ < live_) return;
    for (unsigned n = 0; n < arrived_; ++n) make_ready(at_barrier_[n]);
    if (launch->observer) launch->observer->opened_barrier();
    last_votes_ = votes_;
    arrived_ = votes_ = 0;
  }

  // If every live lane of `mask` is waiting, gives each its result and makes it ready.
  void end_wave_sync_if_full(unsigned wave, u64 mask) {
    const u64 lanes = mask & waves_[wave].live;
    if (lanes & ~waves_[wave].waiting) return;
    Thread* const lane = threads_ + wave * launch->wave_size;
    u64 ballot = 0;
    for (u64 rest = lanes; rest; rest &= rest - 1) {
      const int n = __builtin_ctzll(rest);
      if ((lane[n].mask & waves_[wave].live) != lanes) return;  // It waits with another mask.
      ballot |= u64(lane[n].value != 0) << n;
    }
    if (launch->observer) launch->observer->synced_wave(wave, mask);
    waves_[wave].waiting &= ~lanes;
    for (u64 rest = lanes; rest; rest &= rest - 1) {
      Thread& me = lane[__builtin_ctzll(rest)];
      // Reading from an inactive lane is undefined on a GPU. Return all ones, which is a NaN in any
      // float type, so that the test notices.
      const u64 value = lanes >> me.source_lane & 1 ? lane[me.source_lane].value : ~0ull;
      me.result = {value, ballot};
      make_ready(&me - threads_);
    }
  }

  [[noreturn]] void report_deadlock() {
    char what[192];
    snprintf(what, sizeof what,
             "deadlock: %u threads wait at __syncthreads(), and %u in a wave intrinsic whose mask "
             "names a lane that never calls it", arrived_, live_ - arrived_);
    fail(current_, what);
  }

  Job* job_;
  Fiber caller_, loop_;  // The code that called work(), and the loop over blocks.
  // The number of threads in the block, and of those that have not returned; the thread that is
  // running, and the one that uses the loop's stack.
  unsigned size_, live_, current_, on_loop_stack_;
  // The barrier: how many threads wait at it, their true votes, the true votes at the last barrier
  // to open, and the waiting threads.
  unsigned arrived_, votes_, last_votes_, at_barrier_[kMaxThreads];
  // A circular queue of the threads that can run.
  unsigned head_, tail_, ready_[kMaxThreads];
  Thread threads_[kMaxThreads];
  Wave waves_[kMaxThreads / 32];
  // Each thread's overflows. Only emulator_replay's process, which runs one block, writes them.
  static inline Overflow overflows_[kMaxThreads][kMaxOverflows];
};

// Workers keep their stacks from one launch to the next. kernels.py runs one launch at a time.
Worker* workers[kMaxWorkers];

// The argument of an OS thread's start function.
struct Start {
  Worker* worker;
  Job* job;
};

}  // namespace

// Runs the `blocks` blocks in `ranges`, which ends with an empty range, on up to `cores` OS
// threads. Returns nonzero on failure, with the reason in `fault` or else in `message`.
extern "C" int emulator_launch(const Launch* launch, RunThreads run_threads, const u64* ranges,
                               u64 blocks, unsigned cores, char* message, unsigned message_size,
                               Fault* fault) {
  cores = cores < kMaxWorkers ? cores : kMaxWorkers;
  const u64 share = blocks / (16 * cores);
  Job job = {launch, run_threads, ranges, share < 1 ? 1 : share < 1024 ? share : 1024,
             0,      0,           message, message_size, fault};
  FaultCatcher::Handlers handlers;
  Start starts[kMaxWorkers];
  pthread_t os_threads[kMaxWorkers];
  unsigned started = 0;
  for (unsigned n = 0; n < cores && n < blocks; ++n) {
    if (!workers[n]) workers[n] = new Worker();
    starts[n] = {workers[n], &job};
    const auto run_worker = [](void* start) -> void* {
      static_cast<Start*>(start)->worker->work(static_cast<Start*>(start)->job);
      return nullptr;
    };
    if (n && pthread_create(os_threads + started, nullptr, run_worker, starts + n) == 0) ++started;
  }
  if (blocks) workers[0]->work(&job);
  while (started) pthread_join(os_threads[--started], nullptr);
  return job.failed;
}

// Runs the block of `fault` again, for at most `seconds`, and overwrites `fault` with what happens.
// It runs in a fork, so that it can be stopped, and so that it prints nothing a second time.
extern "C" void emulator_replay(const Launch* launch, RunThreads run_threads, unsigned seconds,
                                Fault* fault) {
  const unsigned *grid = launch->grid, *index = fault->block;
  const u64 linear = index[0] + grid[0] * (index[1] + u64(grid[1]) * index[2]);
  *fault = {};
  void* shared =
      mmap(nullptr, sizeof(Fault), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return;
  const pid_t child = fork();
  if (child == 0) {
    close(STDOUT_FILENO);
    signal(SIGALRM, SIG_DFL);
    alarm(seconds);
    const u64 ranges[] = {linear, linear + 1, 0, 0};
    emulator_launch(launch, run_threads, ranges, 1, 1, nullptr, 0, static_cast<Fault*>(shared));
    _exit(0);
  }
  while (child > 0 && waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
  *fault = *static_cast<Fault*>(shared);
  munmap(shared, sizeof(Fault));
}

}  // namespace emulator
