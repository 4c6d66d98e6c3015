/* The stats of a native program. */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "../engine/stats/stats_files.h"
#include "process/messages.h"
#include "process/process.h"
#include "process/settings.h"
#include "sites/tuned_key.h"

/* The caller holds the lock, and frees the choices. */
static pj_stats_source gather(char program[PATH_MAX]) {
    size_t count = 0;
    for (const pj_tuned_key *each = pj_this->oldest_tuned; each; each = each->newer) count++;
    pj_choice_stats *choices = calloc(count, sizeof *choices), *next = choices;
    for (const pj_tuned_key *each = pj_this->oldest_tuned; each && next; each = each->newer) {
        *next = (pj_choice_stats){each->counters, &each->tuner.search, each->constants,
                                  each->values, .is_superseded = pj_tuned_key_is_superseded(each)};
        for (int i = 0; i < PJ_MOST_CANDIDATES; i++) next->profiles[i] = each->binaries[i].profile;
        next++;
    }
    ssize_t size = readlink("/proc/self/exe", program, PATH_MAX - 1);
    if (size > 0) program[size] = '\0';
    return (pj_stats_source){
        &pj_this->stats, pj_settings_in_force(), "native", size > 0 ? program : NULL,
        choices,         choices ? count : 0,    NULL};
}

static void warn(const char *problem) { pj_warn("%s", problem); }

void pj_stats_write_file(void) {
    if (!pj_settings_in_force()->stats_file && !pj_settings_in_force()->trace_file) return;
    char program[PATH_MAX];
    pj_stats_source source = gather(program);
    pj_stats_write_files(&source, warn);
    free((void *)source.choices);
}

proteus_counts proteus_stats(const char *name) {
    pj_caller caller = pj_enter();
    pj_lock();
    pj_totals sum = pj_stats_totals(&pj_this->stats, name);
    pj_unlock();
    pj_leave(caller);
    return (proteus_counts){sum.launches,  sum.compiles,  sum.memory_hits,
                            sum.disk_hits, sum.fallbacks, .compile_seconds = sum.compile_seconds};
}

size_t proteus_stats_json(char *buffer, size_t size) {
    pj_caller caller = pj_enter();
    char program[PATH_MAX];
    pj_lock();
    pj_stats_source source = gather(program);
    char *text = pj_stats_json(&source);
    pj_unlock();
    size_t length = snprintf(buffer, buffer ? size : 0, "%s", text ?: "");
    free((void *)source.choices);
    free(text);
    pj_leave(caller);
    return length;
}

void proteus_reset_stats(void) {
    pj_caller caller = pj_enter();
    pj_lock();
    pj_stats_reset(&pj_this->stats);
    pj_unlock();
    pj_leave(caller);
}
