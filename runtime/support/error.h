/* How the runtime says what went wrong: a function returns false and fills a pj_error. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct {
    char text[1000];
} pj_error;

__attribute__((format(printf, 2, 3), cold)) static inline bool pj_fail(pj_error *error,
                                                                       const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return false;
}
