/* A CUDA runtime and driver with two GPUs, sm_90 and sm_80, that run nothing. They are written
   against the toolkit's own headers, and refuse what the real ones refuse. */
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <stdbool.h>

typedef struct fake_kernel fake_kernel;

/* A CUfunction. */
typedef struct {
    fake_kernel *kernel;
    int attributes[32], cache_preference;
    char *imports[1];
    unsigned *stale; /* where code that folds memory says that it has changed */
} fake_function;

/* Its address serves as a stub, and that of `handle` as a cudaKernel_t. */
struct fake_kernel {
    const char *text; /* a specialization's is its binary, which describes its job */
    size_t sizes[3];
    fake_kernel *handle;
    fake_function on[2];
};

void fake_define(fake_kernel *kernel);

typedef struct {
    const char *through;
    fake_function *function;
    struct cudaKernelNodeParams node;
    cudaStream_t stream;
    bool is_updatable;
} fake_launch;

/* The last launch of this thread. It also serves as a graph, executable or not, and as its one
 * node. */
fake_launch *fake_last(void);

extern cudaStream_t fake_capturing, fake_synchronized, fake_read_on;
extern bool fake_capture_is_broken, fake_refuses_specializations, fake_has_no_gpu;
extern int fake_device_memory[4], fake_output[4]; /* two allocations */
extern size_t fake_free_bytes;
extern _Atomic long fake_allocations; /* from a pool, and not yet freed */
extern _Atomic long fake_reads;       /* copies from fake_device_memory */
extern _Atomic long fake_overlaps;    /* programmatic dependent launches */
extern void (*fake_effect)(fake_function *function, void **arguments); /* of each kernel */
extern const char *fake_model;
extern bool fake_loads_own_code; /* any code that describes no job is then a generic kernel */

/* The GPU's clock moves by what this says of each kernel. While it is busy, no event has passed. */
extern long (*fake_duration)(const char *text);
extern _Atomic long fake_microseconds, fake_events;
extern bool fake_is_busy;
extern int fake_polls_left; /* it is also busy until a stream has been asked so many times */

/* A kernel on some stream waits for a later launch, so whatever waits for it aborts. */
extern bool fake_has_waiter;
extern size_t fake_stack_limit;

/* A stream is 16 times something, plus its GPU. A device variable lies here: */
char *fake_address_of(const void *shadow);

typedef cudaError_t fake_launcher(const void *, dim3, dim3, void **, size_t, cudaStream_t);
fake_launcher cudaLaunchKernel_ptsz, cudaLaunchCooperativeKernel_ptsz;
fake_launcher __cudaLaunchKernel, __cudaLaunchKernel_ptsz;
cudaError_t cudaLaunchKernelExC_ptsz(const cudaLaunchConfig_t *, const void *, void **);
cudaError_t __cudaGetKernel(cudaKernel_t *, const void *);
