/* What each process leaves for `proteus-py run`, as proteus_py/cli/run_summary.py reads it. */
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "../program/process/process.h"
#include "meeting.h"

const bool pj_is_preloaded = true;

/* `run` cannot pass on the one signal that it cannot catch. */
__attribute__((constructor)) static void end_with_run(void) {
    const char *parent = getenv("_PROTEUS_RUN_PARENT");
    if (parent && atol(parent) == getppid()) prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static void put_kernel(pj_writer *writer, const pj_met_kernel *met) {
    bool is_extracted = met->extraction.state == PJ_EXTRACTED;
    pj_put_array(writer, 5);
    pj_put_binary(writer, pj_bytes_of(met->named->symbol));
    pj_put_number(writer, met->cost.launches);
    pj_put_real(writer, pj_cost_total(&met->cost));
    pj_put_number(writer, met->extraction.state != PJ_NOT_ORDERED);
    pj_put_binary(
        writer, pj_bytes_of(is_extracted ? met->extraction.refusal ?: met->kernel.problem : NULL));
}

/* Under a name of its own, since processes of several machines may share the folder. */
static void leave(const char *folder, const char *suffix, const void *data, size_t size) {
    char *path;
    if (!data || asprintf(&path, "%s/XXXXXX%s", folder, suffix) < 0) return;
    int file = mkstemps(path, strlen(suffix));
    if (file >= 0 && write(file, data, size) != (ssize_t)size) unlink(path);
    if (file >= 0) close(file);
    free(path);
}

void pj_sum_up(void) {
    const char *folder = getenv("_PROTEUS_RUN_FOLDER");
    const pj_met_kernel *newest = pj_newest_met;
    if (!folder || (newest ? newest->process != getpid() : !pj_this->kernels.rows)) return;
    size_t count = 0, size = proteus_stats_json(NULL, 0) + 64;
    for (const pj_met_kernel *each = newest; each; each = each->older) count++;
    pj_writer writer = {0};
    pj_put_array(&writer, count);
    for (const pj_met_kernel *each = newest; each; each = each->older) put_kernel(&writer, each);
    if (!writer.failed) leave(folder, ".kernels", writer.data, writer.size);
    char *stats = malloc(size);
    if (stats) proteus_stats_json(stats, size), leave(folder, ".json", stats, strlen(stats));
    free(stats);
    free(writer.data);
}
