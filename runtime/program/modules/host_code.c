#include "host_code.h"

#include <pthread.h>
#include <string.h>

#include <proteus/runtime.h>

#include "../host/linking.h"
#include "../program.h"
#include "problem.h"

extern __attribute__((visibility("hidden"))) char __dso_handle[];

/* These are linked into each program and library, where dlsym cannot see them. */
static const void *of_this_binary(const char *name) {
    const struct {
        const char *name;
        const void *address;
    } own[] = {
        {"proteus_dispatch_v1", proteus_dispatch_v1},
        {"proteus_finish_v1", proteus_finish_v1},
        {"proteus_observe_v1", proteus_observe_v1},
        {"proteus_enable", proteus_enable},
        {"proteus_disable", proteus_disable},
        {"__dso_handle", __dso_handle},
        {"atexit", atexit},
        {"at_quick_exit", at_quick_exit},
        {"pthread_atfork", pthread_atfork},
    };
    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        if (strcmp(name, own[i].name) == 0) return own[i].address;
    return NULL;
}

static const void *find(const char *name, pj_elements libraries) {
    const void *address = of_this_binary(name) ?: pj_support_routine(name);
    while (!address && libraries.count) {
        pj_bytes each = pj_contents(pj_take(&libraries));
        char *library = strndup((const char *)each.data, each.size);
        address = library ? pj_in_library(library, name) : NULL;
        free(library);
    }
    return address;
}

pj_any_function *const *pj_host_code_load(pj_bytes built, char **problem) {
    pj_elements imports = pj_array(pj_field(built, "imports")), rest = imports;
    pj_elements images = pj_array(pj_field(built, "images"));
    pj_bytes object = pj_contents(pj_take(&images));
    const void **addresses = calloc(imports.count + 1, sizeof *addresses);
    void *aligned = malloc(object.size);
    for (size_t i = 0; addresses && rest.count; i++) {
        pj_bytes each = pj_contents(pj_take(&rest));
        char *name = strndup((const char *)each.data, each.size);
        addresses[i] = name ? find(name, pj_array(pj_field(built, "libraries"))) : NULL;
        free(name);
    }
    pj_image image;
    pj_error error = {"out of memory"};
    bool is_loaded =
        addresses && aligned &&
        pj_link(&image, (pj_bytes){memcpy(aligned, object.data, object.size), object.size}, imports,
                addresses, &error);
    free(addresses);
    free(aligned);
    if (!is_loaded)
        return pj_refuse(problem,
                         "cannot load the module: %s. It may use what the program exports, as "
                         "with -rdynamic, and the libraries that its flags name with -l",
                         error.text),
               NULL;
    pj_any_function *const *table = image.entry;
    table[0]();
    return table + 1;
}
