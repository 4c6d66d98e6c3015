#include "profiles.h"

#include <math.h>
#include <stdlib.h>

#include "../engine/stopwatch.h"
#include "choices.h"
#include "events.h"
#include "../support/json.h"
#include "process.h"

enum { MOST_PROFILES = 1024 };

static pj_bytes text_in(pj_bytes map, const char *name) { return pj_contents(pj_field(map, name)); }

static void print_axes(FILE *file, const char *name, const uint32_t *sizes) {
    fprintf(file, ", \"%s\": [", name);
    for (int axis = 0; axis < 3; axis++)
        pj_print_size(file, axis ? ", " : "", sizes[axis] ? (int64_t)sizes[axis] : -1);
    fputc(']', file);
}

static void print_identity(FILE *file, const pj_job *job, const pj_arrival *arrival) {
    pj_print_text(file, "\"key\": ", arrival->key);
    pj_print_text(file, ", \"generic_key\": null, \"target\": ", pj_bytes_of(job->target));
    fprintf(file, ", \"effort\": \"%s\", \"constants\": ", pj_effort_name(job->effort ?: PJ_HIGH));
    pj_print_constants(file, job);
    const uint64_t *words = job->key->words;
    for (size_t i = 0; i < job->code->fold_count; i++) pj_key_value(&words, &job->code->folds[i]);
    pj_sizes sizes = {0};
    if (strcmp(job->target, "cpu") != 0) memcpy(&sizes, words, sizeof sizes);
    print_axes(file, "block", sizes.block);
    print_axes(file, "grid", sizes.grid);
}

static void print_figures(FILE *file, const pj_job *job, const pj_arrival *arrival) {
    static const char *const counts[] = {"calls", "registers", "spill_bytes", "stack_bytes",
                                         "shared_bytes"};
    pj_bytes compiled = arrival->compiled;
    fputs(",\n         \"stages\": {", file);
    pj_elements stages = pj_array(pj_field(compiled, "stages"));
    for (const char *separator = ""; stages.count; separator = ", ") {
        pj_elements stage = pj_array(pj_take(&stages));
        pj_print_text(file, separator, pj_contents(pj_take(&stage)));
        pj_print_real(file, ": ", pj_real(pj_take(&stage), 0));
    }
    pj_print_size(file, "}, \"ir_bytes\": ", (int64_t)text_in(compiled, "ir").size ?: -1);
    pj_print_size(file, ", \"ptx_bytes\": ", (int64_t)text_in(compiled, "ptx").size ?: -1);
    pj_print_size(file, ", \"binary_bytes\": ", text_in(compiled, "binary").size);
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        bool applies = i == 0 || strcmp(job->target, "cpu") != 0;
        fprintf(file, ", \"%s\": ", counts[i]);
        pj_print_size(file, "", applies ? pj_integer(pj_field(compiled, counts[i]), -1) : -1);
    }
    pj_print_real(file, ", \"occupancy\": ", pj_real(pj_field(compiled, "occupancy"), NAN));
}

static void print_cause(FILE *file, pj_bytes why) {
    pj_print_text(file, ",\n         \"cause\": ", text_in(why, "cause"));
    pj_print_text(file, ", \"nearest_key\": ", text_in(why, "nearest_key"));
    fputs(", \"changes\": [", file);
    pj_elements changes = pj_array(pj_field(why, "changes"));
    while (changes.count) {
        pj_bytes change = pj_take(&changes);
        pj_print_text(file, "{\"kind\": ", text_in(change, "kind"));
        pj_print_text(file, ", \"name\": ", text_in(change, "name"));
        pj_print_text(file, ", \"before\": ", text_in(change, "before"));
        pj_print_text(file, ", \"after\": ", text_in(change, "after"));
        fputs(changes.count ? "}, " : "}", file);
    }
    fputc(']', file);
}

static void note_arrival(const pj_job *job, pj_counters *kernel, const pj_arrival *arrival) {
    pj_count(kernel, arrival->was_stored ? PJ_DISK_HIT : PJ_COMPILE, 1);
    if (!arrival->was_stored)
        pj_count(kernel, PJ_COMPILE_NANOSECONDS, 1e9 * (pj_clock() - arrival->start));
    pj_job_digest key;
    snprintf(key.hex, sizeof key.hex, "%.*s", (int)arrival->key.size,
             (const char *)arrival->key.data ?: "");
    char *constants = pj_describe_constants(job, false);
    pj_bytes cause = text_in(arrival->why, "cause");
    pj_timeline_add(arrival->was_stored ? PJ_DISK_EVENT : PJ_COMPILE_EVENT, kernel, key.hex,
                    arrival->start, "%s%s%.*s", constants && *constants ? constants : "folded",
                    cause.size ? "; " : "", (int)cause.size, (const char *)cause.data ?: "");
    free(constants);
}

static pj_profile *new_profile(const pj_job *job, pj_counters *kernel, const pj_arrival *arrival) {
    pj_profile made = {
        .counters = pj_counters_under(kernel),
        .candidate = "folded",
        .origin = arrival->was_stored ? PJ_FROM_DISK : PJ_COMPILED,
        .compile_seconds = pj_real(pj_field(arrival->compiled, "seconds"), 0),
        .load_seconds = arrival->was_stored ? pj_clock() - arrival->start : 0,
    };
    size_t size;
    FILE *file = open_memstream(&made.members, &size);
    if (file) {
        print_identity(file, job, arrival);
        print_figures(file, job, arrival);
        made.cause_at = ftell(file);
        print_cause(file, arrival->why);
    }
    pj_profile *kept = file && fclose(file) == 0 && made.counters ? malloc(sizeof *kept) : NULL;
    if (kept) return *kept = made, kept;
    free(made.counters);
    free(made.members);
    return NULL;
}

pj_profile *pj_profile_add(const pj_job *job, pj_counters *kernel, const pj_arrival *arrival) {
    note_arrival(job, kernel, arrival);
    pj_lock();
    pj_profile *made = pj_this->profiles < MOST_PROFILES ? new_profile(job, kernel, arrival) : NULL;
    pj_profile **link = &kernel->oldest_profile;
    while (made && *link) link = &(*link)->newer;
    if (made) *link = made, pj_this->profiles++;
    else kernel->dropped_profiles++;
    pj_unlock();
    return made;
}

void pj_profile_name(pj_profile *profile, pj_candidate candidate) {
    pj_lock();
    if (profile) pj_candidate_name(candidate, profile->candidate);
    pj_unlock();
}

pj_counters *pj_profile_loaded(pj_profile *profile, pj_counters *kernel, double start) {
    if (!profile) return kernel;
    pj_lock();
    profile->load_seconds += pj_clock() - start;
    pj_unlock();
    return profile->counters;
}

static uint64_t launches_of(const pj_profile *profile) {
    return pj_counted(profile->counters, PJ_MEMORY_HIT) +
           pj_counted(profile->counters, PJ_OTHER_LAUNCH);
}

static bool is_listed(const pj_profile *profile) {
    return profile->origin != PJ_FROM_MEMORY || launches_of(profile);
}

static double saved_by(const pj_profile *profile) {
    if (!profile->seconds || !is_listed(profile)) return NAN;
    return launches_of(profile) * (profile->generic_seconds - profile->seconds);
}

double pj_profiles_saved(const pj_counters *kernel) {
    double sum = NAN;
    for (const pj_profile *each = kernel->oldest_profile; each; each = each->newer)
        sum = pj_add_known(sum, saved_by(each));
    return sum;
}

void pj_profiles_print(FILE *file, const pj_counters *kernel) {
    static const char *const origins[] = {"compiled", "disk", "memory"};
    bool any = false;
    for (const pj_profile *each = kernel->oldest_profile; each; each = each->newer) {
        if (!is_listed(each)) continue;
        fprintf(file, "%c\n        {%.*s", any ? ',' : '[', each->cause_at, each->members);
        if (each->origin == PJ_COMPILED) fputs(each->members + each->cause_at, file);
        else print_cause(file, (pj_bytes){0});
        fprintf(file, ",\n         \"candidate\": \"%s\", \"origin\": \"%s\"", each->candidate,
                origins[each->origin]);
        pj_print_size(file, ", \"launches\": ", launches_of(each));
        pj_print_real(
            file, ", \"front_end_seconds\": null, \"compile_seconds\": ", each->compile_seconds);
        pj_print_real(file, ", \"load_seconds\": ", each->load_seconds);
        pj_print_real(file, ",\n         \"seconds\": ", each->seconds ?: NAN);
        pj_print_real(file, ", \"generic_seconds\": ", each->generic_seconds ?: NAN);
        double cost = each->origin == PJ_COMPILED ? each->compile_seconds : 0;
        pj_print_real(file, ", \"saved_seconds\": ", saved_by(each) - cost);
        fputc('}', file);
        any = true;
    }
    fputs(any ? "\n      ]" : "[]", file);
}

void pj_profiles_reset(pj_counters *kernel) {
    kernel->dropped_profiles = 0;
    for (pj_profile *each = kernel->oldest_profile; each; each = each->newer) {
        each->origin = PJ_FROM_MEMORY;
        pj_counters_reset(each->counters);
    }
}
