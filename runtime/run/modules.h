/* The kernels that a program has asked the driver for, by the handles that it launches them with.
 */
#pragma once

#include "images.h"

typedef struct pj_named_kernel {
    pj_image *image;
    _Atomic bool is_withdrawn;
    _Atomic int cache_preference;      /* plus one */
    struct pj_met_kernel *_Atomic met; /* on each GPU that it has been launched on */
    void (*on_withdrawal)(struct pj_named_kernel *kernel); /* called under the lock */
    char symbol[];
} pj_named_kernel;

/* It takes no lock. Null if the handle is not known. */
pj_named_kernel *pj_kernel_named_by(const void *handle);

/* In the current context: one of its module's variables, or given null its CUfunction. */
bool pj_find_in_module(const pj_named_kernel *kernel, const char *variable, void **address);
