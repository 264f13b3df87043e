// The driver calls that the fence makes. CUDA and HIP give them the same signatures.
#pragma once
#include <cstddef>
#include <cstdint>

namespace fence {

using Address = std::uintptr_t;
using Handle = unsigned long long;
using Stream = void *;

// CUmemAllocationProp and CUmemAccessDesc, as in hardware/memory/virtual_memory.py.
struct Properties {
    int type = 1, handle_type = 0, location = 1, device = 0;
    void *win32 = nullptr;
    unsigned char flags[8] = {};
};
struct Access {
    int location = 1, device = 0, flags = 3;
};

constexpr int OUT_OF_MEMORY = 2, NON_BLOCKING = 1, RELAXED_CAPTURE = 2;

// Each returns 0 or an error code. native.py lists their names in this order.
struct Driver {
    int (*reserve)(Address *, size_t, size_t alignment, Address, unsigned long long);
    int (*create)(Handle *, size_t, const Properties *, unsigned long long);
    int (*map)(Address, size_t, size_t, Handle, unsigned long long);
    int (*grant)(Address, size_t, const Access *, size_t count);
    int (*unmap)(Address, size_t);
    int (*release)(Handle);
    int (*unreserve)(Address, size_t);
    int (*fill_bytes)(Address, unsigned char, size_t count, Stream);
    int (*fill_pairs)(Address, unsigned short, size_t count, Stream);
    int (*read)(void *, Address, size_t, Stream);
    int (*create_stream)(Stream *, unsigned flags);
    int (*wait_for_stream)(Stream);
    int (*wait_for_device)();
    int (*capture_status)(Stream, int *);
    int (*exchange_capture_mode)(int *);
    int (*retain_context)(void **, int device);
    int (*get_context)(void **);
    int (*set_context)(void *);
    int (*count_devices)(int *);
    int (*can_access_peer)(int *, int device, int peer);
    // HIP keeps the error of a failed call for its next caller to find. CUDA's driver does not, and
    // these two are null for it.
    int (*peek_last_error)();
    int (*take_last_error)();
};

}  // namespace fence
