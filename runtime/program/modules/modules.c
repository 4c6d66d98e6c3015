/* <proteus/module.h>: a program's modules, and the functions that it has asked them for. */
#include "../../support/stack.h"
#include "../process/process.h"
#include "../process/settings.h"
#include "loaded.h"
#include "problem.h"
#include "signatures.h"

enum { MOST_TEXT_BYTES = 1 << 28 };

struct proteus_module {
    proteus_module_text text; /* it owns all of that, but for the Python and the target */
    enum { HOST, CUDA, HIP } target;
    /* The rest is under the lock. */
    pj_bytes checked;
    const pj_loaded_module *own[1 + PJ_MOST_DEVICES]; /* the host's comes first */
    pj_table entries;
};

/* A kernel on one GPU. */
typedef struct {
    pj_module_kernel *kernel;
    bool converts;
    proteus_type wanted[]; /* as the types of a use; of size 0 where the argument stays as it is */
} binding;

struct proteus_entry {
    proteus_module *module;
    proteus_use use; /* it owns all of that */
    pj_any_function *address;
    binding *_Atomic on[]; /* for a kernel, by device */
};

static const char *const TARGETS[] = {"host", "cuda", "hip"};

static void free_entry(void *data) {
    proteus_entry *entry = data;
    for (int i = 0; entry->use.is_kernel && i < PJ_MOST_DEVICES; i++) free(entry->on[i]);
    for (size_t i = 0; i < entry->use.type_count; i++) free((void *)entry->use.types[i].name);
    free((void *)entry->use.types);
    free((void *)entry->use.name);
    free(entry);
}

void proteus_module_close(proteus_module *module) {
    if (!module) return;
    pj_table_clear(&module->entries, free_entry);
    for (size_t i = 0; i < module->text.flag_count; i++) free((void *)module->text.flags[i]);
    free((void *)module->text.flags);
    free((void *)module->text.text);
    free(module);
}

static bool copy_text(proteus_module_text *to, const proteus_module_text *from) {
    char *text = malloc(from->size + 1);
    const char **flags = calloc(from->flag_count + 1, sizeof *flags);
    *to = (proteus_module_text){NULL, text, from->size, !!from->is_ir, flags, 0, NULL};
    to->python = from->python ?: proteus_python_v1;
    if (!text || !flags) return false;
    if (from->size) memcpy(text, from->text, from->size);
    for (; to->flag_count < from->flag_count; to->flag_count++)
        if (!(flags[to->flag_count] = strdup(from->flags[to->flag_count]))) return false;
    return true;
}

proteus_module *proteus_module_open(const proteus_module_text *text, char **error) {
    *error = NULL;
    int target = HOST;
    while (target <= HIP && strcmp(text->target, TARGETS[target]) != 0) target++;
    if (target > HIP)
        return pj_refuse(error,
                         "a module's target must be \"host\", \"cuda\" or \"hip\", not \"%s\"",
                         text->target),
               NULL;
    if (text->size > MOST_TEXT_BYTES)
        return pj_refuse(error, "a module's text may have at most 256 MiB"), NULL;
    proteus_module *module = calloc(1, sizeof *module);
    if (!module || !copy_text(&module->text, text)) return proteus_module_close(module), NULL;
    module->target = target;
    return module;
}

static bool find_device(const proteus_module *module, int *device, char **error) {
    *device = PJ_HOST_DEVICE;
    return module->target == HOST ||
           (pj_gpu_code_open(module->target == HIP, error) && pj_gpu_code_device(device, error));
}

/* A module keeps the first build of its own functions, so that they all share its variables. */
static const pj_loaded_module *loaded_for(proteus_module *module, const proteus_use *instance,
                                          int device, char **error) {
    char target[PJ_TARGET_BYTES] = "cpu";
    pj_error reason;
    if (device != PJ_HOST_DEVICE && !pj_cuda_target(device, target, &reason))
        return pj_refuse(error, "%s", reason.text), NULL;
    const pj_loaded_module **own = instance ? NULL : &module->own[1 + device];
    pj_lock();
    pj_settings_in_force();
    pj_module_order order = {&module->text, instance, target, module->checked};
    const pj_loaded_module *loaded = own ? *own : NULL;
    pj_unlock();
    if (loaded || !(loaded = pj_module_load(&order, device, error))) return loaded;
    pj_bytes inputs = pj_inputs_of(loaded->built);
    pj_lock();
    if (pj_field(inputs, "snapshot").data) module->checked = inputs;
    if (own) loaded = *own = *own ?: loaded;
    pj_unlock();
    return loaded;
}

/* Makes the entry ready for this thread's GPU, or for the host. With none, it only compiles. */
static bool prepare_now(proteus_module *module, proteus_entry *entry, char **error) {
    const proteus_use *use = entry ? &entry->use : NULL;
    int device;
    if (!find_device(module, &device, error)) return false;
    const pj_loaded_module *loaded =
        loaded_for(module, use && use->is_instance ? use : NULL, device, error);
    if (!loaded || !use) return loaded;
    pj_bytes function;
    ptrdiff_t index = pj_function_for(loaded->built, use, &function, error);
    if (index < 0) return false;
    if (!use->is_kernel) return entry->address = loaded->functions[index], true;

    binding *made = calloc(1, sizeof *made + use->type_count * sizeof *made->wanted), *none = NULL;
    if (!made) return false;
    made->kernel = loaded->kernels[index];
    pj_elements types = pj_array(pj_field(function, "types"));
    for (size_t i = 0; use->is_instance && i < use->type_count; i++) {
        proteus_type wanted = pj_type_in(pj_take(&types));
        if (pj_needs_conversion(&use->types[i], &wanted))
            made->wanted[i] = wanted, made->converts = true;
    }
    if (!atomic_compare_exchange_strong(&entry->on[device], &none, made)) free(made);
    return true;
}

/* Returns the module, or null if it fails. */
__attribute__((noinline, cold)) static void *prepare(proteus_module *module, proteus_entry *entry,
                                                     char **error) {
    if (pj_stack_is_low(PJ_SLOW_PATH_STACK_BYTES))
        return PJ_ON_LARGE_STACK(prepare, module, entry, error);
    pj_caller caller = pj_enter();
    bool is_ready = prepare_now(module, entry, error);
    if (is_ready) free(*error), *error = NULL; /* an overload or a first attempt may have failed */
    pj_leave(caller);
    return is_ready ? module : NULL;
}

int proteus_module_compile(proteus_module *module, char **error) {
    *error = NULL;
    return prepare(module, NULL, error) != NULL;
}

static proteus_entry *new_entry(proteus_module *module, const proteus_use *use) {
    size_t devices = use->is_kernel ? PJ_MOST_DEVICES : 0;
    proteus_entry *entry = calloc(1, sizeof *entry + devices * sizeof *entry->on);
    if (!entry) return NULL;
    proteus_type *types = calloc(use->type_count, sizeof *types);
    entry->module = module;
    entry->use = (proteus_use){strdup(use->name), use->is_instance, use->is_kernel, types, 0};
    bool fine = types && entry->use.name;
    for (size_t i = 0; fine && i < use->type_count; entry->use.type_count = ++i) {
        types[i] = use->types[i];
        fine = (types[i].name = strdup(use->types[i].name));
    }
    return fine ? entry : (free_entry(entry), NULL);
}

static bool is_possible(const proteus_module *module, const proteus_use *use, char **error) {
    if (use->is_kernel && module->target == HOST)
        return pj_refuse(error,
                         "`%s` cannot be launched, since the module is for \"host\"; use "
                         "getFunction and run",
                         use->name);
    if (!use->is_kernel && module->target != HOST)
        return pj_refuse(error,
                         "`%s` cannot be run, since the module is for \"%s\"; use "
                         "getKernel and launch",
                         use->name, TARGETS[module->target]);
    if (use->is_instance && module->text.is_ir)
        return pj_refuse(error, "a module of LLVM IR has no templates");
    return (*use->name && use->type_count) || pj_refuse(error, "the function's name is empty");
}

/* Returns the entry that the module has for the key afterwards, which may be another thread's. */
static proteus_entry *add_entry(proteus_module *module, const proteus_use *use, pj_bytes key,
                                char **error) {
    proteus_entry *made = new_entry(module, use), *kept = NULL;
    if (made && prepare(module, made, error)) {
        pj_lock();
        kept = pj_table_peek(&module->entries, key.data, key.size);
        if (!kept && pj_table_add(&module->entries, key.data, key.size, made)) kept = made;
        pj_unlock();
    }
    if (made && made != kept) free_entry(made);
    return kept;
}

proteus_entry *proteus_module_find(proteus_module *module, const proteus_use *use, char **error) {
    *error = NULL;
    if (!is_possible(module, use, error)) return NULL;
    pj_writer key = {0};
    pj_put_number(&key, use->is_instance);
    pj_put_text(&key, use->name);
    for (size_t i = 0; i < use->type_count; i++) {
        pj_put_text(&key, use->types[i].name);
        pj_put_number(&key, use->types[i].size);
        pj_put_number(&key, use->types[i].element_size);
    }
    proteus_entry *entry = NULL;
    if (!key.failed)
        entry = pj_table_peek(&module->entries, key.data, key.size)
                    ?: add_entry(module, use, (pj_bytes){key.data, key.size}, error);
    free(key.data);
    return entry;
}

pj_any_function *proteus_entry_address(const proteus_entry *entry) { return entry->address; }

__attribute__((noinline)) static int launch_converted(const proteus_use *use, const binding *bound,
                                                      pj_launch_config config, void **arguments) {
    uint64_t values[use->type_count];
    void *own[use->type_count];
    for (size_t i = 1; i < use->type_count; i++) {
        const proteus_type *wanted = &bound->wanted[i];
        if (wanted->size) pj_convert(&use->types[i], arguments[i - 1], wanted, &values[i]);
        own[i] = wanted->size ? &values[i] : arguments[i - 1];
    }
    return pj_gpu_code_launch(bound->kernel, config, own + 1);
}

int proteus_entry_launch(proteus_entry *entry, const unsigned sizes[6], size_t shared_bytes,
                         void *stream, void **arguments, char **error) {
    int device;
    *error = NULL;
    /* The entry may come from another library, whose copy of the runtime opened the driver. */
    if (!find_device(entry->module, &device, error) ||
        (!entry->on[device] && !prepare(entry->module, entry, error)))
        return -1;
    const binding *bound = entry->on[device];
    pj_launch_config config = {{sizes[0], sizes[1], sizes[2]},
                               {sizes[3], sizes[4], sizes[5]},
                               shared_bytes,
                               stream,
                               NULL,
                               0};
    return bound->converts ? launch_converted(&entry->use, bound, config, arguments)
                           : pj_gpu_code_launch(bound->kernel, config, arguments);
}
