// One device's memory, as the allocator uses it: mapping pages, filling them and reading them.
#pragma once
#include <vector>

#include "driver.h"

namespace fence {

// A driver call has failed.
struct Failure {
    int code;
};

inline void require(int code) {
    if (code) throw Failure{code};
}

// Mapped pages, with MARGIN bytes of unmapped addresses on each side.
struct Pages {
    Address start = 0;
    size_t size = 0;
    Handle handle = 0;
};

class Device {
    static constexpr size_t MARGIN = 32 << 20;

    int ordinal;
    void *context = nullptr;
    std::vector<Access> users;  // This device, and the peers whose kernels can reach its memory.

public:
    const Driver &driver;
    const size_t granule;
    Stream own_stream = nullptr;  // Never captured, and waits for no other.

    // Within its scope the device is current. Our calls cannot spoil a graph's capture, and leave no
    // last error, which torch would report at its next launch.
    class Use {
        const Device &device;
        void *outer = nullptr;
        int mode = RELAXED_CAPTURE;
        bool clears_error;  // Not if the last error was set already: that one is the test's.

    public:
        explicit Use(const Device &device) : device(device) {
            clears_error = device.driver.peek_last_error && !device.driver.peek_last_error();
            device.driver.get_context(&outer);
            if (outer != device.context) device.driver.set_context(device.context);
            device.driver.exchange_capture_mode(&mode);
        }
        ~Use() {
            device.driver.exchange_capture_mode(&mode);
            if (outer && outer != device.context) device.driver.set_context(outer);
            if (clears_error) device.driver.take_last_error();
        }
    };

    Device(const Driver &driver, int ordinal, size_t granule)
        : ordinal(ordinal), users{{1, ordinal}}, driver(driver), granule(granule) {
        require(driver.retain_context(&context, ordinal));
        Use use(*this);
        require(driver.create_stream(&own_stream, NON_BLOCKING));
        int count = 0;
        require(driver.count_devices(&count));
        for (int peer = 0, can = 0; peer < count; peer++)
            if (peer != ordinal && !driver.can_access_peer(&can, peer, ordinal) && can)
                users.push_back({1, peer});
    }

    // Whether work on the stream would go into a graph, or would spoil the capture of one.
    bool is_capturing(Stream stream) const {
        int status = 0;
        constexpr int JOINS_A_CAPTURE = 906;  // Given for the default stream.
        return driver.capture_status(stream, &status) == JOINS_A_CAPTURE || status;
    }

    Pages map(size_t size) const {
        Pages pages{0, size};
        Properties properties;
        properties.device = ordinal;
        require(driver.create(&pages.handle, size, &properties, 0));
        int error = driver.reserve(&pages.start, size + 2 * MARGIN, granule, 0, 0);
        if (!error) {
            pages.start += MARGIN;
            error = driver.map(pages.start, size, 0, pages.handle, 0);
            // HIP 6 reports a failed map only here, and crashes if that range is then unmapped.
            if (!error) error = driver.grant(pages.start, size, users.data(), users.size());
            if (!error) return pages;
            driver.unreserve(pages.start - MARGIN, size + 2 * MARGIN);
        }
        driver.release(pages.handle);
        throw Failure{error};
    }

    // The device must have finished with the pages. Errors are ignored, as they follow a fault.
    void unmap(const Pages &pages) const {
        driver.unmap(pages.start, pages.size);
        driver.release(pages.handle);
        driver.unreserve(pages.start - MARGIN, pages.size + 2 * MARGIN);
    }

    void read(std::vector<unsigned char> &bytes, Address start, Address end) const {
        bytes.resize(end - start);
        require(driver.read(bytes.data(), start, bytes.size(), own_stream));
        require(driver.wait_for_stream(own_stream));
    }
};

}  // namespace fence
