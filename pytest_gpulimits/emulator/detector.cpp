// The race detector. The scheduler tells it of each access and each synchronisation of a launch.
//
// Two accesses to one byte race if nothing orders them, one of them changes the byte, and they are
// not both atomic. Two harmless idioms are let through: a store of the value that is there already,
// and a read that comes just before the thread's own atomic on that address, as in a CAS loop.

#include <link.h>

#include <set>

#include "shadow.h"

struct TlsIndex {
  unsigned long module, offset;
};
extern "C" void* __tls_get_addr(TlsIndex*);

namespace emulator {

// One side of a race. races.py mirrors this and the next two.
struct Party {
  u64 block;
  unsigned site, thread;
  Access kind;
};

// Two accesses that race, or with `is_unwritten` a read, `second`, of shared memory with no value.
struct Race {
  Party first, second;
  u64 address;  // In shared memory, an offset among the library's thread-local variables.
  bool is_shared, is_unwritten;
};

constexpr unsigned kMaxRaces = 32, kMaxCrossings = 16;

struct Findings {
  u64 blocks_run, blocks_checked;
  bool is_stuck;  // A thread waited for another that could not run, and the launch was ended.
  unsigned race_count;
  Race races[kMaxRaces];
  unsigned crossings[kMaxCrossings];  // See Observer::crossed_halves. Zero ends them.
};

namespace {

// After this many events, which take a few seconds, or this much memory, nothing more is checked.
constexpr u64 kMostEvents = 1 << 25, kMostShadowBytes = 256 << 20;
// A thread that reads one value from one address this many times in a row is waiting.
constexpr unsigned kMostPolls = 1 << 22;

struct Range {
  u64 start, stop;
  bool holds(u64 address) const { return start <= address && address < stop; }
};

// Where a kernel's library keeps its variables.
struct Library {
  u64 base;
  Range globals;    // Its __device__ variables.
  Range constants;  // Its thread-local variables that have a value: pointers to dynamic_shared.
  Range shared;     // Its other thread-local variables, which are the __shared__ ones.
};

Library library_of(const void* variable) {
  struct Search {
    u64 address;
    Library found;
  } search = {u64(variable), {}};
  const auto visit = [](dl_phdr_info* info, size_t, void* data) {
    Search& search = *static_cast<Search*>(data);
    const auto *begin = info->dlpi_phdr, *end = begin + info->dlpi_phnum;
    for (auto* each = begin; each != end; ++each) {
      const u64 start = info->dlpi_addr + each->p_vaddr;
      const Range range = {start, start + each->p_memsz};
      if (each->p_type == PT_LOAD && range.holds(search.address))
        search.found = {info->dlpi_addr, range, {}, {}};
    }
    if (!search.found.base) return 0;
    for (auto* each = begin; each != end; ++each)
      if (each->p_type == PT_TLS) {
        TlsIndex index = {info->dlpi_tls_modid, 0};
        const u64 start = u64(__tls_get_addr(&index));
        search.found.constants = {start, start + each->p_filesz};
        search.found.shared = {start + each->p_filesz, start + each->p_memsz};
      }
    return 1;
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

class Detector final : public Observer {
 public:
  Detector(const Launch& launch, const char* dynamic_shared, u64 dynamic_bytes)
      : library_(library_of(dynamic_shared)),
        dynamic_shared_{u64(dynamic_shared), u64(dynamic_shared) + dynamic_bytes},
        order_(launch.block[0] * launch.block[1] * launch.block[2], launch.wave_size) {}

  // The rest of a long launch is left to the ordinary build, unless this build's own copy of a
  // __device__ variable is in use.
  bool begin_block(u64 number) override {
    if (!is_checking() && !uses_globals_) return false;
    ++findings_.blocks_run;
    if (begin_event()) {
      order_.begin_block();
      blocks_.push_back({order_.block_began(), number});
    }
    return true;
  }

  void end_block() override {
    if (is_checking()) {
      settle_write();
      ++findings_.blocks_checked;
    }
  }

  void opened_barrier() override {
    if (begin_event()) order_.open_barrier();
  }
  void synced_wave(unsigned wave, u64 mask) override {
    if (begin_event()) order_.sync_wave(wave, mask);
  }
  void fenced(bool is_device_wide) override {
    if (begin_event()) order_.fence(is_device_wide);
  }

  void crossed_halves(void* site) override {
    for (unsigned& slot : findings_.crossings)
      if (!slot || slot == offset_of(site)) {
        slot = offset_of(site);
        return;
      }
  }

  bool accessed(unsigned thread, Access kind, const void* pointer, u64 size, void* site) override {
    const u64 address = u64(pointer);
    if (is_waiting(thread, kind, address, size)) {
      findings_.is_stuck = true;
      return false;
    }
    if (!is_checking() || library_.constants.holds(address)) return true;
    ++events_;
    if (is_shared(address)) {
      // Volatile does not make a wave's lanes run in step, which such code relies on.
      if (kind == Access::kVolatileRead) kind = Access::kRead;
      if (kind == Access::kVolatileWrite) kind = Access::kWrite;
    } else if (kind != Access::kRead && library_.globals.holds(address)) {
      uses_globals_ = true;
    }
    const Stamp stamp = {order_.now(), offset_of(site), static_cast<unsigned short>(thread), kind};
    // To copy a struct, g++ reports the write, then the read, and only then copies.
    const bool overlaps = address < writing_.stop && writing_.start < address + size;
    if (!is_read(kind) || thread != writer_.thread || overlaps) settle_write();
    if (kind == Access::kWrite)
      writer_ = stamp, writing_ = {address, address + size};
    else if (is_read(kind))
      read(stamp, address, size);
    else
      update(stamp, address, size);
    return true;
  }

  Findings findings() const {
    Findings all = findings_;
    for (const Race& race : races_)
      if (!is_peek(race.first, race.second) && !is_peek(race.second, race.first) &&
          all.race_count < kMaxRaces)
        all.races[all.race_count++] = race;
    return all;
  }

 private:
  static bool is_read(Access kind) { return kind == Access::kRead || kind == Access::kVolatileRead; }
  bool is_checking() const { return events_ < kMostEvents && shadow_.bytes() < kMostShadowBytes; }
  bool is_shared(u64 address) const {
    return library_.shared.holds(address) || dynamic_shared_.holds(address);
  }
  unsigned offset_of(void* site) const { return u64(site) - 1 - library_.base; }

  bool is_peek(const Party& read, const Party& other) const {
    return peeks_.count(read.site) && read.kind == Access::kRead && other.kind != Access::kWrite;
  }

  // Returns whether to go on with a synchronisation, which the last write must not come after.
  bool begin_event() {
    if (!is_checking()) return false;
    ++events_;
    settle_write();
    return true;
  }

  bool is_waiting(unsigned thread, Access kind, u64 address, u64 size) {
    if (kind != Access::kAtomic && kind != Access::kVolatileRead) {
      if (kind != Access::kRead) polls_ = 0;
      return false;
    }
    const Poll poll = {address, thread, value_at(address, size < 4 ? size : 4)};
    const bool is_same =
        poll.address == poll_.address && poll.thread == poll_.thread && poll.value == poll_.value;
    polls_ = is_same ? polls_ + 1 : 0;
    poll_ = poll;
    return polls_ > kMostPolls;
  }

  // Calls visit(cell, address, bytes). Each block gets shared memory that holds nothing.
  template <class Visit> void each_cell(u64 start, u64 size, Visit visit) {
    const bool is_per_block = is_shared(start);
    shadow_.each_cell(start, size, [&](Cell& cell, u64 address, unsigned bytes) {
      if (is_per_block && cell.block_began != order_.block_began()) cell = {};
      cell.block_began = order_.block_began();
      visit(cell, address, bytes);
    });
  }

  static unsigned value_at(u64 address, unsigned bytes) {
    unsigned value = 0;
    __builtin_memcpy(&value, reinterpret_cast<void*>(address), bytes);
    return value;
  }
  static bool is_written(const Cell& cell) { return cell.write.time || cell.atomics[0].time; }

  void read(const Stamp& stamp, u64 start, u64 size) {
    const bool is_in_shared = is_shared(start);
    bool has_value = !is_in_shared;  // A struct's padding has none, so any byte will do.
    each_cell(start, size, [&](Cell& cell, u64 address, unsigned bytes) {
      if (stamp.kind == Access::kVolatileRead)
        order_.acquire(stamp.thread, cell.released);
      else
        for (const Stamp& atomic : cell.atomics) require_order(atomic, stamp, address);
      if (!cell.writers_agree) require_order(cell.write, stamp, address);
      remember(cell.reads, stamp);
      has_value |= is_written(cell);
      if (!cell.has_value && (!is_in_shared || is_written(cell)))
        cell.value = value_at(address, bytes), cell.has_value = true;
    });
    if (!has_value) add_race({}, stamp, start);
  }

  // Checks the last write, which has been made by now, so that its value is known.
  void settle_write() {
    const Range written = writing_;
    writing_ = {};
    each_cell(written.start, written.stop - written.start, [&](Cell& cell, u64 at, unsigned bytes) {
      const unsigned value = value_at(at, bytes);
      for (const Stamp& atomic : cell.atomics) require_order(atomic, writer_, at);
      if (cell.has_value && cell.value == value) {
        // It changes nothing, so like a read it races only with a later change.
        cell.writers_agree |= !precedes(cell.write, writer_);
        remember(cell.reads, writer_);
        return;
      }
      for (const Stamp& read : cell.reads) require_order(read, writer_, at);
      require_order(cell.write, writer_, at);
      cell.write = writer_, cell.value = value, cell.has_value = true, cell.writers_agree = false;
    });
  }

  // An atomic, or a volatile write to global memory, which CUDA treats as an atomic store.
  void update(const Stamp& stamp, u64 start, u64 size) {
    each_cell(start, size, [&](Cell& cell, u64 address, unsigned) {
      if (stamp.kind == Access::kAtomic && is_shared(address) && !is_written(cell))
        add_race({}, stamp, address);
      order_.acquire(stamp.thread, cell.released);
      const Stamp& last = cell.reads[0];
      if (last.thread == stamp.thread && last.time > order_.last_barrier()) peeks_.insert(last.site);
      for (const Stamp& read : cell.reads)
        if (read.kind != Access::kVolatileRead) require_order(read, stamp, address);
      require_order(cell.write, stamp, address);
      remember(cell.atomics, stamp);
      cell.released = std::max(cell.released, order_.release(stamp.thread));
      cell.has_value = false;
    });
  }

  bool precedes(const Stamp& earlier, const Stamp& later) const {
    return order_.precedes(earlier.time, earlier.thread, later.thread);
  }

  // Keeps the latest access, and the oldest that is not ordered before it. That one is the furthest
  // from it, and so the least likely to be ordered before a later write.
  void remember(Stamp (&pair)[2], const Stamp& stamp) {
    if (precedes(pair[1], stamp)) pair[1] = pair[0];
    pair[0] = stamp;
  }

  void require_order(const Stamp& earlier, const Stamp& later, u64 address) {
    if (!precedes(earlier, later)) add_race(earlier, later, address);
  }

  void add_race(const Stamp& first, const Stamp& second, u64 address) {
    if (!site_pairs_.insert(std::minmax(first.site, second.site)).second) return;
    const u64 at = is_shared(address) ? address - library_.constants.start : address;
    races_.push_back({party(first), party(second), at, is_shared(address), !first.time});
  }

  Party party(const Stamp& stamp) const {
    if (!stamp.time) return {0, 0, 0, Access::kWrite};
    const auto after = std::partition_point(blocks_.begin(), blocks_.end(),
                                            [&](auto block) { return block.first <= stamp.time; });
    return {after[-1].second, stamp.site, stamp.thread, stamp.kind};
  }

  const Library library_;
  const Range dynamic_shared_;
  Ordering order_;
  Shadow shadow_;
  std::vector<std::pair<Time, u64>> blocks_;  // When each block began, and its linear number.
  u64 events_ = 0;
  bool uses_globals_ = false;

  Stamp writer_ = {};  // The write that has not been checked yet, and its addresses.
  Range writing_ = {};

  struct Poll {
    u64 address;
    unsigned thread, value;
  } poll_ = {};
  unsigned polls_ = 0;

  Findings findings_ = {};
  std::vector<Race> races_;  // The first for each of `site_pairs_`.
  std::set<std::pair<unsigned, unsigned>> site_pairs_;
  std::set<unsigned> peeks_;  // The reads that a thread has followed with an atomic.
};

}  // namespace

// `dynamic_shared` is the kernel's buffer. Call this on the OS thread that will run the launch.
extern "C" Observer* detector_start(const Launch* launch, const char* dynamic_shared, u64 bytes) {
  return new Detector(*launch, dynamic_shared, bytes);
}

extern "C" void detector_finish(Observer* observer, Findings* findings) {
  Detector* detector = static_cast<Detector*>(observer);
  *findings = detector->findings();
  delete detector;
}

}  // namespace emulator
