#include "tuning_result.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

bool pj_result_read(pj_tuning_result *v, const void *bytes, size_t size) {
    if (size != sizeof *v) return false;
    memcpy(v, bytes, size);
    bool sound = v->count >= 2 && v->count <= PJ_MOST_CANDIDATES && v->best < v->count &&
                 (uint8_t)v->owed.index < v->count && (uint8_t)v->half.index < v->count &&
                 v->times.count <= PJ_RECENT;
    for (int i = 0; sound && i < v->count; i++) {
        const pj_evidence *evidence = &v->entries[i].evidence;
        sound = pj_candidate_is_valid(v->entries[i].candidate) &&
                v->entries[i].safety <= PJ_DIFFERS &&
                evidence->gaps.count == (evidence->pairs < PJ_RECENT ? evidence->pairs : PJ_RECENT);
    }
    return sound;
}

bool pj_result_outranks(const pj_tuning_result *stored, const pj_tuning_result *ours) {
    if (stored->is_thorough != ours->is_thorough) return stored->is_thorough;
    if (stored->reopenings != ours->reopenings) return stored->reopenings > ours->reopenings;
    return stored->is_settled;
}

int pj_result_fastest(const pj_tuning_result *v, bool (*is_allowed)(pj_candidate)) {
    int fastest = PJ_GENERIC_INDEX;
    for (int i = PJ_FOLDED_INDEX; i < v->count; i++) {
        const pj_result_entry *each = &v->entries[i];
        float least = v->entries[fastest].time;
        if (each->safety <= PJ_AGREES && (!is_allowed || is_allowed(each->candidate)) &&
            each->time > 0 && (!least || each->time < least))
            fastest = i;
    }
    return fastest;
}

double pj_seconds_of(const pj_tuning_result *v, int index) {
    double seconds =
        pj_recent_median(&v->times) * v->entries[index].time / v->entries[v->best].time;
    return seconds > 0 && seconds < 1e9 ? seconds : 0;
}

/* Times are printed from integers, since the program's locale may have a decimal comma. */
void pj_result_print(FILE *file, const pj_tuning_result *v) {
    char name[PJ_CANDIDATE_NAME_BYTES];
    pj_candidate_name(v->entries[v->best].candidate, name);
    fprintf(file, "\"settled\": %s, \"winner\": \"%s\", \"seconds\": {",
            v->is_settled ? "true" : "false", name);
    const char *separator = "";
    for (int i = 0; i < v->count; i++) {
        double seconds = pj_seconds_of(v, i);
        if (!seconds) continue;
        pj_candidate_name(v->entries[i].candidate, name);
        uint64_t nanoseconds = seconds * 1e9 + 0.5;
        fprintf(file, "%s\"%s\": %" PRIu64 ".%09" PRIu64, separator, name, nanoseconds / 1000000000,
                nanoseconds % 1000000000);
        separator = ", ";
    }
    fputc('}', file);
}

static char model[128] = "CPU";

static void read_model(void) {
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file) return;
    char line[256];
    while (fgets(line, sizeof line, file) && sscanf(line, "model name : %127[^\n]", model) != 1 &&
           sscanf(line, "CPU part : %127[^\n]", model) != 1) {
    }
    fclose(file);
}

const char *pj_cpu_model(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_model);
    return model;
}
