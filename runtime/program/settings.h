/* The settings, with the names, variables and rules of proteus_py/core/config.py. */
#pragma once

#include <stdint.h>

#include "../support/error.h"
#include "../engine/effort.h"

typedef enum { PJ_AUTO, PJ_ALWAYS, PJ_TUNE, PJ_OFF } pj_mode;

enum { PJ_MOST_LAYERS = 16 };

/* Paths are absolute, or null. */
typedef struct {
    bool loaded;
    pj_mode mode;
    pj_effort effort;
    bool disk_cache, cache_shared, forbid_compile;
    uint64_t cache_max_bytes, compile_threads, compile_milliseconds, compile_memory_bytes;
    char *candidate;
    char *cache_dir, *stats_file, *trace_file, *record_dir;
    char *cache_layers;       /* with colons between them */
    char *cache_trusted_uids; /* with commas between them */
    char *python;             /* it may be a name to look for on PATH */
} pj_settings;

/* The caller holds the lock. The first call reads the environment. */
const pj_settings *pj_settings_in_force(void);

/* The setting, or else the Python that proteus-cc recorded if it is still there, or else the one on
   PATH. The caller holds the lock. */
const char *pj_python_in_force(const char *recorded);
