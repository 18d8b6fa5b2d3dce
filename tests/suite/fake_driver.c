/* A libcuda.so.1 whose GPU does nothing. It fails one call on request, and reports what was left allocated.
 *
 * FAKE_FAIL: the number of the call that fails. FAKE_CODE: its code. FAKE_VERSION, FAKE_MAJOR, FAKE_FREE: what it has.
 * FAKE_LOG: the file in which to say "calls held pinned". */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned long long Word;
static long calls, held, pinned, handles;

static Word setting(const char *name, Word otherwise) {
    const char *text = getenv(name);
    return text ? strtoull(text, 0, 10) : otherwise;
}

static int call(void) { return (Word)calls++ == setting("FAKE_FAIL", -1) ? (int)setting("FAKE_CODE", 719) : 0; }

__attribute__((destructor)) static void report(void) {
    FILE *log = getenv("FAKE_LOG") ? fopen(getenv("FAKE_LOG"), "w") : 0;
    if (log) fprintf(log, "%ld %ld %ld", calls, held, pinned), fclose(log);
}

#define DOES(name, parameters, effect) int name parameters { int code = call(); if (!code) { effect; } return code; }
#define PASSES(name) DOES(name, (void), )
#define MAKES(name) DOES(name, (Word *handle), *handle = ++handles)

/* Giving back is not counted: nothing can be done about its failure. */
int cuMemFree_v2(void) { return held--, 0; }
int cuMemHostUnregister(void) { return pinned--, 0; }
int cuModuleUnload(void) { return 0; }
int cuDevicePrimaryCtxRelease_v2(void) { return 0; }
int cuStreamSynchronize(void) { return 0; }
int cuCtxSetCurrent(void) { return 0; }
int cuDriverGetVersion(int *version) { return *version = setting("FAKE_VERSION", 13000), 0; }
int cuGetErrorString(int code, const char **text) { return *text = code == 2 ? "out of memory" : "injected", 0; }

static int attribute(int which) {
    switch (which) {
    case 75: return setting("FAKE_MAJOR", 9);
    case 76: return 0;
    case 16: return 132;
    case 13: return 1980000;
    case 87: return 2;
    case 97: return 232448;
    default: return 2147483647;
    }
}

DOES(cuDeviceGet, (int *device), *device = 0)
DOES(cuDeviceGetCount, (int *count), *count = 1)
DOES(cuDeviceGetName, (char *name), strcpy(name, "a fake GPU"))
DOES(cuDeviceGetAttribute, (int *value, int which), *value = attribute(which))
DOES(cuDeviceTotalMem_v2, (Word *bytes), *bytes = 8ull << 30)
DOES(cuMemGetInfo_v2, (Word *free, Word *all), *free = setting("FAKE_FREE", *all = 8ull << 30))
DOES(cuMemHostRegister_v2, (void), pinned++)
DOES(cuMemHostGetDevicePointer_v2, (Word *mapped, Word start), *mapped = start)
DOES(cuEventElapsedTime, (float *milliseconds), *milliseconds = 0)
MAKES(cuDevicePrimaryCtxRetain) MAKES(cuModuleLoadDataEx) MAKES(cuModuleGetFunction)
MAKES(cuStreamCreate) MAKES(cuEventCreate)
PASSES(cuInit) PASSES(cuFuncSetAttribute) PASSES(cuLaunchKernel) PASSES(cuStreamWaitEvent)
PASSES(cuEventRecord) PASSES(cuEventQuery)
PASSES(cuMemcpyHtoDAsync_v2) PASSES(cuMemcpyDtoHAsync_v2) PASSES(cuMemcpy2DAsync_v2)

int cuMemAlloc_v2(Word *address, Word bytes) {
    int code = bytes > setting("FAKE_FREE", -1) ? 2 : call();
    if (!code) held++, *address = 1ull << 40;
    return code;
}
