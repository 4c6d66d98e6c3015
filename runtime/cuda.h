/* Loads and launches cubins. The driver is opened on first use, so building needs no CUDA. */
#pragma once

#include <stddef.h>

#include "error.h"
#include "shape.h"

/* The legacy default stream. Callers spell it so, never as 0, so that streams can be compared. */
#define PJ_LEGACY_STREAM ((void *)1)

typedef struct {
    void *function, *context;
    int device;
    size_t parameter_bytes;
    int64_t shared_bytes;  /* static shared memory too large to be anything but dynamic */
    int64_t shared_opt_in; /* the most dynamic shared memory it may be launched with so far */
} pj_cuda_kernel;

/* Initializes the driver. Fails, with the reason, where there is no usable GPU. */
bool pj_cuda_open(pj_error *error);

/* Another function of the driver, once it is open, and the check of such a function's result. */
void *pj_cuda_function(const char *name, pj_error *error);
bool pj_cuda_check(int result, const char *action, pj_error *error);

bool pj_cuda_device_count(int *count, pj_error *error);

/* The device of this thread's current context, or 0 if it has none. */
bool pj_cuda_current_device(int *device, pj_error *error);

/* The device whose memory holds `address`. */
bool pj_cuda_device_of(uintptr_t address, int *device, pj_error *error);

/* For example 90 for Hopper. */
bool pj_cuda_architecture(int device, int *architecture, pj_error *error);

/* The device's primary context, which is retained for the life of the process. */
bool pj_cuda_context(int device, void **context, pj_error *error);

/* Fills in `kernel`, whose device and sizes are set. The module is never unloaded, since a CUDA
   graph may still refer to it. */
bool pj_cuda_load(pj_cuda_kernel *kernel, const void *cubin, const char *name, pj_error *error);

/* Launches on `stream`, after the work queued on the streams `others` and before their next. */
bool pj_cuda_launch(pj_cuda_kernel *kernel, void *parameters, const pj_shape *shape, void *stream,
                    void *const *others, int other_count, pj_error *error);

bool pj_cuda_is_capturing(const pj_cuda_kernel *kernel, void *stream);
