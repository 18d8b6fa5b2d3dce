/* A libcuda.so.1 whose GPUs do nothing. It fails one call on request, and reports what was left allocated. It aborts if
 * a call uses what is not the current context's, or if a launch is beyond its card's limits.
 *
 * FAKE_CARDS: its GPUs, as words of the names below with commas between. FAKE_VERSION, FAKE_MEMORY, FAKE_FREE: what it has.
 * FAKE_FAIL: the number of the call that fails. FAKE_FAIL_IN: or the function. FAKE_CODE: its code.
 * FAKE_LOG: the file in which to say "calls held pinned".
 * FAKE_CALLS: the file that gets the name of each call.
 * FAKE_LAUNCHES: the file that gets a line for each launch: the kernel, the shared bytes of a block, and
 * its arguments, with ROWSxCOLS for a matrix. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned long long Word;
static long calls, held, pinned, handles;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* As NVIDIA publishes them. */
static const struct Card {
    const char *name;
    int major, minor, multiprocessors, megahertz, f64_ratio, shared_kib, memory_gib, integrated;
} CARDS[] = {
    {"NVIDIA GB10", 12, 1, 48, 2418, 64, 100, 119, 1},
    {"NVIDIA GeForce RTX 5090", 12, 0, 170, 2407, 64, 100, 32, 0},
    {"NVIDIA B200", 10, 0, 148, 1965, 2, 228, 180, 0},
    {"NVIDIA H100 80GB HBM3", 9, 0, 132, 1980, 2, 228, 80, 0},
    {"NVIDIA H20", 9, 0, 78, 1980, 64, 228, 96, 0},
    {"NVIDIA GeForce RTX 4090", 8, 9, 128, 2520, 64, 100, 24, 0},
    {"NVIDIA L4", 8, 9, 58, 2040, 64, 100, 24, 0},
    {"NVIDIA GeForce RTX 3090", 8, 6, 82, 1695, 64, 100, 24, 0},
    {"NVIDIA GeForce RTX 3060", 8, 6, 28, 1777, 64, 100, 12, 0},
    {"Orin", 8, 7, 16, 1300, 64, 164, 64, 1},
    {"NVIDIA A100-SXM4-40GB", 8, 0, 108, 1410, 2, 164, 40, 0},
    {"Tesla T4", 7, 5, 40, 1590, 32, 64, 16, 0},
    {"NVIDIA GeForce GTX 1080", 6, 1, 20, 1733, 32, 96, 8, 0},
};

/* A context is its card's number plus 1. Handles and device addresses have their context in the bits from here on, which
 * no host address has. */
enum { CONTEXT_SHIFT = 56 };
static __thread Word current;

/* Null past the last. */
static const struct Card *card(int number) {
    char words[256], *rest = words, *word = 0;
    snprintf(words, sizeof words, "%s", getenv("FAKE_CARDS") ? getenv("FAKE_CARDS") : "H100");
    for (int skipped = 0; skipped <= number; skipped++) word = strsep(&rest, ",");
    for (size_t i = 0; word && i < sizeof CARDS / sizeof *CARDS; i++)
        if (strstr(CARDS[i].name, word)) return &CARDS[i];
    return 0;
}

static Word setting(const char *name, Word otherwise) {
    const char *text = getenv(name);
    return text ? strtoull(text, 0, 10) : otherwise;
}

static Word memory(int device) { return setting("FAKE_MEMORY", (Word)card(device)->memory_gib << 30); }

static void note(const char *function) {
    FILE *log = getenv("FAKE_CALLS") ? fopen(getenv("FAKE_CALLS"), "a") : 0;
    if (log) fprintf(log, "%s ", function), fclose(log);
}

static int call(const char *function) {
    note(function);
    int is_named = getenv("FAKE_FAIL_IN") && !strcmp(getenv("FAKE_FAIL_IN"), function);
    return (Word)calls++ == setting("FAKE_FAIL", -1) || is_named ? (int)setting("FAKE_CODE", 719) : 0;
}

__attribute__((destructor)) static void report(void) {
    FILE *log = getenv("FAKE_LOG") ? fopen(getenv("FAKE_LOG"), "w") : 0;
    if (log) fprintf(log, "%ld %ld %ld", calls, held, pinned), fclose(log);
}

static void require(int holds, const char *rule) {
    if (!holds) fprintf(stderr, "the fake driver's rule is broken: %s\n", rule), abort();
}

static int current_device(void) { return require(current, "a context is current"), current - 1; }
static Word new_handle(void) { return (Word)(current_device() + 1) << CONTEXT_SHIFT | ++handles; }
static void own(Word handle) { require(handle >> CONTEXT_SHIFT == current, "a handle is the current context's"); }

/* Device memory, or pinned memory. Portable memory has no context. */
static struct Block { Word start, bytes, context; } blocks[256];
enum { BLOCKS = sizeof blocks / sizeof *blocks };

static struct Block *block_at(Word address) {
    for (int i = 0; i < BLOCKS; i++)
        if (address - blocks[i].start < blocks[i].bytes) return &blocks[i];
    return 0;
}

static void add_block(Word start, Word bytes, Word context) {
    int i = 0;
    while (i < BLOCKS && blocks[i].bytes) i++;
    require(i < BLOCKS, "few blocks are held at once");
    blocks[i] = (struct Block){start, bytes, context};
}

static struct Block *reach(Word start, Word bytes) {
    struct Block *block = block_at(start);
    require(block && start + bytes <= block->start + block->bytes, "memory lies in one allocation");
    require(!block->context || block->context == current, "memory is portable or the current context's");
    return block;
}

/* A copy's side may also be pageable. */
static void copies(Word start, Word bytes) {
    if (start >> CONTEXT_SHIFT || block_at(start)) reach(start, bytes);
}

/* A download gives zeros. A test's huge matrices are left untouched, so that they take no memory. */
static void download(Word to, Word bytes) {
    if (block_at(to) && block_at(to)->bytes >> 30 == 0) memset((void *)to, 0, bytes);
}

static void pin(void *start, Word bytes, unsigned flags) {
    enum { PORTABLE = 1 };
    current_device(), pinned++, add_block((Word)start, bytes, flags & PORTABLE ? 0 : current);
}

static Word free_bytes(void) {
    Word left = setting("FAKE_FREE", memory(current_device()));
    for (int i = 0; i < BLOCKS; i++) left -= blocks[i].start >> CONTEXT_SHIFT == current ? blocks[i].bytes : 0;
    return left;
}

#define LOCKED(name, parameters, body) \
    int name parameters { int code = 0; pthread_mutex_lock(&lock); body; pthread_mutex_unlock(&lock); return code; }
#define DOES(name, parameters, effect) LOCKED(name, parameters, if (!(code = call(#name))) { effect; })

/* Giving back is not counted: nothing can be done about its failure. */
#define GIVES_BACK(name, effect) LOCKED(name, (Word start), note(#name); reach(start, 1)->bytes = 0; effect)
GIVES_BACK(cuMemFree_v2, held--)
GIVES_BACK(cuMemFreeHost, free((void *)start); pinned--)
GIVES_BACK(cuMemHostUnregister, pinned--)
int cuModuleUnload(void) { return 0; }
int cuDevicePrimaryCtxRelease_v2(void) { return 0; }
int cuStreamSynchronize(Word stream) { return note(__func__), own(stream), 0; }
int cuCtxSetCurrent(Word context) { return current = context, 0; }
int cuDriverGetVersion(int *version) { return *version = setting("FAKE_VERSION", 13000), 0; }
int cuGetErrorString(int code, const char **text) { return *text = code == 2 ? "out of memory" : "injected", 0; }

static int shared_bytes_per_block(const struct Card *card) { return (card->shared_kib - (card->major >= 8)) << 10; }

static int attribute(const struct Card *card, int which) {
    switch (which) {
    case 13: return card->megahertz * 1000;
    case 16: return card->multiprocessors;
    case 18: return card->integrated;
    case 75: return card->major;
    case 76: return card->minor;
    case 81: return card->shared_kib << 10;
    case 87: return card->f64_ratio;
    case 97: return shared_bytes_per_block(card);
    default: return 2147483647;
    }
}

/* A module, and its one function. The signature is the text of that entry's name and parameters. */
struct Function { char *signature; Word handle; unsigned shared_bytes; };

static struct Function *load(const char *ptx) {
    const struct Card *chip = card(current_device());
    char *suffix;
    int target = strtol(strstr(ptx, ".target sm_") + strlen(".target sm_"), &suffix, 10), own = 10 * chip->major + chip->minor;
    require(*suffix == 'a' ? own == target : own >= target, "the chip can run the PTX");
    const char *start = strstr(ptx, ".entry ") + strlen(".entry ");
    struct Function *function = malloc(sizeof *function);
    *function = (struct Function){strndup(start, strcspn(start, ")")), new_handle(), 48 << 10};
    return function;
}

static void allow_shared(struct Function *function, int bytes) {
    own(function->handle);
    require(bytes <= shared_bytes_per_block(card(current_device())), "the card has the kernel's shared memory");
    function->shared_bytes = bytes;
}

static void launch(const struct Function *function, unsigned shared_bytes, Word **arguments) {
    const char *signature = function->signature;
    own(function->handle);
    require(shared_bytes <= function->shared_bytes, "a launch has only the shared memory that its kernel asked for");
    FILE *log = fopen(getenv("FAKE_LAUNCHES") ? getenv("FAKE_LAUNCHES") : "/dev/null", "a");
    fprintf(log, "%.*s %u", (int)strcspn(signature, "("), signature, shared_bytes);
    for (const char *at = signature; (at = strstr(at + 1, ".param ")); arguments++) {
        const Word *words = *arguments, is_matrix = !strncmp(at, ".param .align", 13);
        if (is_matrix && words[1] && words[2]) reach(words[0], 1);
        if (is_matrix) fprintf(log, " %llux%llu", words[1], words[2]);
        else fprintf(log, " %llu", words[0]);
    }
    fprintf(log, "\n"), fclose(log);
}

/* CUDA_MEMCPY2D. */
struct Copy2d {
    struct Side { Word x, y, type, host, device, array, pitch; } from, to;
    Word row_bytes, rows;
};

static void copies_rows(const struct Copy2d *copy, struct Side side) {
    require(side.pitch >= copy->row_bytes && side.pitch >> 31 == 0, "a pitch is within the limits");
    copies(side.device, (copy->rows - 1) * side.pitch + copy->row_bytes);
}

DOES(cuInit, (void), )
DOES(cuDeviceGet, (int *device, int number), *device = number)
DOES(cuDeviceGetCount, (int *count), for (*count = 0; card(*count);) ++*count)
DOES(cuDeviceGetName, (char *name, int length, int device), snprintf(name, length, "%s", card(device)->name))
DOES(cuDeviceGetAttribute, (int *value, int which, int device), *value = attribute(card(device), which))
DOES(cuDeviceTotalMem_v2, (Word *bytes, int device), *bytes = memory(device))
DOES(cuDevicePrimaryCtxRetain, (Word *context, int device), *context = device + 1)
DOES(cuMemGetInfo_v2, (Word *free, Word *all), *free = free_bytes(); *all = memory(current_device()))
DOES(cuModuleLoadDataEx, (struct Function **module, const char *ptx), *module = load(ptx))
DOES(cuModuleGetFunction, (struct Function **function, struct Function *module), own((*function = module)->handle))
DOES(cuFuncGetModule, (struct Function **module, struct Function *function), own((*module = function)->handle))
/* As in a kernel that never reads its constant memory, the symbol is not found. */
DOES(cuModuleGetGlobal_v2, (Word *address, Word *bytes, struct Function *module), own(module->handle); code = 500)
DOES(cuFuncSetAttribute, (struct Function *function, int which, int bytes), allow_shared(function, bytes))
DOES(cuLaunchKernel, (struct Function *function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height,
    unsigned depth, unsigned shared_bytes, Word stream, Word **arguments),
    own(stream);
    require(x && y && z && x >> 31 == 0 && (y | z) >> 16 == 0, "a grid is within the limits");
    require(width * height * depth <= 1024, "a block has at most 1024 threads");
    launch(function, shared_bytes, arguments))
DOES(cuMemHostAlloc, (void **start, Word bytes, unsigned flags), pin(*start = malloc(bytes), bytes, flags))
DOES(cuMemHostRegister_v2, (void *start, Word bytes, unsigned flags), pin(start, bytes, flags))
DOES(cuMemHostGetDevicePointer_v2, (Word *mapped, Word start), code = !block_at(*mapped = start))
DOES(cuMemGetAddressRange_v2, (Word *start, Word *bytes, Word address),
    *start = reach(address, 1)->start; *bytes = reach(address, 1)->bytes)
DOES(cuTexObjectCreate, (Word *texture), *texture = new_handle())
DOES(cuTexObjectDestroy, (Word texture), own(texture))
DOES(cuStreamCreate, (Word *stream), *stream = new_handle())
DOES(cuStreamCreateWithPriority, (Word *stream), *stream = new_handle())
DOES(cuEventCreate, (Word *event), *event = new_handle())
DOES(cuStreamWaitEvent, (Word stream, Word event), own(stream); own(event))
DOES(cuEventRecord, (Word event, Word stream), own(event); own(stream))
DOES(cuEventQuery, (Word event), own(event))
DOES(cuEventSynchronize, (Word event), own(event))
DOES(cuEventElapsedTime, (float *milliseconds, Word start, Word end), own(start); own(end); *milliseconds = 0)
DOES(cuMemcpy2DAsync_v2, (const struct Copy2d *copy, Word stream),
    own(stream); copies_rows(copy, copy->from); copies_rows(copy, copy->to))
#define COPIES(name, effect) \
    DOES(name, (Word to, Word from, Word bytes, Word stream), own(stream); copies(to, bytes); copies(from, bytes); effect)
COPIES(cuMemcpyHtoDAsync_v2, ) COPIES(cuMemcpyDtoHAsync_v2, download(to, bytes)) COPIES(cuMemcpyDtoDAsync_v2, )

static Word allocate(Word bytes) {
    static Word used;
    Word start = current << CONTEXT_SHIFT | used;
    used += (bytes + 511) / 512 * 512, held++;
    return add_block(start, bytes, current), start;
}

LOCKED(cuMemAlloc_v2, (Word *address, Word bytes),
    if (!(code = bytes > free_bytes() ? 2 : call(__func__))) *address = allocate(bytes))
