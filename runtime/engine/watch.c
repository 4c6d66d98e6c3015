#include "watch.h"

#include <stdlib.h>
#include <string.h>

enum { EAGER_KEYS = 4, MOST_GUESSED_VALUES = 4, KEYS_PER_DROP = 64, MOST_KEYS = 256 };

/* Each key holds copies of its tables, so large ones have less time to prove that they stay. */
enum { LARGE_VALUE_BYTES = 1 << 10, MOST_TABLE_BYTES = 32 << 20 };

bool pj_watch_start(pj_watch *watch, size_t count, bool is_guessing) {
    *watch = (pj_watch){calloc(count + 1, sizeof(pj_watched)), count, .is_guessing = is_guessing};
    return watch->values;
}

void pj_watch_release(pj_watch *watch) {
    free(watch->values);
    *watch = (pj_watch){0};
}

uint64_t pj_fingerprint(const void *bytes, size_t size) {
    uint64_t state = size + 1;
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, size - at < 8 ? size - at : 8);
        state = (state ^ word) * 0x9E3779B97F4A7C15u;
        state = (state ^ state >> 32) * 0xD6E8FEB86659FD93u + 1;
    }
    return state ^ state >> 32;
}

bool pj_watched_note(pj_watched *value, uint32_t fingerprint, int most) {
    for (int i = 0; i < value->count; i++)
        if (value->seen[i] == fingerprint) return true;
    if (value->count == most) return false;
    value->seen[value->count++] = fingerprint;
    return true;
}

pj_admission pj_watch_admit(pj_watch *watch, const pj_bytes *values) {
    int most = watch->is_guessing ? MOST_GUESSED_VALUES : PJ_MOST_VALUES;
    bool dropped = false, is_full = watch->keys >= MOST_KEYS;
    pj_watched *busiest = NULL;
    for (size_t i = 0; i < watch->count; i++) {
        pj_watched *value = &watch->values[i];
        if (value->is_changing) continue;
        bool fits = pj_watched_note(value, pj_fingerprint(values[i].data, values[i].size), most);
        if (value->count > 1 && values[i].size > LARGE_VALUE_BYTES)
            fits &= (watch->table_bytes += values[i].size) <= MOST_TABLE_BYTES;
        if (!fits || (is_full && value->count > 1)) dropped = value->is_changing = true;
        if (value->count > (busiest ? busiest->count : 1)) busiest = value;
    }
    /* Values that each change a little can still make many keys together. */
    if (!dropped && busiest && watch->keys - watch->keys_at_last_drop >= KEYS_PER_DROP)
        dropped = busiest->is_changing = true;
    if (dropped) {
        watch->keys_at_last_drop = watch->keys;
        return PJ_CHANGING;
    }
    if (is_full && watch->folds_regardless) return PJ_NO_ROOM;
    if (++watch->keys > EAGER_KEYS || watch->is_guessing) return PJ_NEW_KEY;
    return watch->keys == 1 ? PJ_FIRST_KEY : PJ_EAGER_KEY;
}
