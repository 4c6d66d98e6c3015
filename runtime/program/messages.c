#include "messages.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../support/files.h"
#include "process.h"
#include "stats.h"

/* One write keeps the lines of many ranks apart. */
static void say(const char *level, const char *text) {
    char *line;
    if (asprintf(&line, "proteus: %s%s\n", level, text) < 0) line = NULL;
    pj_write_all(STDERR_FILENO, pj_bytes_of(line ?: text));
    free(line);
}

static bool is_news(const char *text) {
    pj_lock();
    bool news = !pj_table_find(&pj_this->warnings, text, strlen(text));
    if (news) pj_table_add(&pj_this->warnings, text, strlen(text), pj_this);
    pj_unlock();
    return news;
}

void pj_warn(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) >= 0) {
        if (is_news(text)) say("warning: ", text);
        free(text);
    }
    va_end(arguments);
}

void pj_end_program(const char *name, const char *need, const char *reason) {
    char *text;
    pj_lock();
    int size = asprintf(&text, "cannot specialize %s%s: %s", name, need, reason);
    say("error: ", size < 0 ? reason : text);
    pj_stats_write_file();
    /* Output is flushed as by exit, but no destructor runs under the feet of other threads. */
    fcloseall();
    _exit(EXIT_FAILURE);
}

void pj_report_failure(const char *name, const char *reason) {
    pj_lock();
    bool must = pj_settings_in_force()->mode == PJ_ALWAYS;
    if (must || pj_settings_in_force()->forbid_compile)
        pj_end_program(name, must ? ", and jit is 'always'" : "", reason);
    pj_unlock();
    if (is_news(reason)) pj_warn("%s runs unspecialized: %s", name, reason);
}
