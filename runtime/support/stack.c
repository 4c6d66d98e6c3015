#include "stack.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* Only the pages that are touched take memory. */
enum { LARGE_BYTES = 16 << 20, GUARD_BYTES = 64 << 10, SPARES = 16 };

/* Linux maps nothing else this near to the top of the first thread's stack. */
enum { RESERVED_BYTES = 128 << 20 };

_Thread_local pj_stack pj_current_stack;

static char *_Atomic spares[SPARES];

/* For the first thread glibc would parse /proc/self/maps, which is long in a large program. */
static bool find_first_stack(void) {
    struct rlimit limit;
    uintptr_t top = getauxval(AT_EXECFN), here = (uintptr_t)__builtin_frame_address(0);
    if (getrlimit(RLIMIT_STACK, &limit) != 0) return false;
    uintptr_t size = limit.rlim_cur < RESERVED_BYTES ? limit.rlim_cur : RESERVED_BYTES;
    if (top - here >= size) return false;
    pj_current_stack = (pj_stack){top - size, size};
    return true;
}

pj_stack pj_find_stack(void) {
    int before = errno;
    pthread_attr_t attributes;
    pj_current_stack = (pj_stack){.size = 1}; /* one that stays unknown is always low */
    if (!find_first_stack() && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        void *low;
        size_t size;
        if (pthread_attr_getstack(&attributes, &low, &size) == 0)
            pj_current_stack = (pj_stack){(uintptr_t)low, size};
        pthread_attr_destroy(&attributes);
    }
    errno = before;
    return pj_current_stack;
}

static char *borrow(void) {
    for (int i = 0; i < SPARES; i++) {
        char *spare = spares[i] ? atomic_exchange(&spares[i], NULL) : NULL;
        if (spare) return spare;
    }
    int before = errno;
    char *made = mmap(NULL, LARGE_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (made != MAP_FAILED) {
        mprotect(made, GUARD_BYTES, PROT_NONE);
        madvise(made, LARGE_BYTES, MADV_NOHUGEPAGE);
    }
    errno = before;
    return made == MAP_FAILED ? NULL : made;
}

static void give_back(char *stack) {
    for (int i = 0; i < SPARES; i++)
        if (!spares[i] && atomic_compare_exchange_strong(&spares[i], &(char *){NULL}, stack))
            return;
    munmap(stack, LARGE_BYTES);
}

void pj_release_stacks(void) {
    for (int i = 0; i < SPARES; i++) {
        char *spare = atomic_exchange(&spares[i], NULL);
        if (spare) munmap(spare, LARGE_BYTES);
    }
}

void *pj_call_words(void (*function)(void), const void *const a[8]) {
    typedef const void *word;
    return ((void *(*)(word, word, word, word, word, word, word, word))function)(
        a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
}

/* Calls `caller` with the first two arguments. Unlike a switch of contexts it is a plain call,
   which debuggers and unwinders can follow. */
__attribute__((visibility("hidden"))) void *pj_call_at(void (*function)(void),
                                                       const void *const *arguments,
                                                       __typeof__(pj_call_words) *caller,
                                                       char *stack_top);

/* clang-format off */
__asm__(".pushsection .text\n .p2align 4\n .globl pj_call_at\n .hidden pj_call_at\n"
        ".type pj_call_at,%function\n pj_call_at:\n .cfi_startproc\n"
#if defined(__x86_64__)
        "push %rbp\n .cfi_def_cfa_offset 16\n .cfi_offset %rbp, -16\n"
        "mov %rsp, %rbp\n .cfi_def_cfa_register %rbp\n"
        "mov %rcx, %rsp\n call *%rdx\n"
        "leave\n .cfi_def_cfa %rsp, 8\n ret\n"
#else
        "stp x29, x30, [sp, #-16]!\n mov x29, sp\n"
        ".cfi_def_cfa x29, 16\n .cfi_offset x29, -16\n .cfi_offset x30, -8\n"
        "mov sp, x3\n blr x2\n"
        "mov sp, x29\n ldp x29, x30, [sp], #16\n .cfi_def_cfa sp, 0\n ret\n"
#endif
        ".cfi_endproc\n .popsection\n");
/* clang-format on */

void *pj_call_on_large_stack(void (*function)(void), const void *const arguments[8]) {
    pj_stack before = pj_current_stack;
    char *stack = borrow();
    /* With no memory for another stack, this one has to do. */
    pj_current_stack = stack ? (pj_stack){(uintptr_t)stack + GUARD_BYTES, LARGE_BYTES - GUARD_BYTES}
                             : (pj_stack){0, UINTPTR_MAX};
    void *result = stack ? pj_call_at(function, arguments, pj_call_words, stack + LARGE_BYTES)
                         : pj_call_words(function, arguments);
    pj_current_stack = before;
    if (stack) give_back(stack);
    return result;
}
