/* The device code that a program has loaded. A load only takes note of where it lies, since most
   kernels never run. */
#pragma once

#include "../support/msgpack.h"
#include "../support/table.h"

/* __fatBinC_Wrapper_t, as nvcc embeds it. What it points to stays until it is unloaded. */
typedef struct {
    int magic, version;
    const void *fatbin;
    const void *const *inputs; /* of a device link, up to a null one */
} pj_wrapper;

typedef struct {
    void *library, *module; /* one is null */
    pj_wrapper wrapper;
    pj_bytes entries;    /* a copy, if it came with no wrapper */
    const void *owner;   /* an address in the file that it belongs to */
    const char *refusal; /* why none of its kernels can be specialized, if the load tells */
    enum { PJ_UNASKED, PJ_PROGRAMS_OWN, PJ_VENDORS } maker;
    pj_table kernels; /* by symbol */
    struct pj_selection *selections;
} pj_image;

/* `code` is whatever the driver has accepted. Null if memory ran out. */
pj_image *pj_image_of(const void *code, const void *caller);
pj_image *pj_image_in_file(const char *path, const void *caller);

/* Whether it is of one of NVIDIA's libraries, and to be left alone. Call it without the lock. */
bool pj_image_is_vendors(pj_image *image);

/* Gives the entries of each file of the image in turn. Relocatable code has several. */
bool pj_image_part(const pj_image *image, size_t number, pj_bytes *entries);
