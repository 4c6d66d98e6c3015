/* Finds, makes and loads a site's specializations. */
#pragma once

#include "../../engine/autotuner/autotuner.h"
#include "../builds/binaries.h"
#include "../keys/key_policy.h"

/* The start of every loaded specialization. */
typedef struct {
    const void *code;      /* a function or a kernel's handle; null where generic code has to run */
    pj_counters *counters; /* of its launches */
    _Atomic bool is_pending; /* its load waits for the GPU to be idle */
    bool may_wait;           /* a block of the kernel may wait for another */
    pj_geometry geometry;
    const pj_behaviour *behaviour;
} pj_variant;

/* The way to the contents of one key's tables. All zeros is a new one. */
typedef struct {
    pj_bytes contents; /* the `tables` of a Job; they are never freed */
    _Atomic bool is_taken;
    pj_readback readback;
    unsigned readings;
    size_t sizes[PJ_MOST_TABLES];
    uint64_t fingerprints[PJ_MOST_TABLES];
    uint8_t changes[PJ_MOST_TABLES];
} pj_table_reading;

/* A table that changes with every launch shows that in a second reading. */
typedef enum { PJ_READ_TWICE, PJ_AWAITED } pj_table_trust;

/* A kernel's launch, while it is in hand. The functions are as those of a pj_host. */
typedef struct pj_gpu_launch pj_gpu_launch;
struct pj_gpu_launch {
    uint32_t grid[3];
    int multiprocessors;
    void *stream;
    bool waits_for_arrays; /* each launch does, to read them */
    bool (*serves)(pj_gpu_launch *launch, pj_variant *variant);
    pj_stage *(*stage)(pj_gpu_launch *launch, const pj_behaviour *behaviour);
    pj_step (*read_tables)(pj_gpu_launch *launch, pj_table_reading *reading,
                           const pj_behaviour *behaviour, pj_table_trust trust);
};

/* How a target turns machine code into a variant. It is not stored, since any copy of the library
   may serve a site. */
typedef struct {
    const char *target, *python;
    const char *model; /* of a GPU */
    pj_variant *(*load)(pj_site *site, const pj_binary *binary, const void *data, pj_error *error);
    void (*discard)(pj_variant *variant); /* if another thread was faster */
    const void *data;
    pj_gpu_launch *launch; /* null on the CPU */
} pj_loader;

static inline void *pj_site_find(const pj_site *site, const pj_key *key) {
    return pj_table_peek(&site->variants, key->words, key->count * sizeof *key->words);
}

/* Makes the variant for a key that was not found, under a key policy that is not tuned; null means
   generic code. Unless this process had its machine code already, `event` becomes PJ_OTHER_LAUNCH.
 */
pj_variant *pj_site_add(pj_site *site, const pj_key_policy *policy, const pj_key *key,
                        const pj_loader *loader, pj_event *event);

/* Null if it fails, which becomes an event. */
pj_variant *pj_site_load(pj_site *site, const pj_loader *loader, const pj_binary *binary,
                         pj_error *error);

/* Reports that its full fold cannot be built, and stops its compiles. */
void pj_site_give_up(pj_site *site, const pj_error *error);
