/* One function in one place (the host, or one CUDA context), with its specializations there. */
#pragma once

#include "../table.h"
#include "job.h"
#include "stats.h"

/* The start of every loaded specialization. */
typedef struct {
    const void *code; /* a function or a kernel's handle; null where generic code has to run */
} pj_variant;

typedef struct {
    pj_code code;
    pj_counters *counters;
    pj_table variants;
    _Atomic bool is_full;
    char *_Atomic failure; /* once a compile has failed, only the disk cache is asked */
    uint64_t *newest_key;
} pj_site;

/* How a target turns machine code into a variant. It is not stored, since any copy of the library
   may serve a site. */
typedef struct {
    const char *target, *python;
    pj_variant *(*load)(pj_site *site, pj_bytes binary, const void *data, pj_error *error);
    void (*discard)(pj_variant *variant); /* if another thread was faster */
    const void *data;
} pj_loader;

static inline pj_variant *pj_site_find(const pj_site *site, const pj_key *key) {
    return pj_table_peek(&site->variants, key->words, key->count * sizeof *key->words);
}

/* Makes the variant for a key that was not found; null means generic code. Unless this process had
   its machine code already, `event` becomes PJ_OTHER_LAUNCH. */
pj_variant *pj_site_add(pj_site *site, const pj_key *key, const pj_loader *loader, pj_event *event);
