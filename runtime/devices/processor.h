/* Host code is compiled for the processor's model and for the features that the system enables. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t words[16];
} pj_processor;

#if defined(__x86_64__)
#include <cpuid.h>

static inline pj_processor pj_this_processor(void) {
    pj_processor processor = {0};
    enum { A = 1, B = 2, C = 4, D = 8 };
    static const struct {
        unsigned leaf, part, kept;
    } questions[] = {{0, 0, B},  {1, 0, A | C | D},      {7, 0, B | C | D}, {7, 1, A | D},
                     {13, 1, A}, {0x80000001, 0, C | D}, {0x80000008, 0, B}};
    uint64_t *next = processor.words;
    for (size_t i = 0; i < sizeof questions / sizeof *questions; i++) {
        unsigned answer[4] = {0};
        __get_cpuid_count(questions[i].leaf, questions[i].part, answer, answer + 1, answer + 2,
                          answer + 3);
        for (int j = 0; j < 4; j++)
            if (questions[i].kept >> j & 1) *next++ = answer[j];
        if (questions[i].leaf == 1 && answer[2] & bit_OSXSAVE) {
            __asm__ volatile("xgetbv" : "=a"(answer[0]), "=d"(answer[3]) : "c"(0));
            *next++ = answer[0];
        }
    }
    return processor;
}

#else
#include <sys/auxv.h>

static inline pj_processor pj_this_processor(void) {
    pj_processor processor = {0};
    processor.words[0] = getauxval(AT_HWCAP);
    processor.words[1] = getauxval(AT_HWCAP2);
    if (processor.words[0] & HWCAP_CPUID)
        __asm__ volatile("mrs %0, midr_el1" : "=r"(processor.words[2]));
    return processor;
}
#endif
