/* How a module's functions say what went wrong. A compiler's message may not fit a pj_error. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* Replaces `*problem`, which may be among the arguments, and returns false. */
__attribute__((format(printf, 2, 3), cold)) static inline bool pj_refuse(char **problem,
                                                                         const char *format, ...) {
    char *earlier = *problem;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(problem, format, arguments) < 0) *problem = NULL;
    va_end(arguments);
    free(earlier);
    return false;
}
