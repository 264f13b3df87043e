// The fenced allocator of one device. Its caller holds a lock.
//
// Mapping pages is slow, and reading a pad needs a wait for the device, so both are put off. A
// freed block keeps its pads, and serves the next allocation of the same size on the same stream.
// That costs one fill. Damage stays in a pad until `settle` finds it. Each block is in one state:
//
//   live     allocated
//   recent   freed; may serve its own size and stream
//   waiting  freed, but other streams may still be using it
//   spare    checked and poisoned by `settle`; may serve any size that fits, or be unmapped
//   kept     freed, but a graph may still use it
#pragma once
#include <deque>
#include <list>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

#include "block.h"

namespace fence {

// One of torch's memory statistics. native.py mirrors this and the next two.
struct Statistic {
    long long current = 0, peak = 0, allocated = 0, freed = 0;

    void add(long long amount) {
        peak = std::max(peak, current += amount);
        amount > 0 ? allocated += amount : freed -= amount;
    }
};

struct TorchStatistics {
    Statistic count, requested, allocated, reserved;
};

struct Counts {
    long long allocations = 0;
    long long shared = 0;     // Those of them that got only pads.
    long long refused = 0;    // Requests for which the device had no memory.
    long long too_large = 0;  // NumPy arrays that were left to malloc.
    long long mapped = 0;     // The bytes mapped now.
};

struct Mapping {
    Pages pages;
    std::deque<Block> blocks;
    size_t busy = 0;  // How many of them are not spare.
};

class Allocator {
    // From this size on, torch's own allocator rounds up to whole pages too.
    static constexpr size_t LARGE = 10 << 20;
    // Linux allows a process 65,530 mappings, and each of ours takes two on the host.
    static constexpr size_t MOST_LIVE_MAPPINGS = 16000, MOST_MAPPINGS = 24000;
    static constexpr size_t TORCH_ROUNDING = 512;

    Device device;
    const Settings &settings;
    const unsigned short first_pattern;
    std::list<Mapping> mappings;
    std::unordered_map<Address, Block *> live;
    // By whether it is shared, its stream, its size and its alignment.
    std::map<std::tuple<bool, Stream, size_t, size_t>, std::vector<Block *>> recent;
    std::vector<Block *> waiting, kept;
    std::set<std::tuple<bool, size_t, size_t, Block *>> spare;  // See `spare_key`.

    // `mapped` stays within `peak` + `allowance`, where freeing spare pages can keep it there.
    size_t mapped = 0;
    size_t needed = 0, peak = 0;  // What the live blocks would take with no fence, and its peak.
    size_t slack = 0;             // What they take beyond that.
    size_t live_mappings = 0;
    unsigned serial = 0;

public:
    size_t allowance;
    TorchStatistics torch;
    Counts counts;
    std::vector<Damage> damage;

    Allocator(const Driver &driver, int ordinal, size_t granule, size_t allowance,
              const Settings &settings, unsigned short first_pattern)
        : device(driver, ordinal, granule), settings(settings), first_pattern(first_pattern),
          allowance(allowance) {}

    Address allocate(size_t size, Stream stream, bool is_torchs) {
        if (size >> 60) throw Failure{OUT_OF_MEMORY};
        Device::Use use(device);
        size_t own_pages = round_up(size, device.granule);
        bool is_full = slack + own_pages - size > allowance / 4 * 3;
        bool is_shared = size < LARGE && (is_full || live_mappings >= MOST_LIVE_MAPPINGS);
        // A fill must not become part of a graph, so during a capture it runs at once.
        bool in_graph = device.is_capturing(stream);
        Stream on = in_graph ? device.own_stream : stream;

        Block *block = in_graph ? nullptr : take_recent(is_shared, stream, size);
        if (!block) block = take_spare(is_shared, is_shared ? slot(size) : own_pages, size, in_graph);
        bool is_laid_out = block->size == size && block->alignment == settings.alignment;
        block->alignment = settings.alignment;
        assign(*block, size, is_torchs);
        block->stream = stream, block->in_graph = in_graph;
        block->on_other_streams = stream == PER_THREAD_STREAM;
        if (!is_laid_out) lay_out(*block, on);
        require(poison(*block, on));
        if (in_graph) require(device.driver.wait_for_stream(on));
        block->poison = NO_POISON;
        account(*block, +1);
        counts.allocations++, counts.shared += is_shared;
        live[block->address()] = block;
        return block->address();
    }

    Block *find(Address address) const {
        auto found = live.find(address);
        return found == live.end() ? nullptr : found->second;
    }

    void free(Block &block) {
        live.erase(block.address());
        account(block, -1);
        if (block.in_graph) return kept.push_back(&block);
        if (block.on_other_streams) return waiting.push_back(&block);
        // Any other stream may have been destroyed by now, so its blocks are poisoned later.
        if (!block.stream) {
            Device::Use use(device);
            if (!device.is_capturing(nullptr)) poison(block, nullptr);
        }
        recent[{block.is_shared, block.stream, block.size, block.alignment}].push_back(&block);
    }

    // Wait for the device, check the freed blocks' pads, and make those blocks spare.
    void settle(bool check_live_too) {
        Device::Use use(device);
        require(device.driver.wait_for_device());
        for (auto &[key, blocks] : recent) waiting.insert(waiting.end(), blocks.begin(), blocks.end());
        recent.clear();
        std::vector<Block *> blocks = waiting;
        if (check_live_too) {
            blocks.insert(blocks.end(), kept.begin(), kept.end());
            for (auto [address, block] : live) blocks.push_back(block);
        }
        check_pads(device, blocks, damage);
        for (Block *block : waiting) require(poison(*block, device.own_stream));
        require(device.driver.wait_for_stream(device.own_stream));
        for (Block *block : waiting) {
            block->mapping->busy--;
            spare.insert(spare_key(*block));
        }
        waiting.clear();
    }

    // Unmap spare pages, largest first, until at most `keep` bytes of them are left.
    void trim(size_t keep) {
        Device::Use use(device);
        size_t busy = 0;
        for (Mapping &mapping : mappings) busy += mapping.busy ? mapping.pages.size : 0;
        shrink_to(busy + keep);
        peak = needed;
    }

    // Unmap everything, after a fault. The allocator must not be used again.
    void abandon() {
        for (Mapping &mapping : mappings) device.unmap(mapping.pages);
    }

    size_t mapped_bytes() const { return mapped; }

private:
    static inline const Stream PER_THREAD_STREAM = Stream(2);

    static std::tuple<bool, size_t, size_t, Block *> spare_key(Block &block) {
        return {block.is_shared, block.capacity, block.size, &block};
    }

    // The capacity for a size on shared pages. There are eight to each power of two.
    static size_t slot(size_t size) {
        size_t step = SHARED_PAD;
        while (step * 16 < size) step *= 2;
        return round_up(size + 2 * SHARED_PAD, step);
    }

    // Queue a fill of the allocation, unless it holds the poison already. Return the error.
    int poison(Block &block, Stream on) const {
        if (block.poison == settings.poison) return 0;
        int error = device.driver.fill_bytes(block.address(), settings.poison, block.size, on);
        if (!error) block.poison = settings.poison;
        return error;
    }

    void lay_out(Block &block, Stream on) {
        if (!block.pattern && !block.is_shared)  // New pages: poison what lies before the pad too.
            require(device.driver.fill_bytes(block.base, settings.poison, device.granule, on));
        block.pattern = first_pattern + serial++ % 15;
        block.poison = NO_POISON;
        for (Span pad : block.pads()) block.fill_pad(device, pad, on);
    }

    void assign(Block &block, size_t size, bool is_torchs) {
        if (block.size == size && block.is_torchs == is_torchs) return;
        if (block.is_torchs) torch.reserved.add(-round_up(block.size, TORCH_ROUNDING));
        if (is_torchs) torch.reserved.add(round_up(size, TORCH_ROUNDING));
        block.size = size, block.is_torchs = is_torchs;
    }

    void account(const Block &block, long long sign) {
        size_t own = block.is_shared || block.size >= LARGE ? block.capacity : block.size;
        peak = std::max(peak, needed += sign * own);
        slack += sign * (block.capacity - own);
        live_mappings += sign * !block.is_shared;
        if (!block.is_torchs) return;
        torch.count.add(sign);
        torch.requested.add(sign * block.size);
        torch.allocated.add(sign * round_up(block.size, TORCH_ROUNDING));
    }

    Block *take_recent(bool is_shared, Stream stream, size_t size) {
        auto found = recent.find({is_shared, stream, size, settings.alignment});
        if (found == recent.end() || found->second.empty()) return nullptr;
        Block *block = found->second.back();
        found->second.pop_back();
        return block;
    }

    // Return a spare block of that capacity, at best one that is laid out for `size` already.
    Block *find_spare(bool is_shared, size_t capacity, size_t size) const {
        for (size_t least : {size, size_t(0)}) {
            auto found = spare.lower_bound({is_shared, capacity, least, nullptr});
            if (found == spare.end()) continue;
            Block *block = std::get<Block *>(*found);
            bool fits = block->is_shared == is_shared && block->capacity == capacity;
            if (fits && (!least || block->size == size)) return block;
        }
        return nullptr;
    }

    Block *take_spare(bool is_shared, size_t capacity, size_t size, bool in_graph) {
        size_t bytes = is_shared ? round_up(8 * capacity, 2 << 20) : capacity;
        size_t limit = std::max(peak, needed + bytes) + allowance;
        bool is_crowded = mappings.size() >= MOST_MAPPINGS;
        Block *block = find_spare(is_shared, capacity, size);
        if (!block && !in_graph && (mapped + bytes > limit || is_crowded)) {
            settle(false);
            if (!(block = find_spare(is_shared, capacity, size)))
                shrink_to(is_crowded ? 0 : limit - bytes);
        }
        if (!block) {
            add_mapping(map_or_make_room(bytes, in_graph), capacity, is_shared);
            block = find_spare(is_shared, capacity, size);
        }
        spare.erase(spare_key(*block));
        block->mapping->busy++;
        return block;
    }

    Pages map_or_make_room(size_t bytes, bool in_graph) {
        try {
            return device.map(bytes);
        } catch (Failure failure) {
            if (failure.code != OUT_OF_MEMORY || in_graph) throw;
        }
        settle(false);
        shrink_to(0);
        return device.map(bytes);
    }

    void add_mapping(const Pages &pages, size_t capacity, bool is_shared) {
        Mapping &mapping = mappings.emplace_back(Mapping{pages, {}});
        mapped += pages.size;
        for (size_t offset = 0; offset + capacity <= pages.size; offset += capacity) {
            mapping.blocks.push_back({&mapping, pages.start + offset, capacity, is_shared});
            spare.insert(spare_key(mapping.blocks.back()));
        }
    }

    void shrink_to(size_t bytes) {
        if (mapped <= bytes) return;
        mappings.sort([](auto &a, auto &b) { return a.pages.size > b.pages.size; });
        mappings.remove_if([&](Mapping &mapping) {
            if (mapping.busy || mapped <= bytes) return false;
            for (Block &block : mapping.blocks) {
                spare.erase(spare_key(block));
                assign(block, 0, false);
            }
            device.unmap(mapping.pages);
            mapped -= mapping.pages.size;
            return true;
        });
    }
};

}  // namespace fence
