/* How many values each argument of a kernel took in its first launches, folded or not.
   proteus_py/inspection/advice makes advice of that. The caller holds the stats' lock. */
#pragma once

#include <stdio.h>

#include "../watch.h"

/* The launches after these pay nothing. */
enum { PJ_OBSERVED_LAUNCHES = 256, PJ_MOST_OBSERVED = 256, PJ_LARGEST_OBSERVED_TABLE = 4096 };

enum { PJ_LARGE_INTEGER = 1 << 24 }; /* inspection/advice/subjects.py has it too */

/* A shape is an array's extents and then its strides, as int64. dispatch/observing.py has these. */
typedef enum { PJ_SIGNED, PJ_UNSIGNED, PJ_REAL, PJ_ARRAY_SHAPE, PJ_TABLE } pj_argument_kind;

typedef struct pj_argument {
    struct pj_argument *next;
    char *name, *folded_by; /* the latter is null unless it is folded */
    pj_argument_kind kind;
    uint64_t launches;
    pj_watched values;
    void *first;
    size_t size;     /* of its first value */
    bool was_folded; /* that one was, so the stats have it anyway */
} pj_argument;

/* Finds or adds it in the list of a kernel's counters, which all kernels of one name share. Null
   if there is no room. */
pj_argument *pj_argument_named(pj_argument **list, const char *name, pj_argument_kind kind,
                               const char *folded_by);

/* With null for `value`, only the launch and the size are noted. */
void pj_argument_note(pj_argument *argument, const void *value, size_t size);

void pj_arguments_print(FILE *file, const pj_argument *list); /* a JSON array */
void pj_arguments_reset(pj_argument *list);
void pj_arguments_free(pj_argument *list);
