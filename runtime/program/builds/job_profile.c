#include "job_profile.h"

#include <inttypes.h>
#include <stdlib.h>

#include "../../support/clock.h"
#include "../../support/json.h"
#include "tracing.h"

static void print_value(FILE *file, const pj_fold *fold, pj_bytes value) {
    float single;
    double number;
    if (fold->kind == PJ_INTEGER_FOLD && value.size <= 8) {
        uint64_t bits = pj_load_word(value.data, value.size);
        int spare = 64 - 8 * value.size;
        if (fold->is_signed) fprintf(file, "%" PRId64, (int64_t)(bits << spare) >> spare);
        else fprintf(file, "%" PRIu64, bits);
    } else if (fold->kind == PJ_FLOAT_FOLD && value.size == sizeof single) {
        pj_print_float(file, *(float *)memcpy(&single, value.data, value.size), true, 6);
    } else if (fold->kind == PJ_FLOAT_FOLD && value.size == sizeof number) {
        pj_print_float(file, *(double *)memcpy(&number, value.data, value.size), false, 6);
    } else {
        pj_job_digest digest;
        pj_digest_of(value.data, value.size, &digest);
        fprintf(file, "<%zu bytes, %.8s>", value.size, digest.hex);
    }
}

/* The names come from the job's own copy of the code, which outlives the library that held it. */
static void print_constants(FILE *file, const pj_job *job, bool as_json) {
    pj_elements folds = pj_array(pj_field(job->code->item, "folds"));
    const uint64_t *words = job->key->words;
    const char *separator = "";
    for (size_t i = 0; i < job->code->fold_count; i++) {
        const pj_fold *fold = &job->code->folds[i];
        pj_bytes name = pj_contents(pj_field(pj_take(&folds), "name"));
        pj_bytes value = pj_key_value(&words, fold);
        if (job->omitted[i] || !value.data) continue;
        if (as_json) pj_print_text(file, separator, name);
        else fprintf(file, "%s%.*s", separator, PJ_TEXT(name));
        fputs(as_json ? ": \"" : "=", file);
        print_value(file, fold, value);
        if (as_json) fputc('"', file);
        separator = ", ";
    }
}

char *pj_describe_constants(const pj_job *job, bool as_json) {
    char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    if (!file) return NULL;
    print_constants(file, job, as_json);
    fclose(file);
    return text;
}

pj_profile *pj_profile_job(const pj_job *job, pj_counters *kernel, pj_arrival arrival) {
    const uint64_t *words = job->key->words;
    for (size_t i = 0; i < job->code->fold_count; i++) pj_key_value(&words, &job->code->folds[i]);
    pj_sizes sizes = {0};
    if (strcmp(job->target, "cpu") != 0) memcpy(&sizes, words, sizeof sizes);
    for (int axis = 0; axis < 3; axis++)
        arrival.block[axis] = sizes.block[axis], arrival.grid[axis] = sizes.grid[axis];
    char *constants = pj_describe_constants(job, false), *values = pj_describe_constants(job, true);
    arrival.constants = constants ?: "";
    arrival.values = values ?: "";
    arrival.target = job->target;
    arrival.candidate = "folded";
    arrival.effort = pj_effort_name(job->effort ?: PJ_HIGH);
    arrival.seconds = pj_clock() - arrival.start;
    pj_profile *profile = pj_profile_add(kernel, &arrival);
    pj_trace_arrival(kernel->name, &arrival);
    free(constants);
    free(values);
    return profile;
}
