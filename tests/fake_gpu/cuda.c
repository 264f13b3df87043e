/* A stand-in for libcuda. FAKE_CUDA_DEVICES counts its H200s; FAKE_TROUBLE makes it misbehave. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int started, active, depth, fault;

static int devices(void) {
    const char *count = getenv("FAKE_CUDA_DEVICES");
    return count ? atoi(count) : 0;
}

static int trouble(const char *kind) {
    const char *chosen = getenv("FAKE_TROUBLE");
    return chosen && !strcmp(chosen, kind);
}

/* Dies as in a crash, but leaves no core file. */
static void die(void) { raise(SIGKILL); }

int cuInit(unsigned flags) {
    if (trouble("noisy") || trouble("crash")) {
        printf("[driver] starting");
        fflush(stdout);
        fprintf(stderr, "loading firmware\n");
    }
    if (trouble("crash")) die();
    if (trouble("crash at exit")) atexit(die);
    if (trouble("mismatch")) return 803;
    if (!devices()) return 100;
    started = 1;
    return 0;
}

int cuGetErrorName(int code, const char **name) {
    *name = code == 700   ? "CUDA_ERROR_ILLEGAL_ADDRESS"
            : code == 803 ? "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"
                          : NULL;
    return !*name;
}

int cuDriverGetVersion(int *version) { *version = 12040; return 0; }
int cuDeviceGetCount(int *count) { *count = devices(); return started ? 0 : 3; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "NVIDIA H200"); return 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) { memset(uuid, 0xa0 + device, 16); return 0; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    static const int values[77] = {
        [1] = 1024, 1024, 1024, 64, 2147483647, 65535, 65535, [10] = 32, [16] = 132, [75] = 9, 0};
    *value = values[attribute];
    return 0;
}

int cuDeviceTotalMem_v2(size_t *total, int device) {
    if (trouble("no memory figures")) return 999;
    *total = 140ull << 30;
    return 0;
}

int cuMemGetInfo_v2(size_t *free, size_t *total) {
    if (!depth) return 201;
    if (trouble("no memory figures")) return 999;
    *total = (trouble("MIG slice") ? 16ull : 140ull) << 30;
    *free = *total - (512 << 20);
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) { *context = &active; active++; return 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { active--; return 0; }
int cuCtxPushCurrent_v2(void *context) { depth++; return context == &active ? 0 : 201; }
int cuCtxPopCurrent_v2(void **context) { depth--; return 0; }
int cuCtxSynchronize(void) { return depth ? fault : 201; }

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) {
    *is_active = device == 0 && active;
    return 0;
}

int fakeStarted(void) { return started; }
int fakeContexts(void) { return active; }

/* The launch succeeds. Only a synchronise shows the fault, and does so from then on. */
void fakeFault(void) { cuInit(0); active++; fault = 700; }
