#include "choices.h"

#include <inttypes.h>
#include <stdlib.h>

#include "../engine/verdict.h"
#include "tuned_key.h"
#include "../support/json.h"
#include "profiles.h"

/* With as few digits as tell it from its neighbours, and a point whatever the locale. */
static void print_float(FILE *file, double number, bool is_single) {
    char text[40];
    for (int digits = 6; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if ((is_single ? strtof(text, NULL) : strtod(text, NULL)) == number) break;
    }
    for (const char *at = text; *at; at++) fputc(*at == ',' ? '.' : *at, file);
}

static void print_value(FILE *file, const pj_fold *fold, pj_bytes value) {
    float single;
    double number;
    if (fold->kind == PJ_INTEGER_FOLD && value.size <= 8) {
        uint64_t bits = pj_load_word(value.data, value.size);
        int spare = 64 - 8 * value.size;
        if (fold->is_signed) fprintf(file, "%" PRId64, (int64_t)(bits << spare) >> spare);
        else fprintf(file, "%" PRIu64, bits);
    } else if (fold->kind == PJ_FLOAT_FOLD && value.size == sizeof single) {
        print_float(file, *(float *)memcpy(&single, value.data, value.size), true);
    } else if (fold->kind == PJ_FLOAT_FOLD && value.size == sizeof number) {
        print_float(file, *(double *)memcpy(&number, value.data, value.size), false);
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

void pj_print_constants(FILE *file, const pj_job *job) {
    fputc('{', file);
    print_constants(file, job, true);
    fputc('}', file);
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

void pj_print_choices(FILE *file, const pj_counters *counters) {
    bool any = false;
    for (const pj_tuned_key *each = pj_this->oldest_tuned; each; each = each->newer) {
        if (each->counters != counters || pj_tuned_key_is_superseded(each)) continue;
        fputc(any ? ',' : '[', file);
        pj_print_text(file, "\n        {\"constants\": ", pj_bytes_of(each->constants));
        fputs(", ", file);
        pj_ranking_print(file, &each->search);
        fprintf(file, ", \"values\": {%s}}", each->values);
        any = true;
    }
    fputs(any ? "\n      ]" : "[]", file);
}

void pj_share_measurements(void) {
    for (const pj_tuned_key *each = pj_this->oldest_tuned; each; each = each->newer) {
        const pj_tuning_result *result = &each->search.result;
        double generic = pj_seconds_of(result, PJ_GENERIC_INDEX);
        for (int i = PJ_FOLDED_INDEX; generic && i < result->count; i++) {
            if (!each->binaries[i].profile || !pj_seconds_of(result, i)) continue;
            each->binaries[i].profile->seconds = pj_seconds_of(result, i);
            each->binaries[i].profile->generic_seconds = generic;
        }
    }
}

size_t pj_count_unsettled(void) {
    size_t count = 0;
    for (const pj_tuned_key *each = pj_this->oldest_tuned; each; each = each->newer)
        count += !each->search.result.is_settled && !pj_tuned_key_is_superseded(each);
    return count;
}
