/* Loads and launches a GPU's code. The driver is opened on first use, so building needs no CUDA.
   For AMD's GPUs, hip.h gives the same calls other entry points. A process uses one of the two. */
#pragma once

#include <stddef.h>

#include "driver.h"
#include "idle.h"
#include "residency.h"
#include "shape.h"

typedef struct {
    void *module, *function, *context;
    bool has_clusters;
    int device, multiprocessors;
    pj_occupancy occupancy;
    size_t parameter_bytes;
    pj_geometry geometry;
    int64_t shared_opt_in; /* the most dynamic shared memory it may be launched with so far */
} pj_cuda_kernel;

/* Initializes the driver. Fails, with the reason, where there is no usable GPU. */
bool pj_cuda_open(pj_error *error);
bool pj_cuda_is_open(void);

/* Of a driver that is open. */
bool pj_cuda_is_hip(void);

/* Another function of the driver, once it is open, and the check of such a function's result. */
void *pj_cuda_function(const char *name, pj_error *error);
bool pj_cuda_check(int result, const char *action, pj_error *error);

/* Of a driver that is open, such as 13000. One that takes no cubins may still take PTX. */
int pj_cuda_version(void);
bool pj_cuda_takes_cubins(pj_error *error);

/* As pj_cuda_check, for a load, which a driver of CUDA 12 refuses if CUDA 13 has built the code. */
bool pj_cuda_check_load(int result, const char *action, pj_error *error);

enum { PJ_MOST_DEVICES = 64 };
bool pj_cuda_device_count(int *count, pj_error *error);

/* The device of this thread's current context, or 0 if it has none. */
bool pj_cuda_current_device(int *device, pj_error *error);

/* The device whose memory holds `address`. */
bool pj_cuda_device_of(uintptr_t address, int *device, pj_error *error);

/* For example 90 for Hopper. */
bool pj_cuda_architecture(int device, int *architecture, pj_error *error);

/* For example "sm_90" or "gfx942". */
enum { PJ_TARGET_BYTES = 16 };
bool pj_cuda_target(int device, char target[PJ_TARGET_BYTES], pj_error *error);

/* For example "NVIDIA H100 80GB HBM3". A slice of a GPU has a name of its own. */
enum { PJ_MODEL_BYTES = 128 };
bool pj_cuda_model(int device, char model[PJ_MODEL_BYTES], pj_error *error);
bool pj_cuda_multiprocessors(int device, int *count, pj_error *error);

/* The device's primary context, which is retained for the life of the process. Once the device
   has been reset this fails, since code and memory are gone and their addresses are used again. */
bool pj_cuda_context(int device, void **context, pj_error *error);

/* Fills in `kernel`, whose device, sizes and geometry are set. The module is never unloaded, since
   a CUDA graph may still refer to it. If `is_idle`, as pj_cuda_await_idle has found, its stack is
   reserved too. */
bool pj_cuda_load(pj_cuda_kernel *kernel, const void *cubin, const char *name, bool is_idle,
                  pj_error *error);

/* For a load that serves a launch on `stream`: see idle.h. */
pj_progress pj_cuda_await_idle(pj_backoff *backoff, int device, void *stream);

/* As pj_blocks_that_fit. */
int pj_cuda_blocks_that_fit(pj_cuda_kernel *kernel, const pj_shape *shape, int otherwise);

/* Another thread's capture forbids some calls, unless this thread is relaxed about it. */
int pj_cuda_relax_capture(void);
void pj_cuda_restore_capture(int mode);

/* Makes the kernel's context current, and says whether that took a push. */
bool pj_cuda_enter(const pj_cuda_kernel *kernel, bool *pushed, pj_error *error);
void pj_cuda_leave(bool pushed);

/* CUlaunchAttribute, which is also cudaLaunchAttribute. */
typedef struct {
    int id;
    _Alignas(8) int value[16];
} pj_launch_attribute;

enum { PJ_LAUNCH_OVERLAPS = 6 }; /* programmatic stream serialization */

/* CUlaunchConfig */
typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    pj_launch_attribute *attributes;
    unsigned attribute_count;
} pj_driver_config;

/* As cuLaunchKernelEx, in the current context. */
int pj_cuda_launch_with(void *function, const pj_shape *shape, void *stream, void **arguments,
                        void **extra, pj_launch_attribute *attributes, unsigned count);

/* The events around one launch. All zeros is a new one. */
typedef struct {
    void *context, *start, *end;
    unsigned long long context_id;
    _Atomic bool is_over; /* the launching thread has let go of it */
    bool is_held;         /* it takes in later launches too, so the first one does not end it */
} pj_cuda_sample;

/* These act in the current context. A sample that fails, or meets a capture, is only lost. */
void pj_cuda_sample_start(pj_cuda_sample *sample, void *stream);
void pj_cuda_sample_stop(pj_cuda_sample *sample, void *stream, bool launched);

/* False until the launch has ended. Then the events are freed, and a lost sample gives -1 seconds.
 */
bool pj_cuda_sample_read(pj_cuda_sample *sample, double *seconds);

/* Frees the events of a sample that will not be read. */
void pj_cuda_sample_drop(pj_cuda_sample *sample);

/* Launches on `stream`, after the work queued on the streams `others` and before their next.
   `sample` may be null. */
bool pj_cuda_launch(pj_cuda_kernel *kernel, void *parameters, const pj_shape *shape, void *stream,
                    void *const *others, int other_count, pj_cuda_sample *sample, pj_error *error);

bool pj_cuda_is_capturing(const pj_cuda_kernel *kernel, void *stream);
