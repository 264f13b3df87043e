// The place of one allocation, and the pads on each side of it.
//
//   own pages:     unmapped | poison ... | pad | allocation | pad, for alignment | unmapped
//   shared pages:  ... | pad | allocation | pad | pad | allocation | pad | ...
#pragma once
#include <algorithm>
#include <array>
#include <vector>

#include "device.h"

namespace fence {

constexpr size_t PAD = 4096;        // The most that is checked on each side.
constexpr size_t SHARED_PAD = 256;  // The least on each side, on shared pages.

// A pad repeats one of the 15 values from here on. On a GPU they are NaN in each floating-point type
// of 16 bits or more. A CPU's arithmetic would keep such a NaN's bits, and so hide `pad[i] += 1`.
// The host's are a signalling NaN in float32, which arithmetic changes, and -1e307 in float64.
constexpr unsigned short GPU_PATTERN = 0xFFF0, HOST_PATTERN = 0xFFB0;

constexpr size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

// How new allocations are made. Python changes it between tests.
struct Settings {
    unsigned char poison = 0;
    size_t alignment = 1;  // At most SHARED_PAD.
};

constexpr int NO_POISON = -1;

struct Span {
    Address start, end;
};

// Changed bytes in one pad. Offsets count from the allocation's start. native.py mirrors this.
struct Damage {
    long long size, first, last;
};

struct Mapping;

struct Block {
    Mapping *mapping;
    Address base;
    size_t capacity;
    bool is_shared;

    // The allocation that it holds, or held last.
    size_t size = 0, alignment = 1;
    Stream stream = nullptr;
    bool is_torchs = false;
    int poison = NO_POISON;         // The byte of its last fill, if nothing has used it since.
    bool on_other_streams = false;  // Its own stream does not order all work on it.
    bool in_graph = false;          // A graph may use it at any later time.
    // The pads' value. It differs from block to block: a copy that overran two arrays would
    // otherwise change nothing.
    unsigned short pattern = 0;

    Address address() const {
        return is_shared ? base + SHARED_PAD : base + capacity - round_up(size, alignment);
    }

    std::array<Span, 2> pads() const {
        Address start = address(), end = start + size;
        return {{{std::max(base, start - PAD), start}, {end, std::min(base + capacity, end + PAD)}}};
    }

    unsigned char pad_byte(Address at) const { return pattern >> (at % 2 * 8); }

    void fill_pad(const Device &device, Span pad, Stream on) const {
        if (pad.start % 2) require(device.driver.fill_bytes(pad.start, pad_byte(pad.start), 1, on));
        Address even = round_up(pad.start, 2);
        if (even < pad.end)
            require(device.driver.fill_pairs(even, pattern, (pad.end - even) / 2, on));
    }
};

// Add what has changed in the blocks' pads to `found`, and repair those pads.
inline void check_pads(const Device &device, std::vector<Block *> blocks,
                       std::vector<Damage> &found) {
    constexpr size_t NEAR = 64 << 10;  // Reading this much more is faster than a second copy.
    std::sort(blocks.begin(), blocks.end(), [](auto a, auto b) { return a->base < b->base; });
    std::vector<std::pair<Block *, Span>> pads;
    for (Block *block : blocks)
        for (Span pad : block->pads())
            if (pad.start < pad.end) pads.push_back({block, pad});

    std::vector<unsigned char> bytes;
    for (size_t next = 0, stop = 0; next < pads.size();) {
        // Pads that lie near each other are in one mapping, as margins are far wider.
        Address start = pads[next].second.start, end = start;
        while (stop < pads.size() && pads[stop].second.start <= end + NEAR)
            end = pads[stop++].second.end;
        device.read(bytes, start, end);
        for (; next < stop; next++) {
            auto [block, pad] = pads[next];
            auto is_intact = [&, block = block](Address at) {
                return bytes[at - start] == block->pad_byte(at);
            };
            Address first = pad.start, last = pad.end - 1, origin = block->address();
            while (first < pad.end && is_intact(first)) first++;
            if (first == pad.end) continue;
            while (is_intact(last)) last--;
            found.push_back({(long long)block->size, (long long)(first - origin),
                             (long long)(last - origin)});
            block->fill_pad(device, pad, device.own_stream);
            require(device.driver.wait_for_stream(device.own_stream));
        }
    }
}

}  // namespace fence
