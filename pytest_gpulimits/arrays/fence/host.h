// The driver calls over the host's own memory, for the emulator. All work is done at once.
#pragma once
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "driver.h"

namespace fence {

inline Driver host_driver() {
    constexpr int PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS;
    auto nothing = [](auto...) { return 0; };
    Driver host{};
    host.reserve = [](Address *start, size_t size, auto...) {
        void *result = mmap(nullptr, size, PROT_NONE, PRIVATE, -1, 0);
        *start = Address(result);
        return result == MAP_FAILED ? OUT_OF_MEMORY : 0;
    };
    host.map = [](Address start, size_t size, auto...) {
        return mprotect((void *)start, size, PROT_READ | PROT_WRITE) ? OUT_OF_MEMORY : 0;
    };
    host.unreserve = [](Address start, size_t size) { return munmap((void *)start, size); };
    host.fill_bytes = [](Address start, unsigned char value, size_t count, Stream) {
        std::memset((void *)start, value, count);
        return 0;
    };
    host.fill_pairs = [](Address start, unsigned short value, size_t count, Stream) {
        std::fill_n((unsigned short *)start, count, value);
        return 0;
    };
    host.read = [](void *to, Address from, size_t size, Stream) {
        std::memcpy(to, (void *)from, size);
        return 0;
    };
    host.create = nothing, host.grant = nothing, host.unmap = nothing, host.release = nothing;
    host.create_stream = nothing, host.wait_for_stream = nothing, host.wait_for_device = nothing;
    host.capture_status = nothing, host.exchange_capture_mode = nothing;
    host.retain_context = nothing, host.get_context = nothing, host.set_context = nothing;
    host.count_devices = nothing, host.can_access_peer = nothing;
    return host;
}

}  // namespace fence
