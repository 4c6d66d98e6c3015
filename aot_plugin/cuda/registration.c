/* Merged into each annotated CUDA object, where it stands between that object alone and CUDA's
   registration functions. So it learns the host address of each kernel and variable by a name that
   need only be unique within the file.

   It also makes the object that a link adds for kernels that call other files. That one hears of
   addresses through each object's FORWARD. */

#include <stddef.h>
#include <stdint.h>

/* These two are proteus_function_v1 and proteus_unit_v1, whose layouts never change. */
typedef struct {
    const void *generic;
    const void **imports;
    uint64_t import_count;
    void *site;
} function;

typedef struct {
    const void *bundle;
    uint64_t bundle_size;
    function *functions;
    uint64_t function_count;
    const char *python;
} unit;

typedef struct {
    unit unit;
    int missing; /* how many of its slots are still empty */
} kernel;

/* A place in a kernel's tables, and the name under which its address will be registered. */
typedef struct {
    const char *name;
    int owner; /* which object registers it; 0 is this one */
    const void **address;
    kernel *kernel;
    /* clang's new driver registers relocatable code at link time, from records like this one. */
    const void *const *entry;
} slot;

#define HIDDEN __attribute__((visibility("hidden")))

HIDDEN void proteus_register_kernels_v1(const unit *);
static void notice(int owner, const char *name, const void *address);

#include "tables.h"

static void fill(slot *s, const void *address) {
    *s->address = address;
    /* An object with no kernels must link without the runtime. */
    if (NEEDS_RUNTIME && --s->kernel->missing == 0) proteus_register_kernels_v1(&s->kernel->unit);
}

static int compare(const slot *s, int owner, const char *name) {
    return s->owner != owner ? s->owner - owner : __builtin_strcmp(s->name, name);
}

/* The slots are sorted, since a file may have thousands of kernels with long names. */
static void notice(int owner, const char *name, const void *address) {
    size_t low = 0, high = sizeof slots / sizeof *slots - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (compare(&slots[middle], owner, name) < 0) low = middle + 1;
        else high = middle;
    }
    for (slot *s = &slots[low]; s->name && compare(s, owner, name) == 0; s++)
        if (!*s->address) fill(s, address);
#ifdef FORWARD
    if (FORWARD) FORWARD(name, address);
#endif
}

/* Since clang 20 a record starts with a reserved zero, and has the address in its third word. */
__attribute__((constructor(101))) static void read_entries(void) {
    for (slot *s = slots; s->name; s++)
        if (s->entry) fill(s, s->entry[0] ? s->entry[0] : s->entry[2]);
}

/* It spells the names of the linker's --wrap. HIP's two functions have the signatures of CUDA's. */
#ifdef INTERPOSE

typedef int register_function(void **, const char *, char *, const char *, int, void *, void *,
                              void *, void *, int *);
typedef void register_variable(void **, char *, char *, const char *, int, size_t, int, int);
register_function INTERPOSE(real, RegisterFunction), INTERPOSE(wrap, RegisterFunction);
register_variable INTERPOSE(real, RegisterVar), INTERPOSE(wrap, RegisterVar);

int INTERPOSE(wrap, RegisterFunction)(void **module, const char *host, char *device,
                                      const char *name, int limit, void *thread, void *block,
                                      void *block_size, void *grid_size, int *warp_size) {
    notice(0, name, host);
    return INTERPOSE(real, RegisterFunction)(module, host, device, name, limit, thread, block,
                                             block_size, grid_size, warp_size);
}

void INTERPOSE(wrap, RegisterVar)(void **module, char *host, char *device, const char *name,
                                  int is_extern, size_t size, int is_constant, int is_global) {
    notice(0, name, host);
    INTERPOSE(real, RegisterVar)(module, host, device, name, is_extern, size, is_constant,
                                 is_global);
}

#endif
