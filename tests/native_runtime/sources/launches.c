/* Scenarios for the launch wrappers, on the fake toolkit. */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <proteus/runtime.h>

#include "scenarios.h"

KERNEL(scale, 4, 8);      /* folds n, and reads gridDim.x */
KERNEL(filter, 4, 8);     /* folds n elements of the array */
KERNEL(writing, 4, 16);   /* does so too, and writes through the pointer after it */
KERNEL(counting, 4, 8);   /* has a device variable */
KERNEL(lost, 4, 8);       /* has one that CUDA does not know */
KERNEL(twin, 4, 8);       /* is defined twice, with different ones */
KERNEL(mismatched, 8, 8); /* its code takes (4, 8) */
KERNEL(bystander, 4, 8);  /* is not annotated */

static const char counter = 1, other_counter = 1, unknown = 0;

static _Thread_local int n = 3;
static _Thread_local int *array = fake_device_memory;
#define ARGUMENTS ((void *[]){&n, &array})

static bool ran(const char *text) {
    const char *last = fake_last()->function->kernel->text;
    if (!strstr(last, text)) fprintf(stderr, "ran: %s\n", last);
    return strstr(last, text);
}

static cudaError_t launch(fake_kernel *kernel, size_t shared, cudaStream_t stream) {
    return cudaLaunchKernel(kernel, X(8), X(32), ARGUMENTS, shared, stream);
}

static bool runs(fake_kernel *kernel, const char *text) {
    return launch(kernel, 0, NULL) == cudaSuccess && ran(text);
}

static void keys(void) {
    assert(runs(&scale, "n=3 block=32,1,1 grid=8,None,None sm_90 from sm_90a"));
    assert(!cudaLaunchKernel(&scale, (dim3){8, 5, 1}, X(32), ARGUMENTS, 0, NULL));
    assert(!cudaLaunchKernel(&scale, X(300), X(32), ARGUMENTS, 0, NULL) && ran("grid=300,"));
    assert(!cudaLaunchKernel(&scale, X(8), (dim3){2, 3, 4}, ARGUMENTS, 0, 0) && ran("block=2,3,4"));
    n = -70000;
    assert(runs(&scale, "n=-70000") && runs(&bystander, "generic"));
    proteus_disable();
    assert(runs(&scale, "generic"));
}

static bool passed_on(const char *through, void **arguments) {
    const fake_launch *last = fake_last();
    return ran("n=3 ") && strcmp(last->through, through) == 0 && last->stream == STREAM(0) &&
           last->node.kernelParams == arguments && last->node.sharedMemBytes == 100 &&
           last->node.gridDim.x == 8 && last->node.blockDim.x == 32;
}

static void forms(void) {
    void **a = ARGUMENTS;
    cudaKernel_t handle, other;
    assert(!__cudaGetKernel(&handle, &scale) && !__cudaGetKernel(&other, &bystander));
#define FORM(name, kernel, through)                                                                \
    assert(!name(kernel, X(8), X(32), a, 100, STREAM(0)) && passed_on(#through, a))
    FORM(cudaLaunchKernel, &scale, cudaLaunchKernel);
    FORM(cudaLaunchKernel_ptsz, &scale, cudaLaunchKernel_ptsz);
    FORM(__cudaLaunchKernel, handle, cudaLaunchKernel);
    FORM(__cudaLaunchKernel_ptsz, handle, cudaLaunchKernel_ptsz);
    FORM(cudaLaunchCooperativeKernel, &scale, cudaLaunchCooperativeKernel);
    FORM(cudaLaunchCooperativeKernel_ptsz, &scale, cudaLaunchCooperativeKernel_ptsz);
    cudaLaunchConfig_t config = {X(8), X(32), 100, STREAM(0), NULL, 0};
    assert(!cudaLaunchKernelExC(&config, &scale, a) && passed_on("cudaLaunchKernelExC", a));
    assert(!cudaLaunchKernelExC_ptsz(&config, handle, a));
    assert(passed_on("cudaLaunchKernelExC_ptsz", a));
    assert(!__cudaLaunchKernel(other, X(8), X(32), a, 0, NULL) && ran("generic"));
    assert(!cudaGetKernel(&handle, &counting));
    FORM(cudaLaunchKernel, handle, cudaLaunchKernel);
}

static void gpus(void) {
    for (int round = 0; round < 2; round++) {
        assert(!cudaSetDevice(0) && runs(&scale, "sm_90 from sm_90a"));
        assert(!cudaSetDevice(1) && runs(&scale, "sm_80 from sm_80"));
    }
    assert(!launch(&scale, 0, STREAM(0)) && ran("generic"));
    assert(runs(&filter, "generic")); /* it has no code for sm_80 */
    /* CUDA made this GPU's generic kernel from the PTX of an older one. */
    counting.on[0].attributes[CU_FUNC_ATTRIBUTE_PTX_VERSION] = 80;
    assert(!cudaSetDevice(0) && runs(&counting, "sm_90 from sm_80"));
}

static void variables(void) {
    for (int step = 0; step < 4; step++) {
        if (step == 2) cudaDeviceReset();
        assert(!cudaSetDevice(step % 2) && runs(&counting, "n=3"));
        assert(fake_last()->function->imports[0] == fake_address_of(&counter));
    }
}

static void unmatched(void) {
    for (int round = 0; round < 2; round++)
        assert(runs(&mismatched, "generic") && runs(&lost, "generic") && runs(&twin, "generic"));
    assert(cudaGetLastError() == cudaSuccess);
}

static void attributes(void) {
    enum { LARGE = 100 << 10 };
    assert(launch(&scale, LARGE, NULL) == cudaErrorInvalidValue);
    cudaFuncSetAttribute(&scale, cudaFuncAttributeMaxDynamicSharedMemorySize, LARGE);
    assert(!launch(&scale, LARGE, NULL) && ran("n=3"));
    n = 4;
    assert(!launch(&scale, LARGE, NULL) && ran("n=4"));
    cudaFuncSetAttribute(&scale, cudaFuncAttributeMaxDynamicSharedMemorySize, 10);
    assert(launch(&scale, 11, NULL) == cudaErrorInvalidValue);
    scale.on[0].attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] =
        20; /* by the driver */
    assert(!launch(&scale, 20, NULL) && ran("n=4"));

    cudaKernel_t handle;
    cudaGetKernel(&handle, &scale);
    for (int which = cudaFuncAttributePreferredSharedMemoryCarveout;
         which <= cudaFuncAttributeClusterSchedulingPolicyPreference; which++) {
        if (which == cudaFuncAttributeClusterDimMustBeSet) continue;
        cudaKernelSetAttributeForDevice(handle, which, which, 0);
        assert(runs(&scale, "n=4") && fake_last()->function->attributes[which] == which);
    }
    cudaFuncSetAttribute(&scale, 17, 2); /* a mode of shared memory, which overrides the limit */
    assert(!launch(&scale, LARGE, NULL) && ran("n=4") &&
           fake_last()->function->attributes[17] == 2);
    cudaFuncSetCacheConfig(&scale, cudaFuncCachePreferL1);
    assert(runs(&scale, "n=4") && fake_last()->function->cache_preference == cudaFuncCachePreferL1);
}

static void errors(void) {
    assert(cudaLaunchKernel(&scale, X(0), X(32), ARGUMENTS, 0, 0) == cudaErrorInvalidConfiguration);
    assert(cudaLaunchKernel(&scale, X(1), X(0), ARGUMENTS, 0, 0) == cudaErrorInvalidConfiguration);
    assert(cudaLaunchKernel(&scale, X(1), X(513), ARGUMENTS, 0, 0));
    assert(runs(&counting, "n=3") && cudaGetLastError() == cudaErrorInvalidConfiguration);
    assert(!cudaLaunchKernel(&scale, X(1), X(1), NULL, 0, 0) && ran("generic"));
    assert(cudaLaunchKernelExC(NULL, &scale, ARGUMENTS) == cudaErrorInvalidValue);
}

static void refusals(void) {
    n = 666;
    assert(runs(&counting, "generic"));
    n = 3;
    fake_refuses_specializations = true;
    assert(runs(&scale, "generic") && runs(&scale, "generic") && cudaGetLastError() == cudaSuccess);
}

static void no_gpu(void) {
    fake_has_no_gpu = true;
    assert(launch(&scale, 0, NULL) == cudaErrorNoDevice && cudaGetLastError() == cudaErrorNoDevice);
}

/* The generic kernel fits 40 blocks, and a specialization 20. */
static void cooperative(void) {
    assert(!cudaLaunchCooperativeKernel(&counting, X(20), X(32), ARGUMENTS, 0, 0) && ran("n=3"));
    assert(!cudaLaunchCooperativeKernel(&counting, X(21), X(32), ARGUMENTS, 0, 0) &&
           ran("generic"));
    cudaLaunchAttribute list[2] = {{.id = cudaLaunchAttributePriority},
                                   {.id = cudaLaunchAttributeCooperative, .val.cooperative = 1}};
    cudaLaunchConfig_t config = {X(40), X(32), 0, NULL, list, 2};
    assert(!cudaLaunchKernelExC(&config, &counting, ARGUMENTS) && ran("generic"));
    assert(cudaGetLastError() == cudaSuccess);
    config.gridDim.x = 41;
    assert(cudaLaunchKernelExC(&config, &counting, ARGUMENTS) ==
           cudaErrorCooperativeLaunchTooLarge);
}

static void residency(void) {
#define GRID(blocks, text)                                                                         \
    assert(!cudaLaunchKernel(&counting, X(blocks), X(32), ARGUMENTS, 0, 0) && ran(text))
    GRID(20, "n=3");
    GRID(21, "generic");
    GRID(40, "generic");
    GRID(41, "n=3");
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension,
                                   .val.clusterDim = {4, 1, 1}};
    cudaLaunchConfig_t config = {X(20), X(32), 0, NULL, &cluster, 1};
    assert(!cudaLaunchKernelExC(&config, &counting, ARGUMENTS) && ran("generic"));
    n = 777; /* the worker says that this one cannot wait */
    GRID(40, "n=777");
}

/* What a kernel that folds memory does when it finds other contents there. */
static void report_change(void) { *fake_last()->function->stale = 1; }

static void arrays(void) {
    memcpy(fake_device_memory, (int[]){1, 2, 3, 4}, sizeof fake_device_memory);
    assert(runs(&filter, "weights=1,2,3 ") && fake_read_on == cudaStreamLegacy);
    fake_device_memory[2] = 9;
    assert(runs(&filter, "weights=1,2,3 ") && fake_reads == 1);
    report_change();
    assert(!cudaLaunchKernel_ptsz(&filter, X(8), X(32), ARGUMENTS, 0, NULL));
    assert(ran("weights=1,2,9 ") && fake_read_on == cudaStreamPerThread && !fake_synchronized);
    array += 2; /* past the end of its allocation */
    assert(runs(&filter, "weights=None"));
    array = (int *)8;
    assert(runs(&filter, "weights=None"));
}

static void overlaps(void) {
    int elsewhere, *outputs[] = {array + 1, &elsewhere, array, array + 3, array + 4, NULL};
    for (int i = 0; i < 6; i++) {
        int *pointers[] = {array, outputs[i]};
        assert(!cudaLaunchKernel(&writing, X(8), X(32), (void *[]){&n, pointers}, 0, NULL));
        assert(ran(outputs[i] && outputs[i] != &elsewhere ? "generic" : "weights=0,0,0"));
    }
}

static cudaGraph_t graph_of(fake_kernel *kernel, void **arguments) {
    cudaGraph_t graph;
    assert(!cudaStreamBeginCapture(STREAM(0), cudaStreamCaptureModeGlobal));
    assert(!cudaLaunchKernel(kernel, X(8), X(32), arguments, 0, STREAM(0)) && ran("generic"));
    assert(!cudaStreamEndCapture(STREAM(0), &graph));
    return graph;
}

static bool replays(cudaGraphExec_t runnable, const char *text) {
    return !cudaGraphLaunch(runnable, STREAM(0)) && ran(text);
}

static void graphs(void) {
    void **arguments = ARGUMENTS;
    cudaGraphExec_t runnable;
    cudaGraph_t graph = graph_of(&counting, arguments);
    assert(!cudaGraphInstantiate(&runnable, graph, 0) && replays(runnable, "n=3"));

    CUDA_KERNEL_NODE_PARAMS node;
    assert(!cuGraphKernelNodeGetParams((CUgraphNode)graph, &node));
    n = 4;
    assert(!cuGraphExecKernelNodeSetParams(runnable, (CUgraphNode)graph, &node));
    assert(replays(runnable, "generic"));
    assert(!cudaGraphExecUpdate(runnable, graph, NULL) && replays(runnable, "n=4"));
    assert(((fake_launch *)graph)->function == &counting.on[0]);

    ((fake_launch *)graph)->is_updatable = true;
    assert(!cudaGraphInstantiate(&runnable, graph, 0) && replays(runnable, "generic"));
    assert(!cudaGraphInstantiate(&runnable, graph_of(&filter, arguments), 0));
    assert(replays(runnable, "generic") && !fake_capture_is_broken);
}

static bool is_remapped(struct cudaKernelNodeParams node, unsigned rows) {
    return node.gridDim.x == 2 && node.gridDim.y == rows && node.gridDim.z == 3 &&
           node.blockDim.x == 128 && node.blockDim.y == 1;
}

/* The worker gives this value a geometry of its own. */
static void geometry(void) {
    n = 555;
    void **arguments = ARGUMENTS;
    assert(!cudaLaunchKernel(&scale, (dim3){8, 5, 1}, X(32), arguments, 100, NULL) && ran("n=555"));
    assert(is_remapped(fake_last()->node, 5) && fake_last()->node.sharedMemBytes == 116);
    cudaLaunchConfig_t config = {X(8), X(32), 0, STREAM(0), NULL, 0};
    assert(!cudaLaunchKernelExC(&config, &scale, arguments) && is_remapped(fake_last()->node, 1));
    assert(config.gridDim.x == 8 && fake_last()->stream == STREAM(0));
    cudaGraphExec_t runnable;
    assert(!cudaGraphInstantiate(&runnable, graph_of(&scale, arguments), 0));
    assert(replays(runnable, "n=555") && is_remapped(((fake_launch *)runnable)->node, 1));
    fake_refuses_specializations = true;
    assert(runs(&scale, "generic") && fake_last()->node.blockDim.x == 32);
}

static void beside_a_capture(void) {
    cudaGraph_t graph;
    assert(runs(&scale, "n=3"));
    assert(!cudaStreamBeginCapture(STREAM(0), cudaStreamCaptureModeGlobal));
    assert(runs(&scale, "n=3") && runs(&counting, "generic"));
    assert(!cudaStreamEndCapture(STREAM(0), &graph) && !fake_capture_is_broken);
    assert(runs(&counting, "n=3"));
}

static bool comes_to_run(fake_kernel *kernel, const char *text) {
    for (int i = 0; i < 5000; i++, usleep(1000)) {
        assert(!launch(kernel, 0, NULL) && proteus_wait(-1));
        if (strstr(fake_last()->function->kernel->text, text)) return true;
    }
    return false;
}

static void waiter(void) {
    fake_has_waiter = true;
    for (int i = 0; i < 50; i++)
        assert(runs(&counting, "generic") && runs(&filter, "generic") && proteus_wait(-1));
    fake_has_waiter = false;
    counting.on[0].attributes[CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES] = 4000;
    fake_duration = duration_of;
    assert(comes_to_run(&counting, "n=3") && comes_to_run(&filter, "weights=0,0,0"));
    assert(fake_stack_limit == 4000);
}

static void *launch_many(void *unused) {
    for (int i = 0; i < 1000; i++) {
        char expected[16];
        sprintf(expected, "n=%d ", n = i % 10);
        assert(runs(&counting, expected));
    }
    return unused;
}

static void threads(void) {
    pthread_t all[8];
    for (int i = 0; i < 8; i++) pthread_create(&all[i], NULL, launch_many, NULL);
    for (int i = 0; i < 8; i++) pthread_join(all[i], NULL);
}

/* Prints what ran first and last, and what the launches cost. */
static void repeat(fake_kernel *kernel, void (*before_each)(int)) {
    fake_duration = duration_of;
    fake_model = getenv("MODEL") ?: fake_model;
    int count = atoi(getenv("LAUNCHES"));
    for (int i = 0; i < count; i++) {
        if (before_each) before_each(i);
        fake_synchronized = fake_read_on = NULL;
        assert(!cudaLaunchKernel(kernel, X(8), X(256), ARGUMENTS, 0, STREAM(0)));
        if (i == 0) puts(fake_last()->function->kernel->text);
        assert(proteus_wait(-1));
    }
    puts(fake_last()->function->kernel->text);
    printf("%ld\n%ld\n%d\n", fake_microseconds, fake_events, fake_synchronized || fake_read_on);
    assert(!fake_capture_is_broken);
    fake_is_busy = false;
}

static void capture(int i) { fake_capturing = i ? STREAM(0) : NULL; }
static void run_ahead(int i) { fake_is_busy = true; }

static void repeats(void) { repeat(&scale, NULL); }
static void captured(void) { repeat(&scale, capture); }
static void queued(void) { repeat(&scale, run_ahead); }
static void tables(void) { repeat(&filter, NULL); }

static void late_key(void) {
    for (n = 100; n < 110; n++) assert(!launch(&scale, 0, NULL));
    n = 3;
    repeats();
}

static void reset(void) {
    repeats();
    cudaDeviceReset();
    fake_is_busy = true; /* its events are gone */
}

static void shapes(void) {
    fake_duration = duration_of;
    for (int i = 1; i < 3000; i++) {
        assert(!cudaLaunchKernel(&scale, X(i), X(1 + i % 512), ARGUMENTS, 0, NULL));
        assert(proteus_wait(-1));
    }
    assert(ran("n=3 block=None grid=None,None,None"));
}

int main(int count, char **words) {
    REGISTER(scale, SCALE, 3);
    REGISTER(filter, FILTER, 1);
    REGISTER(writing, WRITING, 1);
    REGISTER(counting, COUNTING, 2, &counter);
    REGISTER(counting, COUNTING, 2, &counter);
    REGISTER(lost, LOST, 1, &unknown);
    REGISTER(twin, TWIN, 1, &counter);
    REGISTER(twin, TWIN, 1, &other_counter);
    REGISTER(mismatched, MISMATCHED, 1);
    fake_define(&bystander);
    SCENARIO(keys);
    SCENARIO(forms);
    SCENARIO(gpus);
    SCENARIO(variables);
    SCENARIO(unmatched);
    SCENARIO(attributes);
    SCENARIO(errors);
    SCENARIO(refusals);
    SCENARIO(no_gpu);
    SCENARIO(cooperative);
    SCENARIO(arrays);
    SCENARIO(overlaps);
    SCENARIO(graphs);
    SCENARIO(geometry);
    SCENARIO(beside_a_capture);
    SCENARIO(waiter);
    SCENARIO(residency);
    SCENARIO(threads);
    SCENARIO(repeats);
    SCENARIO(captured);
    SCENARIO(queued);
    SCENARIO(tables);
    SCENARIO(late_key);
    SCENARIO(reset);
    SCENARIO(shapes);
    return 2;
}
