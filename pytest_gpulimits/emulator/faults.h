// Catching a kernel's bad access. The signal handlers are installed only while a launch runs, and
// pass on every signal that a kernel did not cause.
#pragma once

#include <dlfcn.h>
#include <signal.h>
#include <unwind.h>

#include "abi.h"

namespace emulator {

constexpr unsigned kMaxFrames = 16, kMaxOverflows = 8;

// A bad access. faults.py mirrors this.
struct Fault {
  bool happened;
  bool has_address;  // The CPU gives none for a misaligned or non-canonical address.
  u64 address;
  unsigned block[3];
  u64 frames[kMaxFrames];  // Offsets in the kernel's library, innermost first. Zero ends them.
  // Only the instrumented build gives these: the thread, and its last overflow at each of a few
  // places in the source. A zero `operation` ends them.
  unsigned thread;
  Overflow overflows[kMaxOverflows];
};

// Fills in `fault->frames` with the calling stack's frames in the library that holds `function`.
inline void record_frames(Fault* fault, void* function) {
  Dl_info library;
  if (!dladdr(function, &library)) return;
  struct Walk {
    u64 *next, *end;
    void* base;
  } walk = {fault->frames, fault->frames + kMaxFrames, library.dli_fbase};
  const auto visit = [](_Unwind_Context* frame, void* data) {
    Walk& walk = *static_cast<Walk*>(data);
    int interrupted = 0;
    u64 at = _Unwind_GetIPInfo(frame, &interrupted);
    at -= !interrupted;  // A return address lies just after its call.
    Dl_info owner;
    if (dladdr(reinterpret_cast<void*>(at), &owner) && owner.dli_fbase == walk.base)
      *walk.next++ = at - reinterpret_cast<u64>(walk.base);
    return walk.next == walk.end ? _URC_END_OF_STACK : _URC_NO_REASON;
  };
  _Unwind_Backtrace(visit, &walk);
}

// While one of these lives, a bad access on its OS thread calls `on_fault`, which must not return.
// The call runs on a stack of its own, since the bad access may be a stack overflow.
class FaultCatcher {
 public:
  using OnFault = void (*)(void* argument, const siginfo_t* signal);

  FaultCatcher(OnFault on_fault, void* argument) : on_fault_(on_fault), argument_(argument) {
    stack_t own = {};
    own.ss_sp = stack_, own.ss_size = sizeof stack_;
    sigaltstack(&own, &outer_stack_);
    current_ = this;
  }
  ~FaultCatcher() {
    current_ = nullptr;
    sigaltstack(&outer_stack_, nullptr);
  }

  // Installs the handlers for the whole process, and restores the earlier ones when it ends.
  struct Handlers {
    Handlers() {
      struct sigaction action = {};
      action.sa_sigaction = handle;
      // The handler never returns from a kernel's fault, so the signal must stay unblocked.
      action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
      sigaction(SIGSEGV, &action, &outer_segv_);
      sigaction(SIGBUS, &action, &outer_bus_);
    }
    ~Handlers() {
      sigaction(SIGSEGV, &outer_segv_, nullptr);
      sigaction(SIGBUS, &outer_bus_, nullptr);
    }
  };

 private:
  static void handle(int number, siginfo_t* signal, void*) {
    const bool sent = signal->si_code <= 0;  // By kill() or raise().
    if (current_ && !sent) current_->on_fault_(current_->argument_, signal);
    // Not a kernel's. On return the access is made again, and reaches the earlier handler.
    sigaction(number, number == SIGSEGV ? &outer_segv_ : &outer_bus_, nullptr);
    if (sent) raise(number);
  }

  static inline struct sigaction outer_segv_, outer_bus_;
  static inline thread_local FaultCatcher* current_;
  OnFault on_fault_;
  void* argument_;
  stack_t outer_stack_;
  char stack_[64 << 10];
};

}  // namespace emulator
