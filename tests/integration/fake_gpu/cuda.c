/* A stand-in for libcuda. FAKE_CUDA_DEVICES counts its H200s; FAKE_TROUBLE makes it misbehave. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int started, active, depth, fault, capture;

/* Built with -finstrument-functions, this dies at any call that CUPTI forbids in a callback. */
__thread int fakeInCallback;
__attribute__((no_instrument_function, visibility("hidden")))
void __cyg_profile_func_enter(void *function, void *caller) {
    Dl_info info;
    if (!fakeInCallback || !dladdr(function, &info) || !info.dli_sname) return;
    if (strncmp(info.dli_sname, "cu", 2) || strstr(info.dli_sname, "Synchronize")) return;
    fprintf(stderr, "%s was called inside a CUPTI callback\n", info.dli_sname);
    raise(SIGKILL);
}

/* The physical number of each visible device. CUDA_VISIBLE_DEVICES holds numbers or UUIDs. */
static int physical[8];

static int devices(void) {
    const char *installed = getenv("FAKE_CUDA_DEVICES"), *mask = getenv("CUDA_VISIBLE_DEVICES");
    int count = 0, most = installed ? atoi(installed) : 0;
    for (const char *at = mask ?: "0,1,2,3,4,5,6,7"; *at; at += strcspn(at, ","), at += !!*at) {
        int number = at[strncmp(at, "GPU-a", 5) ? 0 : 5] - '0';
        if (number < 0 || number >= most) break;
        physical[count++] = number;
    }
    return count;
}

/* Each process keeps what it holds in a locked file under FAKE_CARDS, for all the others to see. */
#define SIZE (140ull << 30)
#define CONTEXT (512ull << 20)
static size_t held[8];

static int open_card_file(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("FAKE_CARDS"), name);
    return open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

static void hold(size_t bytes) {
    static int file = -1;
    char name[32];
    snprintf(name, sizeof name, "%d", getpid());
    if (file < 0) lockf(file = open_card_file(name), F_LOCK, 0);
    held[physical[0]] = bytes;
    pwrite(file, held, sizeof held, 0);
}

size_t fakeOwn(int card) { return held[card]; }

size_t fakeFree(int card) {
    size_t used = held[card], theirs[8];
    DIR *directory = opendir(getenv("FAKE_CARDS"));
    for (struct dirent *entry; (entry = readdir(directory));) {
        if (!atoi(entry->d_name) || atoi(entry->d_name) == getpid()) continue;
        int file = open_card_file(entry->d_name);
        if (lockf(file, F_TEST, 0) && read(file, theirs, sizeof theirs) > 0) used += theirs[card];
        close(file);
    }
    closedir(directory);
    return SIZE - used;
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
int cuDeviceGetUuid_v2(char *uuid, int device) {
    memset(uuid, 0xa0 + physical[device], 16);
    return 0;
}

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
    *free = *total - SIZE + fakeFree(physical[0]) - (held[physical[0]] ? 0 : CONTEXT);
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) { *context = &active; active++; return 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { active--; return 0; }
int cuCtxPushCurrent_v2(void *context) { depth++; return context == &active ? 0 : 201; }
int cuCtxPopCurrent_v2(void **context) { depth--; return 0; }

void (*fakeOnSynchronize)(void);

int cuCtxSynchronize(void) {
    if (fakeOnSynchronize) fakeOnSynchronize();
    if (capture) return capture = 900;
    return depth || fakeInCallback ? fault : 201; /* A launching thread has a context. */
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) {
    *is_active = device == 0 && active;
    return 0;
}

/* Memory from cuMemCreate and cuMemMap. It outlasts a reset, until it is unmapped and released. */
static struct { size_t start, size; int references, is_mapped; } mappings[8];
static size_t mapped_bytes;

static int free_if_unused(int n) {
    if (mappings[n].references || mappings[n].is_mapped) return 0;
    mapped_bytes -= mappings[n].size;
    hold(held[physical[0]] - mappings[n].size);
    return mappings[n].size = 0;
}

int cuMemRetainAllocationHandle(size_t *handle, size_t address) {
    for (int n = 1; n < 8; n++)
        if (mappings[n].is_mapped && address - mappings[n].start < mappings[n].size)
            return mappings[*handle = n].references++, 0;
    return 1;
}

int cuMemRelease(size_t n) {
    return mappings[n].references ? mappings[n].references--, free_if_unused(n) : 1;
}

int cuMemUnmap(size_t start, size_t size) {
    for (int n = 1; n < 8; n++)
        if (mappings[n].is_mapped && mappings[n].start == start && mappings[n].size == size)
            return mappings[n].is_mapped = 0, free_if_unused(n);
    return 1;
}

int cuDevicePrimaryCtxReset_v2(int device) { hold(mapped_bytes); active = 0; return 0; }

/* On the first device. After a fault nothing can be freed. */
int fakeAllocate(long long bytes) {
    if (fault) return fault;
    if (!held[physical[0]]) active++, hold(CONTEXT);
    int lock = open_card_file("lock");
    lockf(lock, F_LOCK, 0);
    int fits = bytes <= (long long)fakeFree(physical[0]);
    if (fits) hold(held[physical[0]] + bytes);
    close(lock);
    return fits ? 0 : 2;
}

/* As `fakeAllocate`, by the virtual memory calls, for up to 7 multiples of 2 MiB. */
int fakeMap(long long bytes) {
    static int n;
    const size_t granule = 2 << 20;
    int error = fakeAllocate(bytes);
    if (error) return error;
    char *start = mmap(0, bytes + granule, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mappings[++n].start = ((size_t)start + granule - 1) / granule * granule;
    mappings[n].size = bytes, mappings[n].references = mappings[n].is_mapped = 1;
    mapped_bytes += bytes;
    return 0;
}

/* A synchronise fails during a capture, and spoils it. Ending a capture tells if one has. */
void fakeBeginCapture(void) { cuInit(0); active++; capture = 1; }
int fakeEndCapture(void) { int spoilt = capture == 900; capture = 0; return spoilt; }

int fakeStarted(void) { return started; }
int fakeContexts(void) { return active; }

/* The launch succeeds. Only a synchronise shows the fault, and does so from then on. */
void fakeFault(void) { cuInit(0); active++; fault = 700; }
void fakeMisalign(void) { fakeFault(); fault = 716; }

int cuStreamIsCapturing(void *stream, int *status) { *status = capture; return 0; }

/* The arguments of the last host function that was queued. */
void *fakeHostCall[3];
int cuLaunchHostFunc(void *stream, void *function, void *argument) {
    fakeHostCall[0] = stream, fakeHostCall[1] = function, fakeHostCall[2] = argument;
    return 0;
}

/* Every kernel has 512 bytes of static shared memory. */
int cuFuncGetAttribute(int *value, int attribute, void *function) { *value = 512; return 0; }
