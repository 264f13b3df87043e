/* A stand-in for libcudart. Each copy has its own last error; asking for it starts the driver. */
#include <stddef.h>

int cuInit(unsigned flags);
void fakeFault(void);

static __thread int last;

const char *cudaGetErrorName(int code) { return code == 2 ? "cudaErrorMemoryAllocation" : "other"; }
int cudaRuntimeGetVersion(int *version) { *version = 12020; return 0; }
int cudaPeekAtLastError(void) { return cuInit(0) ?: last; }
int cudaGetLastError(void) { int error = cudaPeekAtLastError(); last = 0; return error; }
int cudaFree(void *address) { return 0; }
void cudaFakeFault(void) { fakeFault(); }

int cudaMalloc(void **address, size_t size) {
    cuInit(0);
    if (size > 140ull << 30) return last = 2;
    *address = (void *)(1ull << 40);
    return 0;
}
