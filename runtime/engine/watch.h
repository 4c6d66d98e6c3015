/* Tells which of a kernel's folded values keep changing, so that they can be left to run time.

   It sees only the launches that find no key, so the others pay nothing. A launch's block and grid
   count as values too. The caller does the locking. */
#pragma once

#include "../support/msgpack.h"

enum { PJ_MOST_VALUES = 32 };

typedef struct {
    bool is_changing; /* for good: it belongs in no key */
    uint8_t count;
    uint32_t seen[PJ_MOST_VALUES];
} pj_watched;

typedef struct {
    pj_watched *values;
    size_t count;
    bool is_guessing;      /* nobody asked for these values to be folded */
    bool folds_regardless; /* the caller cannot leave some changing value to run time */
    uint32_t keys, keys_at_last_drop;
    uint64_t table_bytes; /* of the large values that have varied, over all keys */
} pj_watch;

/* False if memory ran out. */
bool pj_watch_start(pj_watch *watch, size_t count, bool is_guessing);
void pj_watch_release(pj_watch *watch);

uint64_t pj_fingerprint(const void *bytes, size_t size);

/* False if it is one value too many. */
bool pj_watched_note(pj_watched *value, uint32_t fingerprint, int most);

/* The first three add the key. The folds of the first two are built before any time is measured. */
typedef enum {
    PJ_FIRST_KEY,
    PJ_EAGER_KEY,
    PJ_NEW_KEY,
    PJ_CHANGING, /* more values are changing now: make the key again without them, and look again */
    PJ_NO_ROOM,  /* run the generic kernel, and add nothing */
} pj_admission;

/* For a launch whose key was not found. The values that are known to be changing are not read. */
pj_admission pj_watch_admit(pj_watch *watch, const pj_bytes *values);
