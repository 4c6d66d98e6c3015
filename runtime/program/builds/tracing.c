#include "tracing.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../engine/stats/stats.h"
#include "../../support/files.h"
#include "../process/messages.h"
#include "../process/process.h"
#include "../process/settings.h"

#define DUMP_FOLDER ".proteus-dump/"

__attribute__((format(printf, 2, 3))) static void say(const char *topic, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) >= 0) pj_say(topic, text), free(text);
    va_end(arguments);
}

static void say_specialization(const char *name, const pj_arrival *a) {
    const int64_t *block = a->block, *grid = a->grid;
    char shape[160] = "";
    int size = 0;
    if (block[0])
        size = sprintf(shape, ", block %" PRId64 "x%" PRId64 "x%" PRId64, block[0], block[1],
                       block[2]);
    for (int axis = 0; axis < 3; axis++)
        if (grid[axis]) size += sprintf(shape + size, ", grid.%c %" PRId64, 'x' + axis, grid[axis]);
    say("specialization: ", "%s(%s)%s, for %s, %s", name, a->constants, shape, a->target,
        a->was_stored ? "from the disk cache" : "compiled");
}

static void dump(const char *name, pj_bytes key, pj_bytes ir) {
    char path[160];
    int end = sprintf(path, DUMP_FOLDER "%.100s", name);
    for (char *at = path + strlen(DUMP_FOLDER); *at; at++)
        if (!isalnum((unsigned char)*at)) *at = '_';
    sprintf(path + end, "-%.*s.ll", key.size < 16 ? (int)key.size : 16, (const char *)key.data);
    pj_make_parent_folders(path, 0777);
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (file < 0 || !pj_write_all(file, ir)) pj_warn("cannot write the IR to " DUMP_FOLDER ": %m");
    if (file >= 0) close(file);
}

void pj_trace_arrival(const char *name, const pj_arrival *arrival) {
    pj_lock();
    const pj_settings *settings = pj_settings_in_force();
    const char *topics = settings->trace_output;
    bool dumps = settings->dump_ir;
    pj_unlock();
    if (!topics && !dumps) return;
    pj_bytes ir = pj_contents(pj_field(arrival->compiled, "ir"));
    if (pj_has_topic(topics, "specialization") && strcmp(arrival->candidate, "generic") != 0)
        say_specialization(name, arrival);
    if (ir.size && pj_has_topic(topics, "ir-dump")) say("ir-dump: ", "%s\n%.*s", name, PJ_TEXT(ir));
    if (ir.size && dumps) dump(name, arrival->key, ir);
}

void pj_trace_totals(void) {
    const char *topics = pj_this->settings.trace_output;
    pj_stats *stats = &pj_this->stats;
    if (!topics || getpid() != stats->pid) return;
    pj_counters *each;
    if (pj_has_topic(topics, "kernel-trace"))
        TAILQ_FOREACH (each, &stats->kernels, link) {
            pj_totals own = pj_stats_totals(stats, each->name);
            say("kernel-trace: ", "%s: launches %" PRIu64 ", generic %" PRIu64 ", builds %" PRIu64,
                each->name, own.launches, own.fallbacks, own.compiles + own.disk_hits);
        }
    pj_totals all = pj_stats_totals(stats, NULL);
    if (pj_has_topic(topics, "cache-stats"))
        say("cache-stats: ", "memory hits %" PRIu64 ", disk hits %" PRIu64 ", compiles %" PRIu64,
            all.memory_hits, all.disk_hits, all.compiles);
}
