#include "fiber.h"

#include <stdint.h>
#include <string.h>

#define FUNCTION(name)                                                                             \
    ".p2align 4\n.globl " name "\n.hidden " name "\n.type " name ",%function\n" name ":\n"

/* A switch saves the callee-saved registers on the stack. The constants are their positions. */
#if defined(__x86_64__)
enum { SAVED = 7, START = 3, ARGUMENT = 4, RETURN = 6 };
__asm__(".pushsection .text\n" FUNCTION(
    "pj_fiber_switch") "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
                       "mov %rsp, (%rdi); mov (%rsi), %rsp\n"
                       "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
                       "ret\n" FUNCTION("pj_fiber_begin") "mov %rbx, %rdi; call *%r12; ud2\n"
                                                          ".popsection\n");
#elif defined(__aarch64__)
enum { SAVED = 20, START = 0, ARGUMENT = 1, RETURN = 11 };
__asm__(".pushsection .text\n" FUNCTION(
    "pj_fiber_switch") "stp x19, x20, [sp, #-160]!\n stp x21, x22, [sp, #16]\n stp x23, x24, [sp, "
                       "#32]\n"
                       "stp x25, x26, [sp, #48]\n stp x27, x28, [sp, #64]\n stp x29, x30, [sp, "
                       "#80]\n"
                       "stp d8, d9, [sp, #96]\n stp d10, d11, [sp, #112]\n"
                       "stp d12, d13, [sp, #128]\n stp d14, d15, [sp, #144]\n"
                       "mov x2, sp\n str x2, [x0]\n ldr x2, [x1]\n mov sp, x2\n"
                       "ldp x21, x22, [sp, #16]\n ldp x23, x24, [sp, #32]\n ldp x25, x26, [sp, "
                       "#48]\n"
                       "ldp x27, x28, [sp, #64]\n ldp x29, x30, [sp, #80]\n"
                       "ldp d8, d9, [sp, #96]\n ldp d10, d11, [sp, #112]\n"
                       "ldp d12, d13, [sp, #128]\n ldp d14, d15, [sp, #144]\n"
                       "ldp x19, x20, [sp], #160\n ret\n" FUNCTION(
                           "pj_fiber_begin") "mov x0, x20\n blr x19\n brk #0\n"
                                             ".popsection\n");
#endif

__attribute__((visibility("hidden"))) void pj_fiber_begin(void);

void pj_fiber_prepare(pj_fiber *fiber, char *stack_top, void (*start)(void *), void *argument) {
    uintptr_t *saved = (uintptr_t *)((uintptr_t)stack_top & ~(uintptr_t)15) - SAVED;
    memset(saved, 0, SAVED * sizeof *saved);
    saved[START] = (uintptr_t)start;
    saved[ARGUMENT] = (uintptr_t)argument;
    saved[RETURN] = (uintptr_t)pj_fiber_begin;
    fiber->stack_pointer = saved;
}
