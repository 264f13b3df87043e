// Which of a launch's accesses are ordered before a thread's next one.
//
// The launch runs on one OS thread, one block after another, so one clock serves it. The clock
// ticks at each event that orders accesses: a block's start, a barrier, a wave intrinsic, a fence,
// and an atomic after a fence. Where this simplifies CUDA's memory model it orders more, and never
// less, so a race that it finds is real.
#pragma once

#include <algorithm>
#include <vector>

#include "abi.h"

namespace emulator {

using Time = unsigned;  // 0 is before the launch.

class Ordering {
 public:
  Ordering(unsigned threads, unsigned wave_size)
      : wave_size_(wave_size),
        acquired_((threads + wave_size - 1) / wave_size * wave_size),
        seen_(acquired_.size() * wave_size) {}

  Time now() const { return now_; }
  Time block_began() const { return block_began_; }
  Time last_barrier() const { return barrier_; }

  void begin_block() {
    barrier_ = now_;
    block_began_ = ++now_;
    std::fill(acquired_.begin(), acquired_.end(), 0);
  }

  void open_barrier() {
    barrier_ = now_++;
    const Time latest = *std::max_element(acquired_.begin(), acquired_.end());
    std::fill(acquired_.begin(), acquired_.end(), latest);
  }

  // Each lane of `mask` learns all that any of them has done or has learnt.
  void sync_wave(unsigned wave, u64 mask) {
    mask &= ~0ull >> (64 - wave_size_);
    Time joined[64] = {}, acquired = 0;
    const auto each_thread = [&](auto visit) {
      for (u64 rest = mask; rest; rest &= rest - 1) visit(wave * wave_size_ + __builtin_ctzll(rest));
    };
    each_thread([&](unsigned thread) {
      const Time* seen = &seen_[thread * wave_size_];
      for (unsigned lane = 0; lane < wave_size_; ++lane)
        joined[lane] = std::max(joined[lane], seen[lane]);
      joined[thread % wave_size_] = now_;
      acquired = std::max(acquired, acquired_[thread]);
    });
    each_thread([&](unsigned thread) {
      std::copy_n(joined, wave_size_, &seen_[thread * wave_size_]);
      acquired_[thread] = acquired;
    });
    ++now_;
  }

  void fence(bool is_device_wide) {
    if (is_device_wide) device_fence_ = now_;
    block_fence_ = now_++;
  }

  // An atomic reads a location. `released` is the time of the last release that it carries.
  void acquire(unsigned thread, Time released) {
    acquired_[thread] = std::max(acquired_[thread], released);
  }

  // An atomic writes a location. After a fence, that publishes the accesses before the fence.
  // Returns the time for the location to carry.
  Time release(unsigned thread) {
    if (block_fence_ < block_began_) return acquired_[thread];
    const unsigned wave = thread / wave_size_;
    const bool is_new = releases_.empty() || releases_.back().wave != wave ||
                        releases_.back().time < std::max(block_fence_, barrier_ + 1) ||
                        releases_.back().block_fence != block_fence_;
    if (is_new)
      releases_.push_back({now_++, block_began_, barrier_, block_fence_, device_fence_, wave});
    return releases_.back().time;
  }

  // Whether what thread `earlier` did at `time` is ordered before the next access of `thread`,
  // which is in the running block.
  bool precedes(Time time, unsigned earlier, unsigned thread) const {
    if (!time) return true;
    if (time >= block_began_) {
      if (earlier == thread || time <= barrier_) return true;
      const bool same_wave = earlier / wave_size_ == thread / wave_size_;
      if (same_wave && time <= seen_[thread * wave_size_ + earlier % wave_size_]) return true;
    }
    return acquired_[thread] && is_published(time, earlier, acquired_[thread]);
  }

 private:
  // An atomic after a fence, with the latest events of its block and the wave that made it.
  struct Release {
    Time time, block_began, barrier, block_fence, device_fence;
    unsigned wave;
  };

  // Whether a release up to the time `acquired` covers the access. Which location carried the
  // release is not kept.
  bool is_published(Time time, unsigned thread, Time acquired) const {
    auto each = std::partition_point(releases_.begin(), releases_.end(),
                                     [=](const Release& release) { return release.time < time; });
    for (; each != releases_.end() && each->time <= acquired && each->block_began <= time; ++each) {
      const Time fence = time >= block_began_ ? each->block_fence : each->device_fence;
      if (time <= fence && (time <= each->barrier || thread / wave_size_ == each->wave)) return true;
    }
    return false;
  }

  const unsigned wave_size_;
  Time now_ = 0, block_began_ = 0;
  Time barrier_ = 0, block_fence_ = 0, device_fence_ = 0;  // The latest of each.
  std::vector<Time> acquired_;  // For each thread, the latest release that it has seen.
  std::vector<Time> seen_;      // For each thread and lane, up to when it has seen that lane's work.
  std::vector<Release> releases_;
};

}  // namespace emulator
