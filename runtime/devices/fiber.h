/* Stacks that take turns on one thread. swapcontext would cost a system call for each turn. */
#pragma once

typedef struct {
    void *stack_pointer;
} pj_fiber;

/* The first switch to `fiber` calls start(argument), which must never return. */
void pj_fiber_prepare(pj_fiber *fiber, char *stack_top, void (*start)(void *), void *argument);

void pj_fiber_switch(pj_fiber *from, const pj_fiber *to);
