#include "stats.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../../support/clock.h"
#include "../../support/json.h"
#include "arguments.h"
#include "identity.h"
#include "timeline.h"

static void add_counts(pj_totals *sum, const pj_counters *counters) {
    uint64_t hits = pj_counted(counters, PJ_MEMORY_HIT);
    sum->launches += hits + pj_counted(counters, PJ_OTHER_LAUNCH);
    sum->memory_hits += hits + pj_counted(counters, PJ_CACHED_FALLBACK);
    sum->compiles += pj_counted(counters, PJ_COMPILE);
    sum->disk_hits += pj_counted(counters, PJ_DISK_HIT);
    sum->compile_seconds += pj_counted(counters, PJ_COMPILE_NANOSECONDS) / 1e9;
    for (pj_reason reason = 0; reason < PJ_REASONS; reason++) {
        uint64_t count = pj_counted(counters, pj_fallback_for(reason));
        sum->by_reason[reason] += count;
        sum->fallbacks += count;
        sum->launches += count;
    }
}

pj_totals pj_stats_totals(pj_stats *stats, const char *name) {
    pj_totals sum = {.saved_seconds = NAN};
    pj_stats_lock(stats);
    const pj_counters *each = name ? pj_counters_find(stats, name) : TAILQ_FIRST(&stats->kernels);
    for (const pj_profile *profile; each; each = name ? NULL : TAILQ_NEXT(each, link)) {
        add_counts(&sum, each);
        TAILQ_FOREACH (profile, &each->profiles, of_kernel) add_counts(&sum, profile->counters);
        sum.saved_seconds = pj_add_known(sum.saved_seconds, pj_profiles_saved(each));
    }
    pj_stats_unlock(stats);
    return sum;
}

/* In whole nanoseconds, as the choice itself gives it. */
static double seconds_of(const pj_tuning_result *result, int index) {
    return (uint64_t)(pj_seconds_of(result, index) * 1e9 + 0.5) / 1e9;
}

/* Where several choices have measured one specialization, the newest speaks. */
static void share_measurements(const pj_choice_stats *choice) {
    const pj_tuning_result *result = &choice->search->result;
    const pj_profile *generic = choice->profiles[PJ_GENERIC_INDEX];
    double generic_seconds = seconds_of(result, PJ_GENERIC_INDEX);
    for (int i = PJ_FOLDED_INDEX; i < result->count; i++) {
        pj_profile *profile = choice->profiles[i];
        if (!profile || profile == generic) continue;
        if (generic) memcpy(profile->generic_key, generic->key, sizeof generic->key);
        if (!generic_seconds || !seconds_of(result, i)) continue;
        profile->seconds = seconds_of(result, i);
        profile->generic_seconds = generic_seconds;
    }
}

static void print_totals(FILE *file, const char *indent, pj_totals sum) {
    static const char *const names[] = {"launches", "compiles", "memory_hits", "disk_hits",
                                        "fallbacks"};
    uint64_t values[] = {sum.launches, sum.compiles, sum.memory_hits, sum.disk_hits, sum.fallbacks};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        fprintf(file, "%s\"%s", indent, names[i]);
        pj_print_size(file, "\": ", values[i]);
        fputs(",\n", file);
    }
    fputs(indent, file);
    pj_print_real(file, "\"compile_seconds\": ", sum.compile_seconds);
    fprintf(file, ",\n%s", indent);
    pj_print_real(file, "\"saved_seconds\": ", sum.saved_seconds - sum.compile_seconds);
}

static void print_choices(FILE *file, const pj_stats_source *source, const pj_counters *kernel) {
    bool any = false;
    for (size_t i = 0; i < source->choice_count; i++) {
        const pj_choice_stats *each = &source->choices[i];
        if (each->kernel != kernel || each->is_superseded) continue;
        fputc(any ? ',' : '[', file);
        pj_print_text(file, "\n        {\"constants\": ", pj_bytes_of(each->constants));
        fputs(", ", file);
        pj_ranking_print(file, each->search);
        fprintf(file, ", \"values\": {%s}}", each->values);
        any = true;
    }
    fputs(any ? "\n      ]" : "[]", file);
}

static void print_kernels(FILE *file, const pj_stats_source *source) {
    bool any = false;
    const pj_counters *kernel;
    TAILQ_FOREACH (kernel, &source->stats->kernels, link) {
        pj_totals sum = pj_stats_totals(source->stats, kernel->name);
        if (!pj_has_counts(sum)) continue;
        pj_print_text(file, any ? ",\n    " : "{\n    ", pj_bytes_of(kernel->name));
        fputs(": {\n", file);
        print_totals(file, "      ", sum);
        fputs(",\n      \"fallback_reasons\": {", file);
        const char *separator = "";
        for (pj_reason reason = 0; reason < PJ_REASONS; reason++) {
            if (!sum.by_reason[reason]) continue;
            pj_print_text(file, separator, pj_bytes_of(pj_reason_names[reason]));
            pj_print_size(file, ": ", sum.by_reason[reason]);
            separator = ", ";
        }
        pj_print_text(file, "},\n      \"language\": ",
                      pj_bytes_of(*kernel->language ? kernel->language : NULL));
        fputs(",\n      \"arguments\": ", file);
        pj_arguments_print(file, kernel->arguments);
        fputs(",\n      \"choices\": ", file);
        print_choices(file, source, kernel);
        fputs(",\n      \"specializations\": ", file);
        pj_profiles_print(file, kernel);
        fputs("\n    }", file);
        any = true;
    }
    fputs(any ? "\n  }" : "{}", file);
}

static void print_process(FILE *file, const pj_stats_source *source) {
    const pj_settings *settings = source->settings;
    pj_identity self = pj_identify();
    pj_print_text(file, ",\n  \"runtime\": ", pj_bytes_of(source->runtime));
    pj_print_text(file, ",\n  \"release\": ", pj_bytes_of(PJ_VERSION));
    pj_print_text(file, ",\n  \"process\": {\"id\": ", pj_bytes_of(self.id));
    pj_print_text(file, ", \"host\": ", pj_bytes_of(self.system.nodename));
    pj_print_size(file, ", \"pid\": ", self.pid);
    pj_print_size(file, ", \"rank\": ", self.rank);
    pj_print_text(file, ", \"program\": ", pj_bytes_of(source->program));
    pj_print_real(file, ", \"started\": ", source->stats->started);
    /* With a fixed number of decimals, a caller can ask for the length first, and then the text. */
    unsigned long long age = (pj_clock() - source->stats->birth) * 1e9;
    fprintf(file, ", \"seconds\": %llu.%09llu", age / 1000000000, age % 1000000000);
    fputs("},\n  \"caches\": [", file);
    const char *const *layer = settings->cache_layers, *separator = "";
    for (; settings->disk_cache && *layer; separator = ", ")
        pj_print_text(file, separator, pj_bytes_of(*layer++));
    if (settings->disk_cache && settings->cache_dir)
        pj_print_text(file, separator, pj_bytes_of(settings->cache_dir));
    pj_print_text(file, "],\n  \"record_dir\": ", pj_bytes_of(settings->record_dir));
}

static void print_events(FILE *file, const pj_stats *stats) {
    size_t count = pj_timeline_length(stats);
    for (size_t i = 0; i < count; i++) {
        const pj_timeline_event *each = pj_timeline_at(stats, i);
        fprintf(file, "%c\n    {\"kind\": \"%s\"", i ? ',' : '[', each->kind);
        pj_print_text(file, ", \"kernel\": ", pj_bytes_of(each->kernel));
        pj_print_text(file, ", \"key\": ", pj_bytes_of(each->key));
        pj_print_real(file, ", \"start\": ", each->start);
        pj_print_real(file, ", \"seconds\": ", each->seconds);
        pj_print_size(file, ", \"thread\": ", each->thread);
        pj_print_text(file, ", \"text\": ", pj_bytes_of(each->text));
        fputc('}', file);
    }
    fputs(count ? "\n  ]" : "[]", file);
}

char *pj_stats_json(const pj_stats_source *source) {
    pj_stats *stats = source->stats;
    char *text = NULL;
    size_t size, unsettled = 0;
    FILE *file = open_memstream(&text, &size);
    if (!file) return NULL;
    pj_stats_lock(stats);
    for (size_t i = 0; i < source->choice_count; i++) {
        const pj_choice_stats *each = &source->choices[i];
        share_measurements(each);
        unsettled += !each->search->result.is_settled && !each->is_superseded;
    }
    fputs("{\n  \"version\": 1,\n", file);
    print_totals(file, "  ", pj_stats_totals(stats, NULL));
    pj_print_size(file, ",\n  \"unsettled\": ", unsettled);
    print_process(file, source);
    pj_print_size(file, ",\n  \"dropped\": {\"specializations\": ", stats->dropped_profiles);
    pj_print_size(file, ", \"events\": ",
                  stats->event_count - stats->events_at_reset - pj_timeline_length(stats));
    fputs("},\n  \"kernels\": ", file);
    print_kernels(file, source);
    if (source->merges) fprintf(file, ",\n  \"merges\": %s", source->merges);
    fputs(",\n  \"events\": ", file);
    print_events(file, stats);
    fputs("\n}\n", file);
    pj_stats_unlock(stats);
    return fclose(file) == 0 ? text : (free(text), NULL);
}

void pj_stats_reset(pj_stats *stats) {
    pj_stats_lock(stats);
    pj_counters *kernel;
    pj_profile *profile;
    TAILQ_FOREACH (kernel, &stats->kernels, link) {
        pj_counters_reset(kernel);
        pj_arguments_reset(kernel->arguments);
        kernel->front_end_seconds *= 0;
        TAILQ_FOREACH (profile, &kernel->profiles, of_kernel) pj_counters_reset(profile->counters);
    }
    pj_profiles_reset(stats);
    stats->events_at_reset = stats->event_count;
    pj_stats_unlock(stats);
}
