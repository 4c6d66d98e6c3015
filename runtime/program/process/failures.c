#include "failures.h"

#include <stdlib.h>
#include <unistd.h>

#include "messages.h"
#include "process.h"
#include "settings.h"

void pj_end_program(const char *name, const char *need, const char *reason) {
    char *text;
    pj_lock();
    int size = asprintf(&text, "cannot specialize %s%s: %s", name, need, reason);
    pj_say("error: ", size < 0 ? reason : text);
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
    if (!&pj_is_preloaded && pj_is_news(reason)) pj_warn("%s runs unspecialized: %s", name, reason);
}
