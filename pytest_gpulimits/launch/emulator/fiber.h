// A stack of its own, and a switch from one stack to another.
//
// swapcontext makes a system call, which makes a barrier some forty times as dear. So x86-64 has
// a switch of its own, and ucontext serves elsewhere, or where EMULATOR_UCONTEXT is defined.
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

  // Make the next switch to this fiber call `entry`, which must never return.
  bool prepare(unsigned number, Entry entry, void* argument) {
    if (!stack_) {
      void* memory = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (memory == MAP_FAILED) return false;
      mprotect(memory, kGuardBytes, PROT_NONE);
      stack_ = static_cast<char*>(memory) + kGuardBytes;
    }
    // Tops that were all page-aligned would fight over the same few cache sets.
    const unsigned long size = kStackBytes - number % 64 * 192;
#ifdef EMULATOR_OWN_SWITCH
    void** frame = reinterpret_cast<void**>(stack_ + size) - 7;  // As emulator_switch pops it.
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

  // Save the running code in this fiber, whichever stack it is on, and resume `next`.
  void switch_to(Fiber& next) {
#ifdef EMULATOR_OWN_SWITCH
    emulator_switch(&context_, next.context_);
#else
    entering_ = &next;
    swapcontext(&context_, &next.context_);
#endif
  }

 private:
  // CUDA allows a thread 512 KiB of local memory. Only the pages that are touched cost anything.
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
