#include "choices.h"

#include <inttypes.h>
#include <stdlib.h>

#include "../selection/verdict.h"
#include "contest.h"

static void print_value(FILE *file, const pj_fold *fold, pj_bytes value) {
    float single;
    double number;
    if (fold->kind == PJ_INTEGER_FOLD && value.size <= 8) {
        uint64_t bits = pj_load_word(value.data, value.size);
        int spare = 64 - 8 * value.size;
        if (fold->is_signed) fprintf(file, "%" PRId64, (int64_t)(bits << spare) >> spare);
        else fprintf(file, "%" PRIu64, bits);
    } else if (fold->kind == PJ_FLOAT_FOLD && value.size == sizeof single) {
        fprintf(file, "%g", *(float *)memcpy(&single, value.data, value.size));
    } else if (fold->kind == PJ_FLOAT_FOLD && value.size == sizeof number) {
        fprintf(file, "%g", *(double *)memcpy(&number, value.data, value.size));
    } else {
        fprintf(file, "<%zu bytes>", value.size);
    }
}

char *pj_describe_constants(const pj_job *job) {
    char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    if (!file) return NULL;
    const uint64_t *words = job->key->words;
    const char *separator = "";
    for (size_t i = 0; i < job->code->fold_count; i++) {
        const pj_fold *fold = &job->code->folds[i];
        pj_bytes value = pj_key_value(&words, fold);
        if (job->omitted[i] || !value.data) continue;
        fputs(separator, file);
        pj_print_escaped(file, fold->name);
        fputc('=', file);
        print_value(file, fold, value);
        separator = ", ";
    }
    fclose(file);
    return text;
}

void pj_print_choices(FILE *file, const pj_counters *counters) {
    bool any = false;
    for (const pj_contest *each = pj_this->oldest_contest; each; each = each->newer) {
        if (each->counters != counters || pj_contest_is_superseded(each)) continue;
        fprintf(file, "%s\n        {\"constants\": \"%s\", ", any ? "," : "[", each->constants);
        pj_verdict_print(file, &each->selection.verdict);
        fputc('}', file);
        any = true;
    }
    fputs(any ? "\n      ]" : "[]", file);
}

size_t pj_count_unsettled(void) {
    size_t count = 0;
    for (const pj_contest *each = pj_this->oldest_contest; each; each = each->newer)
        count += !each->selection.verdict.is_settled && !pj_contest_is_superseded(each);
    return count;
}
