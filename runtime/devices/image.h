/* Loads a relocatable ELF object, so that running cached CPU code needs no LLVM and no linker. */
#pragma once

#include <stddef.h>

#include "../support/error.h"

typedef struct {
    char *base;
    size_t size;
    void *entry;
    void *frames; /* its unwind tables with their terminator, or null */
} pj_image;

/* Returns the address of a symbol that the object uses and does not define, or NULL. */
typedef void *(*pj_resolver)(const char *name, void *data);

/* `object` is position-independent code for this machine, aligned to 8 bytes. It comes from the
   compiler or from a cache entry whose checksum held, so only its headers are checked. */
bool pj_image_load(pj_image *image, const void *object, size_t size, const char *entry,
                   pj_resolver resolve, void *data, pj_error *error);

void pj_image_unload(pj_image *image);
