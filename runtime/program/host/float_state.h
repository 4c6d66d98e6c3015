/* The calling thread's floating-point modes and exception flags. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)
/* The flags, with whatever shares their register. */
static inline uint64_t pj_float_status(void) {
    uint32_t status;
    __asm__ volatile("stmxcsr %0" : "=m"(status) : : "memory");
    return status;
}

static inline void pj_set_float_status(uint64_t status) {
    __asm__ volatile("ldmxcsr %0" : : "m"((uint32_t){status}) : "memory");
}

/* Whether results are rounded to nearest at full precision, subnormals are kept, and no exception
   traps. The spare lanes of a vector, or a branch that became a select, may raise any. */
static inline bool pj_has_default_float_modes(void) {
    enum { SSE_MODES = 0xFFC0, SSE_DEFAULT = 0x1F80, X87_MODES = 0xF3F, X87_DEFAULT = 0x33F };
    uint16_t x87;
    __asm__ volatile("fnstcw %0" : "=m"(x87));
    return (pj_float_status() & SSE_MODES) == SSE_DEFAULT && (x87 & X87_MODES) == X87_DEFAULT;
}

#else
static inline uint64_t pj_float_status(void) {
    uint64_t status;
    __asm__ volatile("mrs %0, fpsr" : "=r"(status) : : "memory");
    return status;
}

static inline void pj_set_float_status(uint64_t status) {
    __asm__ volatile("msr fpsr, %0" : : "r"(status) : "memory");
}

static inline bool pj_has_default_float_modes(void) {
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return !control;
}
#endif

/* Lowers the flags that have been raised since `before`. */
static inline void pj_restore_float_status(uint64_t before) {
    if (pj_float_status() != before) pj_set_float_status(before);
}
