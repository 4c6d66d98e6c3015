#include "kernels.h"

#include <stdlib.h>
#include <string.h>

#include "../process/process.h"

static pj_kernel *registered_here;

bool pj_import_by_name(proteus_function_v1 *function, const void *stub, pj_bytes item) {
    pj_elements names = pj_array(pj_field(item, "imports"));
    const char **imports = calloc(names.count + 1, sizeof *imports);
    *function = (proteus_function_v1){stub, (const void *const *)imports, 0, NULL};
    while (imports && names.count) {
        pj_bytes name = pj_contents(pj_take(&names));
        imports[function->import_count++] = strndup((const char *)name.data, name.size);
    }
    return imports;
}

pj_kernel *pj_kernel_at(const void *address) {
    pj_kernel *kernel = pj_this ? pj_table_peek(&pj_this->kernels, &address, sizeof address) : NULL;
    return kernel && !kernel->is_withdrawn ? kernel : NULL;
}

void pj_kernel_alias(const void *handle, const void *stub) {
    pj_kernel *kernel = pj_kernel_at(stub);
    if (kernel == pj_kernel_at(handle)) return;
    pj_lock();
    pj_table_add(&pj_this->kernels, &handle, sizeof handle, kernel);
    pj_unlock();
}

static bool have_same_imports(const proteus_function_v1 *a, const proteus_function_v1 *b) {
    return a->import_count == b->import_count &&
           (!a->import_count ||
            memcmp(a->imports, b->imports, a->import_count * sizeof *a->imports) == 0);
}

/* Several files may instantiate one template. The linker keeps one stub and CUDA picks one of their
   kernels, which are interchangeable unless each has variables of its own. */
static void meet_again(pj_kernel *kernel, const proteus_unit_v1 *unit,
                       const proteus_function_v1 *function) {
    if (unit == kernel->unit) return;
    for (size_t i = kernel->first; i < kernel->unit->function_count; i++) {
        const proteus_function_v1 *known = &kernel->unit->functions[i];
        if (known->generic == kernel->stub && have_same_imports(known, function)) return;
    }
    kernel->is_ambiguous = true;
}

static void add(const proteus_unit_v1 *unit, size_t index) {
    pj_kernel *kernel = malloc(sizeof *kernel);
    if (!kernel) return;
    const void *stub = unit->functions[index].generic;
    *kernel = (pj_kernel){stub, unit, index, .cache_preference = -1, .next = registered_here};
    if (pj_table_add(&pj_this->kernels, &stub, sizeof stub, kernel)) registered_here = kernel;
    else free(kernel);
}

void proteus_register_kernels_v1(const proteus_unit_v1 *unit) {
    pj_caller caller = pj_enter();
    pj_lock();
    for (size_t i = 0; i < unit->function_count; i++) {
        const proteus_function_v1 *function = &unit->functions[i];
        pj_kernel *known = pj_kernel_at(function->generic);
        if (known) meet_again(known, unit, function);
        else if (function->generic) add(unit, i);
    }
    pj_unlock();
    pj_leave(caller);
}

void pj_kernels_withdraw(void) {
    for (pj_kernel *each = registered_here; each; each = each->next) each->is_withdrawn = true;
}
