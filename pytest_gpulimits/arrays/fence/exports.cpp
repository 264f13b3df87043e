// What Python, torch and NumPy call. There is one allocator for each GPU, and one for the host.
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <stdexcept>

#include "allocator.h"
#include "host.h"

using namespace fence;

namespace {

constexpr int HOST = -1;  // The host's device number.

// The `memcpyAsync` method of torch's allocators, and cudaMemcpyPeerAsync.
using TorchCopy = int (*)(void *self, void *to, int to_device, const void *from, int from_device,
                          size_t, Stream, bool has_peer_access);
using PeerCopy = int (*)(void *to, int to_device, const void *from, int from_device, size_t, Stream);

// Never destroyed, as a framework may free memory while the process exits.
struct State {
    // Recursive, since a profiler's callback in one of our driver calls may free a tensor.
    std::recursive_mutex mutex;
    Driver gpu{}, host = host_driver();
    size_t granule = 0, allowance = 0;
    Settings settings;
    std::map<int, Allocator> allocators;
    bool gpu_is_lost = false;  // After a fault, and in a forked child.
    long long too_large = 0;
    std::vector<std::array<unsigned long long, 3>> released_pools;
    TorchCopy torch_copy = nullptr;
    PeerCopy peer_copy = nullptr;
} &state = *new State;

using Lock = std::lock_guard<std::recursive_mutex>;

const int fork_handlers = pthread_atfork(
    [] { state.mutex.lock(); }, [] { state.mutex.unlock(); },
    [] {
        new (&state.mutex) std::recursive_mutex;
        for (auto &[device, allocator] : state.allocators) state.gpu_is_lost |= device != HOST;
    });

Allocator *existing(int device) {
    auto found = state.allocators.find(device);
    bool is_lost = device != HOST && state.gpu_is_lost;
    return found == state.allocators.end() || is_lost ? nullptr : &found->second;
}

Allocator &allocator_of(int device) {
    constexpr int NOT_INITIALIZED = 3;
    constexpr size_t HOST_ALLOWANCE = 64 << 20;  // Host pages are small.
    if (device != HOST && state.gpu_is_lost) throw Failure{NOT_INITIALIZED};
    auto &all = state.allocators;
    if (device == HOST)
        return all.try_emplace(HOST, state.host, 0, getpagesize(), HOST_ALLOWANCE, state.settings,
                               HOST_PATTERN)
            .first->second;
    return all.try_emplace(device, state.gpu, device, state.granule, state.allowance, state.settings,
                           GPU_PATTERN)
        .first->second;
}

// Call `action` with each usable allocator. Return the first error.
template <class Action>
int for_each(Action action) {
    Lock lock(state.mutex);
    int error = 0;
    for (auto &[device, allocator] : state.allocators) try {
            if (existing(device)) action(allocator);
        } catch (Failure failure) {
            error = error ? error : failure.code;
        }
    return error;
}

int allocate(Address *address, size_t size, int device, Stream stream, bool is_torchs) {
    Lock lock(state.mutex);
    try {
        *address = allocator_of(device).allocate(size, stream, is_torchs);
        return 0;
    } catch (Failure failure) {
        if (Allocator *allocator = existing(device))
            allocator->counts.refused += failure.code == OUT_OF_MEMORY;
        return failure.code;
    }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void fence_configure(unsigned char poison, size_t alignment) {
    Lock lock(state.mutex);
    state.settings = {poison, alignment};
}

void fence_use_gpu(const Driver *driver, size_t granule, size_t allowance) {
    Lock lock(state.mutex);
    state.gpu = *driver, state.granule = granule, state.allowance = allowance;
    for (auto &[device, allocator] : state.allocators)
        if (device != HOST) allocator.allowance = allowance;
}

int fence_allocate(Address *address, size_t size, int device, Stream stream) {
    return allocate(address, size, device, stream, false);
}

// Return whether the address was one of ours.
bool fence_free(Address address, int device) {
    Lock lock(state.mutex);
    Allocator *allocator = existing(device);
    Block *block = allocator ? allocator->find(address) : nullptr;
    if (block) allocator->free(*block);
    return block;
}

int fence_check() {
    return for_each([](Allocator &each) { each.settle(true); });
}

bool fence_take_damage(Damage *damage) {
    bool found = false;
    for_each([&](Allocator &each) {
        if (found || each.damage.empty()) return;
        *damage = each.damage.back(), found = true;
        each.damage.pop_back();
    });
    return found;
}

void fence_trim(size_t keep) {
    for_each([&](Allocator &each) { each.settle(false), each.trim(keep); });
}

void fence_count(Counts *sum) {
    Lock lock(state.mutex);
    sum->too_large = state.too_large;
    for (auto &[device, each] : state.allocators) {
        sum->allocations += each.counts.allocations, sum->shared += each.counts.shared;
        sum->refused += each.counts.refused, sum->mapped += each.mapped_bytes();
    }
}

void fence_abandon_gpus() {
    Lock lock(state.mutex);
    for (auto &[device, allocator] : state.allocators)
        if (device != HOST && existing(device)) allocator.abandon();
    state.gpu_is_lost = true;
}

// For torch's CUDAPluggableAllocator.

void *fence_torch_allocate(size_t size, int device, Stream stream) {
    Address address = 0;
    int error = size ? allocate(&address, size, device, stream, true) : 0;
    if (!error) return (void *)address;
    char text[200];  // torch would take a null pointer for memory, so this has to throw.
    if (error == OUT_OF_MEMORY)
        snprintf(text, sizeof text, "CUDA out of memory. Tried to allocate %zu bytes", size);
    else
        snprintf(text, sizeof text, "CUDA error %d in the fence's allocator", error);
    throw std::runtime_error(text);
}

void fence_torch_free(Address address, size_t, int device, Stream) { fence_free(address, device); }

void fence_torch_record_stream(Address address, Stream stream) {
    for_each([&](Allocator &each) {
        if (Block *block = each.find(address)) block->on_other_streams |= stream != block->stream;
    });
}

void fence_torch_release_pool(int device, std::pair<unsigned long long, unsigned long long> pool) {
    Lock lock(state.mutex);
    state.released_pools.push_back({(unsigned long long)device, pool.first, pool.second});
}

bool fence_torch_take_released_pool(std::array<unsigned long long, 3> *pool) {
    Lock lock(state.mutex);
    if (state.released_pools.empty()) return false;
    *pool = state.released_pools.back();
    state.released_pools.pop_back();
    return true;
}

// Null if the device has had no allocation. The statistics never move.
TorchStatistics *fence_torch_statistics(int device) {
    Lock lock(state.mutex);
    Allocator *allocator = existing(device);
    return allocator ? &allocator->torch : nullptr;
}

// See frameworks/fencing/torch_peer_copies.py.
void fence_torch_set_copies(TorchCopy torch_copy, PeerCopy peer_copy) {
    state.torch_copy = torch_copy, state.peer_copy = peer_copy;
}

int fence_torch_copy(void *self, void *to, int to_device, const void *from, int from_device,
                     size_t size, Stream stream, bool has_peer_access) {
    if (has_peer_access || to_device == from_device)
        return state.torch_copy(self, to, to_device, from, from_device, size, stream, true);
    return state.peer_copy(to, to_device, from, from_device, size, stream);
}

bool fence_false() { return false; }

// For NumPy's PyDataMemAllocator.

void *fence_numpy_malloc(void *, size_t size) {
    // Poison would commit pages that a test may be counting on never to touch.
    constexpr size_t LARGEST = 1 << 30;
    Lock lock(state.mutex);
    if (size > LARGEST) return state.too_large++, calloc(size, 1);
    Address address = 0;
    allocate(&address, std::max<size_t>(size, 1), HOST, nullptr, false);
    return (void *)address;
}

void *fence_numpy_calloc(void *, size_t count, size_t each) {
    Lock lock(state.mutex);
    void *memory = fence_numpy_malloc(nullptr, count * each);
    if (existing(HOST) && existing(HOST)->find(Address(memory))) memset(memory, 0, count * each);
    return memory;
}

void fence_numpy_free(void *, void *memory, size_t) {
    if (!fence_free(Address(memory), HOST)) free(memory);
}

void *fence_numpy_realloc(void *, void *old, size_t size) {
    Lock lock(state.mutex);
    Block *block = existing(HOST) ? existing(HOST)->find(Address(old)) : nullptr;
    if (old && !block) return realloc(old, size);
    void *memory = fence_numpy_malloc(nullptr, size);
    if (memory && block) {
        memcpy(memory, old, std::min(size, block->size));
        fence_free(Address(old), HOST);
    }
    return memory;
}

struct NumpyHandler {  // PyDataMem_Handler
    char name[127] = "gpulimits_fence";
    unsigned char version = 1;
    void *context = nullptr;
    void *functions[4] = {(void *)fence_numpy_malloc, (void *)fence_numpy_calloc,
                          (void *)fence_numpy_realloc, (void *)fence_numpy_free};
} fence_numpy_handler;

char fence_numpy_capsule_name[] = "mem_handler";

}
#pragma GCC visibility pop
