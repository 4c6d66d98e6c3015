/* Lends a large stack to a thread that has little left. A program sizes its stacks for its own
   code, and not for a compiler's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What the slow paths of a native program may take, with the driver's and a listener's share. */
enum { PJ_SLOW_PATH_STACK_BYTES = 256 << 10 };

typedef struct {
    uintptr_t low, size;
} pj_stack;

/* The stack that this thread is on. Its size is 0 until the first question. */
extern _Thread_local pj_stack pj_current_stack;

pj_stack pj_find_stack(void); /* sets it too */

/* A stack that is not the thread's own, such as a coroutine's, counts as low. */
static inline bool pj_stack_is_low(size_t needed) {
    pj_stack stack = pj_current_stack; /* in a shared library, each read is a call */
    if (__builtin_expect(!stack.size, 0)) stack = pj_find_stack();
    uintptr_t left = (uintptr_t)__builtin_frame_address(0) - stack.low;
    return left < needed || left > stack.size;
}

/* Calls a function that takes up to 8 integers or pointers, and returns a pointer or nothing. The
   stack is not low during the call, so a function may pass itself. */
#define PJ_ON_LARGE_STACK(function, ...)                                                           \
    pj_call_on_large_stack((void (*)(void))(function), (const void *[8]){__VA_ARGS__})

void *pj_call_on_large_stack(void (*function)(void), const void *const arguments[8]);

/* The same call, on the present stack. */
void *pj_call_words(void (*function)(void), const void *const arguments[8]);

/* Unmaps the stacks that are kept for the next call, for a library that is being unloaded. */
void pj_release_stacks(void);
