/* A stand-in for libamdhip64. FAKE_HIP_DEVICES counts its MI300Xs; FAKE_HIP_MAJOR is 6 or 7. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef MAJOR
#define MAJOR 7
#endif

static __thread int last, current;
static int fault, capture, unreported[8];

static int setting(const char *name) { return getenv(name) ? atoi(getenv(name)) : 0; }
static int devices(void) { return setting("FAKE_HIP_DEVICES"); }
static int major(void) { return setting("FAKE_HIP_MAJOR") ?: MAJOR; }

/* Before HIP 7, a call that succeeds erases the last error. */
static int finish(int code) {
    if (!devices()) return 100;
    if (code || major() < 7) last = code;
    return code;
}

const char *hipGetErrorName(int code) {
    return code == 2 ? "hipErrorOutOfMemory" : code == 700 ? "hipErrorIllegalAddress" : "other";
}

int hipPeekAtLastError(void) { return devices() ? fault ?: last : 100; }
int hipGetLastError(void) { int error = hipPeekAtLastError(); last = 0; return error; }
int hipDeviceSynchronize(void) { return finish(capture ? 900 : (fault = fault ?: unreported[current])); }
int hipGetDeviceCount(int *count) { *count = devices(); return finish(0); }
int hipGetDevice(int *device) { *device = current; return finish(0); }
int hipSetDevice(int device) { current = device; return finish(0); }
int hipDriverGetVersion(int *version) { *version = major() * 10000000 + 342134; return finish(0); }
int hipRuntimeGetVersion(int *version) { return hipDriverGetVersion(version); }
int hipFree(void *address) { return finish(0); }
void hipFakeBeginCapture(void) { capture = 1; }
void hipFakeEndCapture(void) { capture = 0; }
void hipFakeFault(void) { fault = 700; }
/* A kernel that is still running on that device, and will fault. Only waiting for it shows that. */
void hipFakeLaunchFault(int device) { unreported[device] = 700; }

int hipMalloc(void **address, size_t size) {
    *address = (void *)(1ull << 40);
    return finish(size > 192ull << 30 ? 2 : 0);
}

int hipDeviceGetPCIBusId(char *text, int size, int device) {
    snprintf(text, size, "0000:%02x:00.0", device + 1);
    return finish(0);
}

int hipMemGetInfo(size_t *free, size_t *total) {
    *total = 192ull << 30;
    *free = *total - (256 << 20);
    return finish(0);
}

int hipGetDevicePropertiesR0600(char *properties, int device) {
    memset(properties, 0, 1472);
    strcpy(properties, "AMD Instinct MI300X");
    memcpy(properties + 256, "0123456789abcde0", 16);
    properties[271] += device;
    *(size_t *)(properties + 288) = 192ull << 30;
    *(int *)(properties + 308) = 64;
    memcpy(properties + 320, (int[]){1024, 1024, 1024, 1024, 2147483647, 65536, 65536}, 28);
    *(int *)(properties + 388) = 304;
    strcpy(properties + 1160, "gfx942:sramecc+:xnack-");
    return finish(0);
}

/* The arguments of the last host function that was queued. */
void *hipFakeHostCall[3];
int hipLaunchHostFunc(void *stream, void *function, void *argument) {
    hipFakeHostCall[0] = stream, hipFakeHostCall[1] = function, hipFakeHostCall[2] = argument;
    return 0;
}
