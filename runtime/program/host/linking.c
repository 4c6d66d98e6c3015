#include "linking.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <string.h>

/* A program that was linked with -static-libgcc has an unwinder that dlsym cannot find. */
#define IF_LINKED extern __attribute__((weak, visibility("default")))
IF_LINKED void __register_frame(void *), __deregister_frame(void *), _Unwind_Resume(void *);
IF_LINKED void __unw_add_dynamic_eh_frame_section(void *);
IF_LINKED void __unw_remove_dynamic_eh_frame_section(void *);

typedef struct {
    pj_elements names;
    const void *const *addresses;
} imports;

/* The library is never closed, since loaded code goes on using it. dlopen is looked up, since to
   name it would put a warning in every static link. */
void *pj_in_library(const char *library, const char *name) {
    void *(*open)(const char *, int) = dlsym(RTLD_DEFAULT, "dlopen");
    void *handle = open ? open(library, RTLD_LAZY) : NULL;
    return handle ? dlsym(handle, name) : NULL;
}

/* The program's own definition comes first, as for the generic code. */
void *pj_support_routine(const char *name) {
    const struct {
        const char *name;
        void *address;
    } linked[] = {
        {"memcpy", memcpy}, {"memmove", memmove}, {"memset", memset},
        {"memcmp", memcmp}, {"bcmp", memcmp},     {"_Unwind_Resume", _Unwind_Resume},
    };
    for (size_t i = 0; i < sizeof linked / sizeof *linked; i++)
        if (linked[i].address && strcmp(name, linked[i].name) == 0) return linked[i].address;
    void *standard = pj_in_library(LIBM_SO, name) ?: pj_in_library(LIBGCC_S_SO, name);
    return dlsym(RTLD_DEFAULT, name) ?: standard;
}

static const void *const *import_named(const char *name, imports known) {
    for (; known.names.count; known.addresses++)
        if (pj_bytes_are(pj_contents(pj_take(&known.names)), name)) return known.addresses;
    return NULL;
}

static void *resolve(const char *name, void *data) {
    const void *const *import = import_named(name, *(const imports *)data);
    return import ? (void *)*import : pj_support_routine(name);
}

bool pj_calls_own_libm(pj_elements names, const void *const *addresses) {
    /* Those that compiler/passes/float_guards.py lets LLVM compute. */
    static const char *const folded[] = {"sin",  "cos",  "tan", "asin", "acos", "atan",  "sinh",
                                         "cosh", "tanh", "exp", "log",  "log2", "log10", "atan2"};
    bool is_own = false;
    for (size_t i = 0; !is_own && i < sizeof folded / sizeof *folded; i++) {
        const void *const *import = import_named(folded[i], (imports){names, addresses});
        const void *address = import ? *import : dlsym(RTLD_DEFAULT, folded[i]);
        is_own = address && address != pj_in_library(LIBM_SO, folded[i]);
    }
    dlerror();
    return is_own;
}

/* An exception may start in the program's unwinder or in libstdc++'s, and a thread's cancellation
   always starts in libgcc_s. LLVM's unwinder has a __register_frame too, with another meaning. */
static void tell_unwinders(void *frames, bool add) {
    void (*llvm)(void *) =
        add ? __unw_add_dynamic_eh_frame_section : __unw_remove_dynamic_eh_frame_section;
    void (*linked)(void *) = llvm ?: add ? __register_frame : __deregister_frame;
    void (*shared)(void *) =
        pj_in_library(LIBGCC_S_SO, add ? "__register_frame" : "__deregister_frame");
    if (linked) linked(frames);
    if (shared && shared != linked) shared(frames);
}

bool pj_link(pj_image *image, pj_bytes object, pj_elements names, const void *const *addresses,
             pj_error *error) {
    imports known = {names, addresses};
    bool loaded =
        pj_image_load(image, object.data, object.size, "pj_entry", resolve, &known, error);
    if (loaded && image->frames) tell_unwinders(image->frames, true);
    dlerror(); /* a search that failed is not the program's to find */
    return loaded;
}

void pj_unlink(pj_image *image) {
    if (image->frames) tell_unwinders(image->frames, false);
    pj_image_unload(image);
}
