/* The settings: their one table, their parser and their defaults. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "../support/error.h"
#include "effort.h"

typedef enum { PJ_AUTO, PJ_ALWAYS, PJ_TUNE, PJ_OFF } pj_mode;

/* A few settings exist for only one kind of user. */
typedef enum { PJ_FOR_PYTHON = 1, PJ_FOR_PROGRAMS } pj_scope;

enum { PJ_MOST_LAYERS = 16 };

/* Its strings are never freed, so a copy stays good while another thread changes the original.
   Paths are absolute, or null. */
typedef struct {
    pj_scope scope; /* 0 until the environment has been read */
    pj_mode mode;
    pj_effort effort;
    bool disk_cache, cache_shared, forbid_compile, line_info, interpret;
    bool specialize_args, specialize_dims, specialize_launch_bounds, dump_ir;
    uint64_t cache_max_bytes, compile_threads, compile_milliseconds, compile_memory_bytes;
    uint64_t cpu_threads; /* 0 if it is unset */
    const char *candidate;
    const char *trace_output; /* topics, with semicolons between them */
    const char *cache_dir, *stats_file, *trace_file, *record_dir;
    const char *cache_layers[PJ_MOST_LAYERS + 1]; /* a null follows the last */
    const char *cache_trusted_uids;               /* with commas between them */
    const char *python;                           /* it may be a name to look for on PATH */
} pj_settings;

typedef struct {
    enum { PJ_AS_WORD, PJ_AS_SWITCH, PJ_AS_INTEGER, PJ_AS_SECONDS, PJ_AS_TEXT, PJ_AS_LAYERS } kept;
    const char *name;   /* by which Python converts a value to and from text */
    const char *wanted; /* what a message says that the value must be */
    const char *const *words;
    uint64_t least, most;
    const char *(*check)(const char *text); /* gives the text to keep, or null if it is wrong */
} pj_setting_type;

typedef struct {
    const char *name, *variable;
    const pj_setting_type *type;
    size_t offset;
    const char *initial; /* the default; null if the setting may be unset */
    pj_scope only;       /* 0 if everyone has it */
    const char *alias;   /* the variable of LLNL's Proteus, which counts if ours is unset */
} pj_setting;

/* `topics` is the setting `trace_output`. */
bool pj_has_topic(const char *topics, const char *topic);

/* The caller does the locking for all of these. */

/* The setting after `last`, or with null the first. Null at the end. */
const pj_setting *pj_setting_next(pj_scope scope, const pj_setting *last);
const pj_setting *pj_setting_named(pj_scope scope, const char *name, pj_error *error);

/* The defaults, and over them the environment. A wrong variable is reported and left out. */
pj_settings pj_settings_read(pj_scope scope, void (*report)(const char *problem));

/* `text` is spelled as in the environment, and null gives the default. A failure changes nothing.
 */
bool pj_setting_set(pj_settings *settings, const pj_setting *which, const char *text,
                    pj_error *error);

/* For a path that may hold a colon. */
bool pj_settings_add_layer(pj_settings *settings, const char *path);

/* Works as snprintf does. */
int pj_setting_print(const pj_settings *settings, const pj_setting *which, char *buffer,
                     size_t size);
