/* The disk cache: read-only layers, and one folder that is written. An entry appears whole by a
   rename, and one that fails its checks is a miss, so nothing here takes a lock. Claims and
   eviction are in proteus_py/cache. */
#pragma once

#include "cache_folder.h"
#include "../settings.h"

typedef struct {
    const char *layers[PJ_MOST_LAYERS + 1]; /* a null follows the last */
    const char *folder;                     /* null if there is none */
    uint64_t max_bytes;                     /* with 0 nothing is written */
    pj_trust trust;
    /* Hears of a folder that cannot be used, each time that it is met. */
    void (*warn)(void *context, const char *text);
    void *context;
} pj_cache;

pj_cache pj_cache_of(const pj_settings *settings, void (*warn)(void *, const char *),
                     void *context);

/* All is null after a miss. */
typedef struct {
    pj_bytes payload, value; /* see cache_entry.h */
    void *memory;            /* for the caller to free */
} pj_entry;

/* A key is 64 hexadecimal digits, and a suffix is one of proteus_py/cache/entries.py. Each function
   returns false, and touches `unsafe`, only if the cache is not safe to use. */

bool pj_cache_read(const pj_cache *cache, const char *key, const char *suffix, pj_entry *found,
                   pj_error *unsafe);

/* Looks only in `place`, which is the cache's folder or one of its layers. */
bool pj_cache_read_in(const pj_cache *cache, const char *place, const char *key, const char *suffix,
                      pj_entry *found, pj_error *unsafe);

/* `stored` gets the size of the file, or 0 if none was written. */
bool pj_cache_write(const pj_cache *cache, const char *key, const char *suffix, pj_bytes payload,
                    size_t *stored, pj_error *unsafe);

/* A tuning result is any bytes, and they are the `value` that is found. */
bool pj_cache_read_result(const pj_cache *cache, const char *key, pj_entry *found,
                          pj_error *unsafe);
bool pj_cache_write_result(const pj_cache *cache, const char *key, pj_bytes result,
                           pj_error *unsafe);
