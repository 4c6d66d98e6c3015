/* The runtime's side of <proteus/CppJitModule.h> and <proteus/LLVMIRJitModule.h>.

   Every function may be called from any thread. One that fails sets `*error` to a message, which
   the caller frees; if memory has run out, that is null. */
#ifndef PROTEUS_MODULE_H
#define PROTEUS_MODULE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct proteus_module proteus_module;
typedef struct proteus_entry proteus_entry;

typedef struct proteus_module_text {
    const char *target; /* "host", "cuda" or "hip" */
    const void *text;
    size_t size;
    int is_ir;
    const char *const *flags;
    size_t flag_count;
    const char *python; /* the interpreter that ran proteus-cc, or null; it is not copied */
} proteus_module_text;

typedef enum proteus_kind {
    PROTEUS_KIND_VOID,
    PROTEUS_KIND_BOOL,
    PROTEUS_KIND_SIGNED,
    PROTEUS_KIND_UNSIGNED,
    PROTEUS_KIND_FLOAT,
    PROTEUS_KIND_POINTER, /* or a reference */
    PROTEUS_KIND_OTHER
} proteus_kind;

typedef struct proteus_type {
    const char *name; /* as C++ spells it */
    proteus_kind kind;
    size_t size;
    /* What it points to, if that is a number, a pointer or a class. Otherwise these are 0. */
    proteus_kind element_kind;
    size_t element_size;
} proteus_type;

/* How a program means to use a function or a kernel. */
typedef struct proteus_use {
    const char *name;
    int is_instance, is_kernel;
    const proteus_type *types; /* the result's, and then each argument's */
    size_t type_count;
} proteus_use;

/* Copies the text, and compiles nothing yet. */
proteus_module *proteus_module_open(const proteus_module_text *text, char **error);

/* Frees its entries too. Its code stays loaded, for a later module with the same text. */
void proteus_module_close(proteus_module *module);

/* Returns 0 if it fails. */
int proteus_module_compile(proteus_module *module, char **error);

proteus_entry *proteus_module_find(proteus_module *module, const proteus_use *use, char **error);

/* Of a host function. That of an instance takes each argument by reference. */
void (*proteus_entry_address(const proteus_entry *entry))(void);

/* `sizes` are the grid's and then the block's. Returns the result of CUDA or HIP; or -1, with an
   error, if the kernel cannot be built for this thread's GPU. */
int proteus_entry_launch(proteus_entry *entry, const unsigned sizes[6], size_t shared_bytes,
                         void *stream, void **arguments, char **error);

#ifdef __cplusplus
}
#endif

#endif
