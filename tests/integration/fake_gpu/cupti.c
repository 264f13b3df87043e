/* A stand-in for libcupti, with the launches that it would see. */
#include <pthread.h>
#include <string.h>

struct data { int site; const char *function; const void *params; void *result; const char *symbol; };
typedef void (*callback)(void *, int, unsigned, struct data *);

extern void (*fakeOnSynchronize)(void);
void (*fakeKernel)(void); /* What a launch does. */
static callback subscriber;
static char enabled[1024];

/* What the driver does with the next launch: 0, the error that refuses it, or 700 for a fault. */
int fakeLaunchResult;
extern void fakeFault(void), fakeBeginCapture(void);
extern int fakeEndCapture(void);
extern __thread int fakeInCallback;

static void tell(unsigned call, const void *params, const char *symbol) {
    int asked = symbol ? fakeLaunchResult : 0, result = asked == 700 ? 0 : asked;
    for (int site = 0; site < 2; site++) {
        if (site && symbol && fakeKernel) fakeKernel();
        fakeInCallback++;
        if (subscriber && enabled[call]) subscriber(0, 1, call, &(struct data){site, "", params, &result, symbol});
        fakeInCallback--;
        if (asked == 700 && !site) fakeFault();
    }
}

/* cuStreamBeginCapture_v2 and cuStreamEndCapture. The second returns whether the capture is spoilt. */
void fakeStreamBeginCapture(void *stream) { fakeBeginCapture(); tell(539, &stream, 0); }
int fakeStreamEndCapture(void *stream) { tell(497, &stream, 0); return fakeEndCapture(); }

static void synchronized(void) { tell(17, 0, 0); }

int cuptiSubscribe(void **handle, callback chosen, void *user) {
    if (subscriber) return 39;
    subscriber = chosen, fakeOnSynchronize = synchronized;
    return 0;
}

int cuptiEnableCallback(unsigned on, void *handle, int domain, unsigned call) {
    enabled[call] = on && domain == 1;
    return 0;
}

int cuptiUnsubscribe(void *handle) { subscriber = 0; memset(enabled, 0, sizeof enabled); return 0; }

unsigned fakeSharedBytes; /* The dynamic shared memory of each launch. */
static struct { unsigned call; const char *symbol; unsigned *sizes; } asked;

static void *launch(void *unused) {
    struct sizes { unsigned sizes[6], shared; void *stream; } config = {.shared = fakeSharedBytes};
    memcpy(config.sizes, asked.sizes, sizeof config.sizes);
    struct { void *first; struct sizes rest; } params = {&config};
    if (asked.call < 652) params.rest = config;
    tell(asked.call, &params, asked.symbol);
    return 0;
}

void fakeLaunch(unsigned call, const char *symbol, unsigned *sizes, int on_a_thread) {
    pthread_t thread;
    asked.call = call, asked.symbol = symbol, asked.sizes = sizes;
    if (!on_a_thread) launch(0);
    else pthread_create(&thread, 0, launch, 0), pthread_join(thread, 0);
}
