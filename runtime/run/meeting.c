#include "meeting.h"

#include <stdlib.h>
#include <unistd.h>

#include "../program/gpu/placement.h"
#include "../program/process/messages.h"
#include "../program/process/process.h"
#include "../program/process/settings.h"
#include "../support/clock.h"
#include "../support/stack.h"

static const double WORTH_EXTRACTING = 0.005, WORTH_WAITING = 0.25; /* seconds in the kernel */
static const double LONGEST_GRACE = 2, LONGEST_PAUSE = 1, MOST_SECONDS_HELD = 2;

/* A program may load the same module again and again, and a specialization is never unloaded. */
enum { MOST_MET = 1 << 14, MOST_READY = 2048 };
enum { QUEUED_LAUNCHES = 8 };

pj_met_kernel *_Atomic pj_newest_met;

static _Atomic int met_count, ready_count, device_count;
static _Atomic double seconds_held;

static bool find(const pj_kernel *kernel, const char *variable, void **address) {
    return pj_find_in_module(((const pj_met_kernel *)kernel)->named, variable, address);
}

/* A kernel that runs only once has its time read no sooner than this. */
static void conclude(void) {
    if (!pj_newest_met || pj_newest_met->process != getpid()) return;
    pj_caller caller = pj_enter();
    double grace = 0;
    for (pj_met_kernel *each = pj_newest_met; each; each = each->older) {
        if (atomic_exchange(&each->cost.is_taken, true)) continue;
        pj_cost_collect(&each->cost);
        if (each->extraction.state == PJ_EXTRACTED || each->named->is_withdrawn ||
            pj_cost_total(&each->cost) < WORTH_WAITING || !pj_this->specializing)
            continue;
        pj_extraction_order(&each->extraction);
        grace = LONGEST_GRACE;
    }
    pj_extractions_stop(grace);
    pj_leave(caller);
}

/* CUDA ends in a function that it gives to atexit, so one that is given later runs before it. */
static void conclude_at_exit(void) { atexit(conclude); }

static bool describe(pj_met_kernel *met) {
    pj_extraction *e = &met->extraction;
    void *function;
    pj_error error;
    char target[PJ_TARGET_BYTES];
    int mode = pj_cuda_relax_capture();
    bool is_known =
        pj_find_in_module(met->named, NULL, &function) &&
        !pj_driver.cuFuncGetAttribute(&e->virtual_architecture, PJ_FUNCTION_VIRTUAL_ARCHITECTURE,
                                      function) &&
        !pj_driver.cuFuncGetAttribute(&e->architecture, PJ_FUNCTION_REAL_ARCHITECTURE, function) &&
        pj_cuda_target(met->device, target, &error);
    pj_cuda_restore_capture(mode);
    if (is_known) snprintf(e->target, sizeof e->target, "%.15s", target);
    return is_known;
}

static pj_met_kernel *met_on(const pj_named_kernel *named, int device) {
    pj_met_kernel *met = named->met;
    while (met && met->device != device) met = met->next_of_name;
    return met;
}

static void withdraw(pj_named_kernel *named) {
    for (pj_met_kernel *each = named->met; each; each = each->next_of_name)
        each->kernel.is_withdrawn = true;
}

static pj_met_kernel *new_met(pj_named_kernel *named, int device) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pj_met_kernel *met = calloc(1, sizeof *met), *other;
    if (!met) return NULL;
    met->named = named, met->device = device, met->process = getpid();
    met->extraction = (pj_extraction){.image = named->image, .symbol = named->symbol};
    if (!describe(met)) return free(met), NULL;
    pj_extraction_begin(&met->extraction);
    pthread_once(&once, conclude_at_exit);
    pj_lock();
    pj_settings_in_force();
    if (!(other = met_on(named, device))) {
        met->next_of_name = named->met, met->older = pj_newest_met;
        named->met = pj_newest_met = met;
        named->on_withdrawal = withdraw;
        met_count++;
    }
    pj_unlock();
    if (other) free((void *)met->extraction.bundle.data), free(met);
    return other ?: met;
}

__attribute__((noinline, cold)) static pj_met_kernel *meet_first(pj_named_kernel *named) {
    if (named->image->maker == PJ_VENDORS || met_count >= MOST_MET) return NULL;
    if (pj_stack_is_low(PJ_SLOW_PATH_STACK_BYTES)) return PJ_ON_LARGE_STACK(meet_first, named);
    pj_caller caller = pj_enter();
    pj_error error;
    int device, devices;
    bool is_ours = !pj_image_is_vendors(named->image);
    if (is_ours && !pj_driver_open(&error)) pj_warn("kernels run as they are: %s", error.text);
    if (is_ours && pj_cuda_device_count(&devices, &error)) device_count = devices;
    pj_met_kernel *met =
        is_ours && pj_driver_open(&error) && pj_cuda_current_device(&device, &error)
            ? met_on(named, device) ?: new_met(named, device)
            : NULL;
    pj_leave(caller);
    return met;
}

/* A program that proteus-cc has built sees to its own kernels. */
pj_met_kernel *pj_meet(const void *handle) {
    pj_named_kernel *named = pj_kernel_named_by(handle);
    int device;
    if (!named || pj_this->kernels.rows) return NULL;
    if (!named->met) return meet_first(named);
    if (device_count == 1) return named->met;
    return pj_driver.cuCtxGetDevice(&device) ? NULL : met_on(named, device) ?: meet_first(named);
}

static bool list_offsets(pj_met_kernel *met, size_t count) {
    void *function;
    size_t size;
    if (!(met->offsets = calloc(count + 1, sizeof *met->offsets)) ||
        !pj_find_in_module(met->named, NULL, &function))
        return false;
    for (size_t i = 0; i < count; met->argument_bytes = met->offsets[i++] + size)
        if (pj_driver.cuFuncGetParamInfo(function, i, &met->offsets[i], &size)) return false;
    met->argument_count = count;
    return true;
}

static void make_ready(pj_met_kernel *met) {
    pj_bytes bundle = met->extraction.bundle;
    if (!bundle.data || atomic_exchange(&met->is_being_readied, true)) return;
    met->unit = (proteus_unit_v1){bundle.data, bundle.size, &met->function, 1, pj_own_python()};
    pj_bytes item = pj_item_of(&met->unit, 0);
    met->kernel = (pj_kernel){met, &met->unit, .find = find};
    int mode = pj_cuda_relax_capture();
    if (ready_count++ >= MOST_READY)
        met->kernel.problem = "the program has loaded too many kernels";
    else if (!pj_import_by_name(&met->function, met, item) ||
             !list_offsets(met, pj_array(pj_field(item, "argument_sizes")).count))
        met->kernel.problem = "its PTX has other parameters than the code that runs";
    pj_cuda_restore_capture(mode);
    met->kernel.cache_preference = met->named->cache_preference - 1;
    met->is_ready = !met->kernel.problem;
}

/* A program may queue all its launches before the kernel has been extracted, and then gains
   nothing. The GPU has work meanwhile. */
static void wait_for_extraction(pj_met_kernel *met) {
    double start = pj_clock();
    while (seconds_held < MOST_SECONDS_HELD && pj_clock() < start + LONGEST_PAUSE &&
           (met->extraction.state == PJ_ORDERED || !met->cost.latest) &&
           !pj_cost_collect(&met->cost))
        nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
    seconds_held = seconds_held + (pj_clock() - start);
}

static bool must_wait(void) {
    pj_lock();
    const pj_settings *settings = pj_settings_in_force();
    bool must = settings->mode == PJ_TUNE || settings->mode == PJ_ALWAYS ||
                (settings->candidate && *settings->candidate);
    pj_unlock();
    return must;
}

void pj_advance(pj_met_kernel *met, bool has_cost) {
    pj_extraction *e = &met->extraction;
    bool is_over = e->state == PJ_EXTRACTED;
    if (!pj_this->specializing || (is_over ? !e->bundle.data || met->is_being_readied : !has_cost))
        return;
    if (pj_stack_is_low(PJ_SLOW_PATH_STACK_BYTES))
        return (void)PJ_ON_LARGE_STACK(pj_advance, met, (void *)has_cost);
    pj_caller caller = pj_enter();
    if (!is_over && must_wait()) pj_extraction_await(e);
    if (e->state != PJ_EXTRACTED) {
        bool is_ahead =
            !pj_cost_collect(&met->cost) && met->cost.launches >= met->cost.timed + QUEUED_LAUNCHES;
        if (is_ahead) wait_for_extraction(met);
        if (pj_cost_total(&met->cost) >= WORTH_EXTRACTING) pj_extraction_order(e);
    }
    if (e->state == PJ_EXTRACTED) make_ready(met);
    pj_leave(caller);
}

void pj_note_attribute(const void *handle, int preference) {
    pj_named_kernel *named = pj_kernel_named_by(handle);
    if (named && preference >= 0) named->cache_preference = preference + 1;
    for (pj_met_kernel *each = named ? named->met : NULL; each; each = each->next_of_name) {
        each->kernel.cache_preference = named->cache_preference - 1;
        each->kernel.attribute_changes++;
    }
}
