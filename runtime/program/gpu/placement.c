#include "placement.h"

#include <stdlib.h>
#include <string.h>

#include "../../devices/cuda.h"
#include "../../devices/hip.h"
#include "../process/failures.h"
#include "../process/messages.h"
#include "../process/process.h"

#define CALL(name, ...) pj_cuda_check(pj_driver.name(__VA_ARGS__), #name, error)

pj_driver_functions pj_driver;

static _Atomic bool driver_is_open;
static pj_error why_not;

static void open_driver(void) {
    if (!pj_cuda_open(&why_not) || !pj_cuda_takes_cubins(&why_not)) return;
#define RESOLVE(name, ...)                                                                         \
    if (!(pj_driver.name = pj_cuda_function(#name, &why_not))) return;
    PJ_DRIVER_FUNCTIONS(RESOLVE)
    if (pj_cuda_is_hip()) pj_driver.launch = pj_hip_function("cuLaunchKernel");
    driver_is_open = true;
}

bool pj_driver_open(pj_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_driver);
    if (!driver_is_open) *error = why_not;
    return driver_is_open;
}

/* Two questions only the CUDA runtime can answer. Their failure is not the program's to see. */
static bool ask_runtime(int (*ask)(void **, const void *), void **answer, const void *symbol) {
    if (!ask) return false;
    int pending = cudaPeekAtLastError(), result = ask(answer, symbol);
    if (result && !pending) cudaGetLastError();
    return result == 0;
}

static bool find_variable(const pj_kernel *kernel, const void *variable, void **address) {
    if (kernel->find) return kernel->find(kernel, variable, address);
    return pj_cuda_is_hip() ? pj_hip_address_of(variable, address)
                            : ask_runtime(cudaGetSymbolAddress, address, variable);
}

/* Null if it cannot be loaded. */
static void *find_generic(const pj_kernel *kernel) {
    void *generic = (void *)kernel->stub;
    if (kernel->find) return kernel->find(kernel, NULL, &generic) ? generic : NULL;
    if (pj_cuda_is_hip()) return generic;
    return ask_runtime(cudaGetFuncBySymbol, &generic, kernel->stub) ? generic : NULL;
}

/* 90 for "sm_90" and "sm_90a". `is_specific` tells the latter. */
static int architecture_of(pj_bytes item, bool *is_specific) {
    pj_bytes name = pj_contents(pj_field(item, "architecture"));
    int number = 0;
    *is_specific = false;
    for (size_t i = 0; i < name.size && number < 10000; i++)
        if (name.data[i] >= '0' && name.data[i] <= '9') number = 10 * number + name.data[i] - '0';
        else if (number) *is_specific = true;
    return number;
}

/* The code must have seen the same __CUDA_ARCH__ as the generic kernel that CUDA chose. */
static bool choose_code(const pj_placement *placement, int device_architecture, size_t *index,
                        pj_error *error) {
    const pj_kernel *kernel = placement->kernel;
    int wanted;
    if (!CALL(cuFuncGetAttribute, &wanted, PJ_FUNCTION_VIRTUAL_ARCHITECTURE, placement->generic))
        return false;
    bool found = false, is_specific;
    for (size_t i = kernel->first; i < kernel->unit->function_count; i++) {
        if (kernel->unit->functions[i].generic != kernel->stub ||
            architecture_of(pj_item_of(kernel->unit, i), &is_specific) != wanted)
            continue;
        if (!found || is_specific == (wanted == device_architecture)) *index = i;
        found = true;
    }
    return found || pj_fail(error,
                            "CUDA runs its build for compute_%d, for which proteus-cc "
                            "embedded no code",
                            wanted);
}

static bool check_parameters(const pj_placement *placement, pj_error *error) {
    pj_elements sizes = placement->site.code.argument_sizes;
    for (size_t i = 0;; i++) {
        size_t offset, size = 0;
        bool exists = pj_driver.cuFuncGetParamInfo(placement->generic, i, &offset, &size) == 0;
        if (!exists && !sizes.count) return true;
        int64_t expected = pj_integer(pj_take(&sizes), -1);
        if (!exists || (int64_t)size != expected)
            return pj_fail(error,
                           "parameter %zu has %zu bytes in the program's kernel and %lld in "
                           "the embedded code",
                           i + 1, exists ? size : 0, expected < 0 ? 0 : (long long)expected);
    }
}

static bool find_imports(pj_placement *placement, const proteus_function_v1 *function,
                         pj_error *error) {
    if (!(placement->imports = calloc(function->import_count + 1, sizeof *placement->imports)))
        return pj_fail(error, "out of memory");
    pj_elements names = placement->site.code.imports;
    for (size_t i = 0; i < function->import_count; i++) {
        pj_bytes name = pj_contents(pj_take(&names));
        const void *variable = function->imports[i];
        void **address = &placement->imports[i];
        if (!variable || !find_variable(placement->kernel, variable, address))
            return pj_fail(error, "its device variable %.*s cannot be found", PJ_TEXT(name));
    }
    return true;
}

static bool match_for_cuda(pj_placement *placement, size_t *index, pj_error *error) {
    int architecture;
    return pj_cuda_architecture(placement->device, &architecture, error) &&
           snprintf(placement->target, sizeof placement->target, "sm_%d", architecture) &&
           CALL(cuFuncGetAttribute, &placement->max_threads, PJ_FUNCTION_MAX_THREADS,
                placement->generic) &&
           choose_code(placement, architecture, index, error);
}

/* An AMD GPU runs only the code of its own architecture. */
static bool match_for_hip(pj_placement *placement, size_t *index, pj_error *error) {
    const pj_kernel *kernel = placement->kernel;
    int *most = &placement->max_threads;
    int result = kernel->find ? pj_driver.cuFuncGetAttribute(most, PJ_FUNCTION_MAX_THREADS,
                                                             placement->generic)
                              : pj_hip_most_threads(kernel->stub, most);
    if (!pj_cuda_target(placement->device, placement->target, error) ||
        !pj_cuda_check(result, "hipFuncGetAttributes", error))
        return false;
    for (*index = kernel->first; *index < kernel->unit->function_count; ++*index) {
        pj_bytes name = pj_contents(pj_field(pj_item_of(kernel->unit, *index), "architecture"));
        if (kernel->unit->functions[*index].generic == kernel->stub &&
            name.size == strlen(placement->target) &&
            memcmp(name.data, placement->target, name.size) == 0)
            return true;
    }
    return pj_fail(error, "proteus-cc embedded no code for %s", placement->target);
}

static bool match(pj_placement *placement, pj_error *error) {
    const pj_kernel *kernel = placement->kernel;
    if (kernel->is_ambiguous)
        return pj_fail(error, "several files define it, with different device variables");
    int devices;
    size_t index = 0;
    if (!CALL(cuCtxGetCurrent, &placement->context) ||
        !pj_cuda_current_device(&placement->device, error) ||
        !pj_cuda_device_count(&devices, error) ||
        !pj_cuda_multiprocessors(placement->device, &placement->multiprocessors, error) ||
        !pj_cuda_model(placement->device, placement->model, error) ||
        !(pj_cuda_is_hip() ? match_for_hip : match_for_cuda)(placement, &index, error))
        return false;
    placement->takes_any_stream = devices == 1 && !kernel->unit->functions[index].import_count;
    return pj_code_read(&placement->site.code, kernel->unit, index, error) &&
           (pj_cuda_is_hip() || check_parameters(placement, error)) &&
           find_imports(placement, &kernel->unit->functions[index], error);
}

/* A reset gives device variables new addresses, whether or not the context gets a new number. */
typedef struct {
    unsigned long long id, resets;
} context_key;

static bool current_context(context_key *key) {
    key->resets = pj_this->device_resets;
    return pj_driver.cuCtxGetId(NULL, &key->id) == 0;
}

static pj_workspace *workspace_of(const context_key *key) {
    pj_lock();
    pj_workspace *found = pj_table_find(&pj_this->workspaces, key, sizeof *key);
    if (!found && (found = calloc(1, sizeof *found)) &&
        !pj_table_add(&pj_this->workspaces, key, sizeof *key, found))
        free(found), found = NULL;
    pj_unlock();
    return found;
}

bool pj_return_copies(void) {
    if (!pj_this || !pj_this->workspaces.rows || pj_this->gate.captures > 0) return false;
    pj_caller caller = pj_enter();
    context_key key;
    pj_error ignored;
    pj_workspace *workspace = pj_driver_open(&ignored) && current_context(&key)
                                  ? pj_table_peek(&pj_this->workspaces, &key, sizeof key)
                                  : NULL;
    bool has_returned = workspace && pj_workspace_empty_pool(workspace);
    pj_leave(caller);
    return has_returned;
}

static pj_placement *new_placement(pj_kernel *kernel, const context_key *key, void *generic) {
    pj_placement *placement = calloc(1, sizeof *placement);
    if (!placement || !(placement->workspace = workspace_of(key))) return free(placement), NULL;
    placement->kernel = kernel;
    placement->site.is_kernel = true;
    placement->generic = generic;
    placement->site.counters = kernel->counters;
    pj_error error;
    placement->is_usable =
        generic ? match(placement, &error) : pj_fail(&error, "CUDA cannot load the generic kernel");
    if (!placement->is_usable && kernel->find) kernel->problem = strdup(error.text);
    else if (!placement->is_usable)
        pj_warn("%s runs unspecialized: %s", placement->site.counters->name, error.text);
    pj_lock();
    pj_placement *kept = pj_table_peek(&kernel->placements, key, sizeof *key);
    if (!kept && pj_table_add(&kernel->placements, key, sizeof *key, placement)) kept = placement;
    if (kept == placement && placement->is_usable)
        pj_table_add(&pj_this->placements, &generic, sizeof generic, placement);
    pj_unlock();
    if (kept != placement) {
        pj_code_release(&placement->site.code);
        free(placement->imports);
        free(placement);
    }
    return kept;
}

/* Asking for the generic kernel also makes the runtime give this thread its context. Where there
   is no GPU, the launch is left to report that. */
__attribute__((noinline, cold)) static pj_placement *place(pj_kernel *kernel) {
    pj_caller caller = pj_enter();
    pj_placement *placement = NULL;
    void *generic;
    pj_error error;
    if (pj_driver_open(&error)) {
        int mode = pj_cuda_relax_capture();
        generic = find_generic(kernel);
        context_key key;
        if (current_context(&key))
            placement = pj_table_peek(&kernel->placements, &key, sizeof key)
                            ?: new_placement(kernel, &key, generic);
        pj_cuda_restore_capture(mode);
    } else if (!cudaGetFuncBySymbol || ask_runtime(cudaGetFuncBySymbol, &generic, kernel->stub)) {
        pj_report_failure(kernel->counters->name, error.text);
    }
    pj_leave(caller);
    return placement;
}

pj_placement *pj_placement_of(pj_kernel *kernel) {
    context_key key;
    pj_placement *placement = NULL;
    if (driver_is_open && current_context(&key))
        placement = pj_table_peek(&kernel->placements, &key, sizeof key);
    return placement ?: place(kernel);
}

/* A GPU without clusters, or an older driver, may refuse to be asked. */
static bool copy_attribute(const pj_placement *placement, pj_kernel_variant *variant, int which) {
    int wanted, present;
    return pj_driver.cuFuncGetAttribute(&wanted, which, placement->generic) != 0 ||
           (pj_driver.cuFuncGetAttribute(&present, which, variant->function) == 0 &&
            present == wanted) ||
           pj_driver.cuKernelSetAttribute(which, wanted, variant->variant.code,
                                          placement->device) == 0;
}

void pj_placement_copy_attributes(const pj_placement *placement, pj_kernel_variant *variant) {
    static const int settable[] = {
        PJ_FUNCTION_MAX_DYNAMIC_SHARED, PJ_FUNCTION_CARVEOUT,       PJ_FUNCTION_LARGE_CLUSTERS,
        PJ_FUNCTION_CLUSTER_WIDTH,      PJ_FUNCTION_CLUSTER_HEIGHT, PJ_FUNCTION_CLUSTER_DEPTH,
        PJ_FUNCTION_CLUSTER_POLICY,     PJ_FUNCTION_SHARED_MODE,
    };
    if (pj_cuda_is_hip()) { /* it has nothing to set, and refuses a launch that asks too much */
        variant->max_shared = INT32_MAX;
        return;
    }
    int mode = pj_cuda_relax_capture(), max_shared, shared_mode = 0, cluster_width = 0;
    pj_lock();
    unsigned changes = placement->kernel->attribute_changes;
    bool copied = pj_driver.cuFuncGetAttribute(&max_shared, PJ_FUNCTION_MAX_DYNAMIC_SHARED,
                                               placement->generic) == 0;
    for (size_t i = 0; copied && i < sizeof settable / sizeof *settable; i++)
        copied = copy_attribute(placement, variant, settable[i]);
    int preference = placement->kernel->cache_preference;
    if (preference >= 0)
        pj_driver.cuKernelSetCacheConfig(variant->variant.code, preference, placement->device);
    pj_driver.cuFuncGetAttribute(&shared_mode, PJ_FUNCTION_SHARED_MODE, placement->generic);
    pj_driver.cuFuncGetAttribute(&cluster_width, PJ_FUNCTION_CLUSTER_WIDTH, placement->generic);
    /* A mode overrides the limit, and leaves it to CUDA to refuse a launch. */
    variant->max_shared = !copied ? -1 : shared_mode ? INT32_MAX : max_shared;
    variant->has_clusters = cluster_width;
    variant->occupancy = variant->generic_occupancy = 0;
    variant->attribute_changes = changes;
    pj_unlock();
    pj_cuda_restore_capture(mode);
}

/* A stream of its own neither waits for the program's work nor joins its graph. */
static bool fill(void *library, const char *name, const void *data, size_t size, pj_error *error) {
    size_t room;
    uintptr_t table;
    void *stream;
    if (!size) return true;
    if (!CALL(cuLibraryGetGlobal, &table, &room, library, name)) return false;
    if (room < size) return pj_fail(error, "its variable %s is too small", name);
    if (!CALL(cuStreamCreate, &stream, PJ_STREAM_NON_BLOCKING)) return false;
    bool filled =
        CALL(cuMemcpyHtoDAsync_v2, table, data, size, stream) && CALL(cuStreamSynchronize, stream);
    pj_driver.cuStreamDestroy_v2(stream);
    return filled;
}

static bool load_now(const pj_placement *placement, pj_kernel_variant *variant, pj_error *error) {
    void *library;
    const void *handle;
    const pj_behaviour *behaviour = variant->variant.behaviour;
    if (behaviour->is_guarded || behaviour->comparer.data || pj_this->gate.backoff.is_patient)
        pj_workspace_open(placement->workspace, behaviour->comparer.data);
    if (behaviour->is_guarded) variant->stale = pj_mailbox_flag(placement->workspace);
    size_t imports = placement->site.code.imports.count * sizeof *placement->imports;
    int result =
        pj_driver.cuLibraryLoadData(&library, variant->binary.data, NULL, NULL, 0, NULL, NULL, 0);
    if (!pj_cuda_check_load(result, "cuLibraryLoadData", error) ||
        !CALL(cuLibraryGetKernel, &handle, library, "pj_entry") ||
        !CALL(cuKernelGetFunction, &variant->function, handle) ||
        !CALL(cuFuncGetAttribute, &variant->max_threads, PJ_FUNCTION_MAX_THREADS,
              variant->function) ||
        !fill(library, "pj_imports", placement->imports, imports, error) ||
        !fill(library, "pj_stale", (void *)&variant->stale, variant->stale ? 8 : 0, error))
        return false;
    variant->variant.code = handle;
    pj_placement_copy_attributes(placement, variant);
    return true;
}

static pj_progress poll_gate(void *gate) {
    return ((pj_load_gate *)gate)->passing ? PJ_BUSY : PJ_DONE;
}

/* The GPU cannot be asked during a capture, so the load waits for its end. */
static pj_progress await_idle(pj_load_gate *gate) {
    if (pj_cuda_is_hip()) return PJ_UNKNOWN;
    if (pj_poll(&gate->backoff, poll_gate, gate) == PJ_BUSY || gate->captures > 0) return PJ_BUSY;
    return pj_await_context(&gate->backoff);
}

/* False if it failed. Open code has no generic kernel to run in its place, so it cannot be put off.
 */
static bool load_if_idle(const pj_placement *placement, pj_kernel_variant *variant,
                         pj_error *error) {
    pj_load_gate *gate = &pj_this->gate;
    bool fine = true;
    int mode = pj_cuda_relax_capture();
    pj_gate_close(gate);
    if (variant->variant.is_pending) {
        pj_progress progress =
            pj_is_open(placement->site.code.item) ? PJ_UNKNOWN : await_idle(gate);
        if (progress != PJ_BUSY) fine = load_now(placement, variant, error);
        if (progress == PJ_DONE && fine) {
            pj_reserve_stack(variant->function);
            pj_reserve_stack(placement->generic); /* which the program's warm-up may never run */
        }
        variant->variant.is_pending = progress == PJ_BUSY;
    }
    pj_gate_open(gate);
    pj_cuda_restore_capture(mode);
    return fine;
}

bool pj_placement_open_workspace(const pj_placement *placement) {
    pj_load_gate *gate = &pj_this->gate;
    if (pj_workspace_is_open(placement->workspace)) return true;
    if (!pj_backoff_is_due(&gate->backoff)) return false;
    int mode = pj_cuda_relax_capture();
    pj_gate_close(gate);
    bool is_open = await_idle(gate) != PJ_BUSY && pj_workspace_open(placement->workspace, NULL);
    pj_gate_open(gate);
    pj_cuda_restore_capture(mode);
    return is_open;
}

void pj_placement_retry(const pj_placement *placement, pj_kernel_variant *variant) {
    pj_caller caller = pj_enter();
    pj_error error;
    if (pj_backoff_is_due(&pj_this->gate.backoff) && !load_if_idle(placement, variant, &error))
        pj_report_failure(placement->site.counters->name, error.text);
    pj_leave(caller);
}

static pj_variant *load(pj_site *site, const pj_binary *binary, const void *data, pj_error *error) {
    (void)site;
    pj_kernel_variant *loaded = malloc(sizeof *loaded);
    if (!loaded) return pj_fail(error, "out of memory"), NULL;
    *loaded = (pj_kernel_variant){.binary = binary->bytes,
                                  .variant = {.is_pending = true, .behaviour = binary->behaviour}};
    if (!load_if_idle(data, loaded, error)) return free(loaded), NULL;
    return &loaded->variant;
}

/* Its library stays: unloading fails during a capture, and only a race leaves one over. */
static void discard(pj_variant *variant) { free(variant); }

pj_loader pj_placement_loader(const pj_placement *placement, pj_gpu_launch *launch) {
    return (pj_loader){placement->target,
                       placement->kernel->unit->python,
                       placement->model,
                       load,
                       discard,
                       placement,
                       launch};
}
