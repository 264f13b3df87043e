// Fibers: user-space threads, each with its own stack, that switch to one another explicitly.
//
// swapcontext makes a system call, which makes a barrier about forty times slower. So x86-64 uses
// the assembly below. ucontext is used on other CPUs, or if EMULATOR_UCONTEXT is defined.
#pragma once

#include <sys/mman.h>

#if defined(__x86_64__) && defined(__ELF__) && !defined(EMULATOR_UCONTEXT)
#define EMULATOR_OWN_SWITCH
extern "C" void emulator_switch(void** save, void* load);
extern "C" void emulator_enter();
asm(R"(
  .pushsection .text
  .globl emulator_switch, emulator_enter
  .hidden emulator_switch, emulator_enter
emulator_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
emulator_enter:
  mov %r14, %rdi
  call *%r15
  ud2
  .popsection
)");
#else
#include <ucontext.h>
#endif

namespace emulator {

class Fiber {
 public:
  using Entry = void (*)(void*);

  // Makes the next switch to this fiber call `entry(argument)`, which must never return. Returns
  // false if there is no memory for a stack.
  bool prepare(unsigned number, Entry entry, void* argument) {
    if (!stack_) {
      void* memory = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (memory == MAP_FAILED) return false;
      mprotect(memory, kGuardBytes, PROT_NONE);
      stack_ = static_cast<char*>(memory) + kGuardBytes;
    }
    // Offset each stack's top by its `number`: page-aligned tops would compete for the same few
    // cache sets.
    const unsigned long size = kStackBytes - number % 64 * 192;
#ifdef EMULATOR_OWN_SWITCH
    // The six registers and the return address that emulator_switch pops.
    void** frame = reinterpret_cast<void**>(stack_ + size) - 7;
    frame[0] = reinterpret_cast<void*>(entry);
    frame[1] = argument;
    frame[6] = reinterpret_cast<void*>(emulator_enter);
    context_ = frame;
#else
    getcontext(&context_);
    context_.uc_stack.ss_sp = stack_;
    context_.uc_stack.ss_size = size;
    context_.uc_link = nullptr;
    entry_ = entry, argument_ = argument;
    makecontext(&context_, [] { entering_->entry_(entering_->argument_); }, 0);
#endif
    return true;
  }

  // Saves the current context in this fiber, whichever stack it is on, and resumes `next`.
  void switch_to(Fiber& next) {
#ifdef EMULATOR_OWN_SWITCH
    emulator_switch(&context_, next.context_);
#else
    entering_ = &next;
    swapcontext(&context_, &next.context_);
#endif
  }

  // Whether the address is on this fiber's stack.
  bool holds(const void* address) const {
    return stack_ && stack_ <= address && address < stack_ + kStackBytes;
  }

 private:
  // CUDA allows a thread 512 KiB of local memory. Pages that are never touched use no memory.
  static constexpr unsigned long kStackBytes = 640 << 10, kGuardBytes = 64 << 10;

  char* stack_ = nullptr;
#ifdef EMULATOR_OWN_SWITCH
  void* context_;
#else
  ucontext_t context_;
  Entry entry_;
  void* argument_;
  static inline thread_local Fiber* entering_;
#endif
};

}  // namespace emulator
