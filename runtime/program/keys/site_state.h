/* One function in one place (the host, or one CUDA context), with its specializations there. */
#pragma once

#include "../../engine/stats/counters.h"
#include "../../engine/watch.h"
#include "../../support/table.h"
#include "code.h"

typedef struct pj_site {
    pj_code code;
    pj_counters *counters;
    pj_table variants; /* or autotuners, as the key policy that ends the key says */
    const struct pj_key_policy *_Atomic policy;
    _Atomic unsigned settings_epoch; /* that the key policy is for, or 0 */
    bool is_kernel, is_unreadable;
    _Atomic bool is_full;
    _Atomic unsigned keys_without_result; /* the latest, in a row */
    char *_Atomic failure; /* once a compile has failed, only the disk cache is asked */

    /* Under the lock. */
    const struct pj_key_policy *newest_policy;
    pj_watch watch;
    uint64_t *newest_key;
    struct pj_observed *observed; /* see observed.h */
} pj_site;
