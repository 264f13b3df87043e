/* cuda.c, or with -DHIP hip.c, and the calls that the fence makes, over the host's memory.
   A fill is done only once something waits, as a GPU's may be. FAKE_MAPPABLE limits the memory. */
#define _GNU_SOURCE
#include <sys/mman.h>

#ifdef HIP
#define hipDeviceSynchronize plainSynchronize
#include "hip.c"
#undef hipDeviceSynchronize
#define CALL(cuda, rocm) int hip##rocm
#else
#define cuMemRelease unusedRelease
#define cuMemUnmap unusedUnmap
#define cuCtxSynchronize plainSynchronize
#define cuStreamIsCapturing unusedIsCapturing
#include "cuda.c"
#undef cuStreamIsCapturing
#undef cuMemRelease
#undef cuMemUnmap
#undef cuCtxSynchronize
#define CALL(cuda, rocm) int cu##cuda
#endif
#define BOTH(name) CALL(name, name)

static size_t created;
static struct { char *start; unsigned short pair; size_t bytes; void *stream; } fills[4096];
static int queued;
static void *captured = (void *)-1;

/* torch's pointer to its current allocator. */
size_t _ZN3c104cuda20CUDACachingAllocator9allocatorE = 1;

size_t fakeMapped(void) { return created; }
void fakeCapture(void *stream) { captured = stream; }

void fakeRunFills(void *stream, int all) {
    int kept = 0;
    for (int n = 0; n < queued; n++)
        if (!all && fills[n].stream != stream) fills[kept++] = fills[n];
        else for (size_t at = 0; at < fills[n].bytes; at++) fills[n].start[at] = fills[n].pair >> at % 2 * 8;
    queued = kept;
}

BOTH(MemsetD16Async)(char *start, unsigned short pair, size_t count, void *stream) {
    if (stream == captured || queued == 4096) abort();
    fills[queued++] = (typeof(*fills)){start, pair, 2 * count, stream};
    return fault;
}

BOTH(MemsetD8Async)(char *start, unsigned char byte, size_t count, void *stream) {
    if (stream == captured || queued == 4096) abort();
    fills[queued++] = (typeof(*fills)){start, byte * 0x101, count, stream};
    return fault;
}

BOTH(MemGetAllocationGranularity)(size_t *bytes) { *bytes = 2 << 20; return 0; }

BOTH(MemAddressReserve)(void **start, size_t bytes) {
    *start = mmap(0, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return 0;
}

BOTH(MemCreate)(size_t *handle, size_t bytes) {
    if (created + bytes > atoll(getenv("FAKE_MAPPABLE") ?: "1000000000")) return 2;
    created += *handle = bytes;
    return 0;
}

BOTH(MemMap)(void) { return 0; }
BOTH(MemSetAccess)(void *start, size_t bytes) { return mprotect(start, bytes, PROT_READ | PROT_WRITE); }
BOTH(MemUnmap)(void *start, size_t bytes) { if (fault) queued = 0; return mprotect(start, bytes, PROT_NONE); }
BOTH(MemRelease)(size_t handle) { created -= handle; return 0; }
BOTH(MemAddressFree)(void *start, size_t bytes) { return munmap(start, bytes); }
CALL(MemcpyDtoHAsync_v2, MemcpyDtoHAsync)(void *to, void *from, size_t bytes) { memcpy(to, from, bytes); return 0; }
CALL(StreamCreate, StreamCreateWithFlags)(void **stream) { *stream = &queued; return 0; }
BOTH(StreamSynchronize)(void *stream) { fakeRunFills(stream, 0); return fault; }
BOTH(StreamIsCapturing)(void *stream, int *status) { *status = stream == captured; return 0; }
BOTH(ThreadExchangeStreamCaptureMode)(void) { return 0; }
BOTH(CtxGetCurrent)(void **context) { *context = 0; return 0; }
BOTH(CtxSetCurrent)(void) { return 0; }
BOTH(DeviceCanAccessPeer)(int *can) { *can = 0; return 0; }

#ifdef HIP
int hipDevicePrimaryCtxRetain(void) { return 0; }
int hipDeviceSynchronize(void) { fakeRunFills(0, 1); return plainSynchronize(); }
#else
int cuCtxSynchronize(void) {
    if (fakeOnSynchronize) fakeOnSynchronize();
    fakeRunFills(0, 1);
    return fault;
}
#endif
