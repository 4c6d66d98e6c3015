#include "profiles.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../../support/clock.h"
#include "../../support/json.h"
#include "timeline.h"

static pj_bytes text_in(pj_bytes map, const char *name) { return pj_contents(pj_field(map, name)); }

static void print_axes(FILE *file, const char *name, const int64_t *sizes) {
    fprintf(file, ", \"%s\": [", name);
    for (int axis = 0; axis < 3; axis++) pj_print_size(file, axis ? ", " : "", sizes[axis] ?: -1);
    fputc(']', file);
}

static void print_identity(FILE *file, const pj_arrival *arrival) {
    pj_print_text(file, "\"key\": ", arrival->key);
    pj_print_text(file, ", \"target\": ", pj_bytes_of(arrival->target));
    fprintf(file, ", \"effort\": \"%s\", \"constants\": {%s}", arrival->effort, arrival->values);
    print_axes(file, "block", arrival->block);
    print_axes(file, "grid", arrival->grid);
}

static void print_resource_usage(FILE *file, const pj_arrival *arrival) {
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
        bool applies = i == 0 || strcmp(arrival->target, "cpu") != 0;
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

static void note_arrival(pj_counters *kernel, const char *key, const pj_arrival *arrival) {
    pj_count(kernel, arrival->was_stored ? PJ_DISK_HIT : PJ_COMPILE, 1);
    if (!arrival->was_stored)
        pj_count(kernel, PJ_COMPILE_NANOSECONDS, 1e9 * arrival->seconds + 0.5);
    pj_bytes cause = text_in(arrival->why, "cause");
    pj_timeline_add(arrival->was_stored ? PJ_DISK_EVENT : PJ_COMPILE_EVENT, kernel, key,
                    arrival->start, "%s%s%.*s",
                    *arrival->constants ? arrival->constants : arrival->candidate,
                    cause.size ? "; " : "", (int)cause.size, (const char *)cause.data ?: "");
}

static pj_profile *new_profile(pj_counters *kernel, const pj_arrival *arrival) {
    pj_profile made = {
        .counters = pj_counters_under(kernel),
        .origin = arrival->was_stored ? PJ_FROM_DISK : PJ_COMPILED,
        .compile_seconds = pj_real(pj_field(arrival->compiled, "seconds"), 0),
        .load_seconds = arrival->was_stored ? pj_clock() - arrival->start : 0,
    };
    snprintf(made.candidate, sizeof made.candidate, "%s", arrival->candidate);
    snprintf(made.key, sizeof made.key, "%.*s", (int)arrival->key.size,
             (const char *)arrival->key.data ?: "");
    note_arrival(kernel, made.key, arrival);
    size_t size;
    FILE *file = open_memstream(&made.members, &size);
    if (file) {
        print_identity(file, arrival);
        print_resource_usage(file, arrival);
        made.cause_at = ftell(file);
        print_cause(file, arrival->why);
    }
    pj_profile *kept = file && fclose(file) == 0 && made.counters ? malloc(sizeof *kept) : NULL;
    if (kept) return *kept = made, kept;
    free(made.counters);
    free(made.members);
    return NULL;
}

static void free_if_unused(pj_profile *profile) {
    if (profile->is_listed || !profile->is_released) return;
    TAILQ_REMOVE(&profile->kernel->profiles, profile, of_kernel);
    pj_counters_merge(profile->kernel, profile->counters);
    pj_counters_release(profile->kernel);
    free(profile->members);
    free(profile);
}

static void unlist(pj_stats *stats, pj_profile *profile) {
    TAILQ_REMOVE(&stats->listed, profile, of_listed);
    stats->listed_count--;
    stats->dropped_profiles += profile->origin != PJ_FROM_MEMORY;
    profile->is_listed = false;
    free_if_unused(profile);
}

pj_profile *pj_profile_add(pj_counters *kernel, const pj_arrival *arrival) {
    pj_stats *stats = kernel->stats;
    pj_stats_lock(stats);
    pj_profile *made = new_profile(kernel, arrival);
    if (made) {
        made->kernel = pj_counters_hold(kernel);
        made->front_end_seconds = kernel->front_end_seconds;
        kernel->front_end_seconds *= 0;
        made->is_listed = true;
        TAILQ_INSERT_TAIL(&kernel->profiles, made, of_kernel);
        TAILQ_INSERT_TAIL(&stats->listed, made, of_listed);
        if (++stats->listed_count > PJ_MOST_PROFILES) unlist(stats, TAILQ_FIRST(&stats->listed));
    }
    pj_stats_unlock(stats);
    return made;
}

void pj_profile_release(pj_profile *profile) {
    pj_stats *stats = profile->kernel->stats;
    pj_stats_lock(stats);
    profile->is_released = true;
    free_if_unused(profile);
    pj_stats_unlock(stats);
}

void pj_profile_name(pj_profile *profile, pj_candidate candidate) {
    if (!profile) return;
    pj_stats_lock(profile->kernel->stats);
    pj_candidate_name(candidate, profile->candidate);
    pj_stats_unlock(profile->kernel->stats);
}

pj_counters *pj_profile_loaded(pj_profile *profile, pj_counters *kernel, double start) {
    if (!profile) return kernel;
    pj_stats_lock(kernel->stats);
    profile->load_seconds += pj_clock() - start;
    pj_stats_unlock(kernel->stats);
    return profile->counters;
}

static bool is_shown(const pj_profile *profile) {
    return profile->is_listed &&
           (profile->origin != PJ_FROM_MEMORY || pj_launches(profile->counters, true));
}

static double saved_by(const pj_profile *profile) {
    if (!profile->seconds || !is_shown(profile)) return NAN;
    return pj_launches(profile->counters, true) * (profile->generic_seconds - profile->seconds);
}

double pj_profiles_saved(const pj_counters *kernel) {
    double sum = NAN;
    const pj_profile *each;
    TAILQ_FOREACH (each, &kernel->profiles, of_kernel) sum = pj_add_known(sum, saved_by(each));
    return sum;
}

void pj_profiles_print(FILE *file, const pj_counters *kernel) {
    static const char *const origins[] = {"compiled", "disk", "memory"};
    bool any = false;
    const pj_profile *each;
    TAILQ_FOREACH (each, &kernel->profiles, of_kernel) {
        if (!is_shown(each)) continue;
        fprintf(file, "%c\n        {%.*s", any ? ',' : '[', each->cause_at, each->members);
        if (each->origin == PJ_COMPILED) fputs(each->members + each->cause_at, file);
        else print_cause(file, (pj_bytes){0});
        pj_print_text(file, ",\n         \"candidate\": ", pj_bytes_of(each->candidate));
        pj_print_text(file, ", \"generic_key\": ",
                      pj_bytes_of(*each->generic_key ? each->generic_key : NULL));
        pj_print_text(file, ", \"origin\": ", pj_bytes_of(origins[each->origin]));
        pj_print_size(file, ", \"launches\": ", pj_launches(each->counters, true));
        pj_print_real(file, ", \"front_end_seconds\": ", each->front_end_seconds);
        pj_print_real(file, ", \"compile_seconds\": ", each->compile_seconds);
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

void pj_profiles_reset(pj_stats *stats) {
    for (pj_profile *each = TAILQ_FIRST(&stats->listed), *next; each; each = next) {
        next = TAILQ_NEXT(each, of_listed);
        each->origin = PJ_FROM_MEMORY;
        each->front_end_seconds *= 0;
        if (each->is_released) unlist(stats, each);
    }
    stats->dropped_profiles = 0;
}
