#include "arguments.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "../../support/json.h"

pj_argument *pj_argument_named(pj_argument **list, const char *name, pj_argument_kind kind,
                               const char *folded_by) {
    pj_argument **place = list;
    for (int count = 1; *place && ((*place)->kind != kind || strcmp((*place)->name, name)); count++)
        if (count < PJ_MOST_OBSERVED) place = &(*place)->next;
        else return NULL;
    if (!*place) {
        pj_argument *made = calloc(1, sizeof *made);
        if (!made || !(made->name = strdup(name))) return free(made), NULL;
        made->kind = kind;
        *place = made;
    }
    free((*place)->folded_by);
    (*place)->folded_by = folded_by ? strdup(folded_by) : NULL;
    return *place;
}

void pj_argument_note(pj_argument *a, const void *value, size_t size) {
    if (!a->launches++) {
        a->size = size;
        a->was_folded = a->folded_by;
        if (value && (a->first = malloc(size + 1))) memcpy(a->first, value, size);
    } else if (a->first && !value) {
        a->values.is_changing = true; /* it has outgrown a table */
    } else if (a->first && size == a->size && memcmp(a->first, value, size) == 0) {
        return;
    }
    if (a->first && !a->values.is_changing)
        a->values.is_changing =
            !pj_watched_note(&a->values, pj_fingerprint(value, size), PJ_MOST_VALUES);
}

static void print_number(FILE *file, pj_argument_kind kind, const void *bytes, size_t size) {
    union {
        uint64_t bits;
        float single;
        double real;
    } number = {0};
    memcpy(&number, bytes, size);
    int spare = 64 - 8 * size;
    double real = size == sizeof(float) ? number.single : number.real;
    if (kind == PJ_UNSIGNED) fprintf(file, "%" PRIu64, number.bits);
    else if (kind != PJ_REAL) fprintf(file, "%" PRId64, (int64_t)(number.bits << spare) >> spare);
    else pj_print_float(file, real, size == sizeof(float), 6);
}

/* Counts and sizes are all that the advice needs. Others may be a user's data, seeds or keys. */
static bool is_small_integer(const pj_argument *a) {
    uint64_t bits = 0;
    memcpy(&bits, a->first, a->size);
    int spare = 64 - 8 * a->size;
    int64_t number = (int64_t)(bits << spare) >> spare;
    return a->kind != PJ_REAL && (bits < PJ_LARGE_INTEGER || (a->kind == PJ_SIGNED && number < 0 &&
                                                              number > -PJ_LARGE_INTEGER));
}

static void print_first(FILE *file, const pj_argument *a) {
    fputc('"', file);
    if (a->kind == PJ_TABLE) {
        fprintf(file, "<%zu bytes>", a->size);
    } else if (a->first && a->kind == PJ_ARRAY_SHAPE) {
        for (size_t at = 0; at < a->size / 2; at += 8) {
            fputs(at ? ", " : "(", file);
            print_number(file, PJ_SIGNED, (const char *)a->first + at, 8);
        }
        fputs(a->size == 16 ? ",)" : ")", file);
    } else if (a->first && (a->was_folded || is_small_integer(a))) {
        print_number(file, a->kind, a->first, a->size);
    } else if (a->first) {
        fputs(a->kind == PJ_REAL ? "<float>" : "<large>", file);
    }
    fputc('"', file);
}

void pj_arguments_print(FILE *file, const pj_argument *list) {
    static const char *const kinds[] = {"integer", "integer", "float", "shape", "table"};
    bool any = false;
    for (const pj_argument *a = list; a; a = a->next) {
        if (!a->launches) continue;
        fputc(any ? ',' : '[', file);
        pj_print_text(file, "\n        {\"name\": ", pj_bytes_of(a->name));
        fprintf(file, ", \"kind\": \"%s\", \"first\": ", kinds[a->kind]);
        print_first(file, a);
        int64_t values = a->values.is_changing ? PJ_MOST_VALUES + 1 : a->values.count;
        pj_print_size(file, ", \"values\": ", values ?: -1);
        pj_print_size(file, ", \"watched\": ", a->launches);
        pj_print_text(file, ", \"folded_by\": ", pj_bytes_of(a->folded_by));
        fputc('}', file);
        any = true;
    }
    fputs(any ? "\n      ]" : "[]", file);
}

void pj_arguments_reset(pj_argument *list) {
    for (pj_argument *a = list; a; a = a->next) {
        free(a->first);
        a->first = NULL;
        a->launches = 0;
        a->values = (pj_watched){0};
    }
}

void pj_arguments_free(pj_argument *list) {
    for (pj_argument *a; (a = list); free(a)) {
        list = a->next;
        free(a->name);
        free(a->folded_by);
        free(a->first);
    }
}
