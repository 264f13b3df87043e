// What the race detector remembers about each word of memory that a launch has touched.
#pragma once

#include <unordered_map>
#include <vector>

#include "ordering.h"

namespace emulator {

// One access. `site` is its offset in the kernel's library. A `time` of 0 means none.
struct Stamp {
  Time time;
  unsigned site;
  unsigned short thread;
  Access kind;
};

// Up to 4 bytes that have only been accessed together.
struct Cell {
  Stamp write, reads[2], atomics[2];  // In each pair, the latest and one not ordered before it.
  Time block_began;                   // That of the last block to touch it.
  Time released;                      // See Ordering::release.
  unsigned value;
  bool has_value;
  bool writers_agree;  // Several threads have written `value`, with no order between them.
};

class Shadow {
 public:
  // Calls visit(cell, address, bytes) for each cell of an access.
  template <class Visit> void each_cell(u64 address, u64 size, Visit visit) {
    const u64 end = address + size;
    const unsigned width = (address | size) & 1 ? 1 : (address | size) & 2 ? 2 : 4;
    while (address < end) {
      Page& page = page_of(address);
      if (page.width > width) split(page, width);
      visit(page.cells[address % kPageBytes / page.width], address, page.width);
      address += page.width;
    }
  }

  u64 bytes() const { return cells_ * sizeof(Cell); }

 private:
  static constexpr unsigned kPageBytes = 256;

  struct Page {
    unsigned width = 4;  // The bytes of each cell: those of the narrowest access so far.
    std::vector<Cell> cells;
  };

  Page& page_of(u64 address) {
    Page& page = number2page_[address / kPageBytes];
    if (page.cells.empty()) {
      page.cells.resize(kPageBytes / page.width);
      cells_ += page.cells.size();
    }
    return page;
  }

  void split(Page& page, unsigned width) {
    std::vector<Cell> parts;
    parts.reserve(kPageBytes / width);
    for (const Cell& whole : page.cells)
      for (unsigned at = 0; at < page.width; at += width) {
        parts.push_back(whole);
        parts.back().value = 0;
        __builtin_memcpy(&parts.back().value, reinterpret_cast<const char*>(&whole.value) + at,
                         width);
      }
    cells_ += parts.size() - page.cells.size();
    page = {width, std::move(parts)};
  }

  std::unordered_map<u64, Page> number2page_;
  u64 cells_ = 0;
};

}  // namespace emulator
