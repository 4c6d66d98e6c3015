/* What the programs on the fake toolkit share. The worker's "binary" describes its job. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bundles.h"
#include "fake_toolkit.h"
#include "program.h"

#define KERNEL(name, ...) static fake_kernel name = {"generic", {__VA_ARGS__}}

#define REGISTER(kernel, bundle, architectures, ...)                                               \
    do {                                                                                           \
        static const void *const imports[] = {NULL, __VA_ARGS__};                                  \
        static proteus_function_v1 functions[architectures];                                       \
        static const proteus_unit_v1 unit = {bundle, sizeof bundle, functions, architectures, 0};  \
        for (int i = 0; i < architectures; i++)                                                    \
            functions[i] =                                                                         \
                (proteus_function_v1){&kernel, imports + 1, sizeof imports / sizeof *imports - 1}; \
        fake_define(&kernel);                                                                      \
        proteus_register_kernels_v1(&unit);                                                        \
    } while (0)

#define SCENARIO(name)                                                                             \
    if (count == 2 && strcmp(words[1], #name) == 0) return name(), 0

#define X(size) ((dim3){size, 1, 1})
#define STREAM(gpu) ((cudaStream_t)(0x100 + gpu))

/* DURATIONS is such as "generic 100 registers=128 50 n= 200": the first text that is found counts.
 */
static long duration_of(const char *text) {
    char word[64];
    long microseconds = 0;
    const char *rest = getenv("DURATIONS");
    for (int used; sscanf(rest, "%63s %ld%n", word, &microseconds, &used) == 2; rest += used)
        if (strstr(text, word)) break;
    return microseconds;
}
