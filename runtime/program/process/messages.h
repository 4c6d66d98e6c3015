/* What the runtime says on standard error. */
#pragma once

#include <stdbool.h>

/* Warns, unless the same has been said. */
__attribute__((format(printf, 1, 2), cold)) void pj_warn(const char *format, ...);

void pj_say(const char *level, const char *text);

/* True the first time that it is asked of a text. */
bool pj_is_news(const char *text);
