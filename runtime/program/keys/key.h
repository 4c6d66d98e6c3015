/* The values that one call folds, as the words that its specialization is found by.

   A fold takes its bytes, padded to words. An indirect one starts with their count, which is 0 if
   it is left to run time. One that is omitted reads as zeros. A kernel's key goes on with a
   pj_sizes and its grid's size class, and every key ends with the address of its pj_key_policy. */
#pragma once

#include <string.h>

#include "code.h"

enum { PJ_MOST_FOLDED_BYTES = 64 << 10, PJ_KEY_ROOM = 128 };

typedef struct {
    uint64_t *words;
    size_t count, capacity;
    uint64_t room[PJ_KEY_ROOM];
} pj_key;

/* A launch's shape. The grid's axes that the kernel does not read are 0. */
typedef struct {
    uint32_t block[3], grid[3];
} pj_sizes;

/* The parts that the `specialize_` settings have switched off, as Tuning's words name them. */
typedef struct {
    bool no_values, no_dims, no_bounds;
} pj_switches;

typedef enum { PJ_FETCHED, PJ_UNREADABLE, PJ_NOT_NOW } pj_fetched;

/* Copies what an indirect fold points to. A null one stands for memcpy. */
typedef pj_fetched (*pj_fetch)(void *to, const void *from, size_t size, const pj_fold *fold,
                               void *const *arguments, void *data);

bool pj_key_append(pj_key *key, const void *bytes, size_t size);
bool pj_key_append_fold(pj_key *key, const pj_code *code, pj_fold *fold, void *const *arguments,
                        pj_fetch fetch, void *data);
bool pj_key_append_omitted(pj_key *key, const pj_fold *fold);
void pj_key_free(pj_key *key);

static inline uint64_t pj_load_word(const void *from, size_t size) {
    uint64_t word = 0;
    memcpy(&word, from, size);
    return word;
}

/* False if this call cannot be specialized. The key must be released either way. */
static inline bool pj_key_read(pj_key *key, const pj_code *code, const bool *omitted,
                               void *const *arguments, pj_fetch fetch, void *data) {
    key->words = key->room;
    key->count = 0;
    key->capacity = PJ_KEY_ROOM;
    for (size_t i = 0; i < code->fold_count; i++) {
        pj_fold *fold = &code->folds[i];
        const char *from = (const char *)arguments[fold->argument] + fold->offset;
        size_t size = key->count < key->capacity ? fold->plain_size : 0;
        if (__builtin_expect(omitted[i], 0)) {
            if (size - 1 < 8) key->words[key->count++] = 0;
            else if (!pj_key_append_omitted(key, fold)) return false;
        } else if (size == 4) key->words[key->count++] = pj_load_word(from, 4);
        else if (size == 8) key->words[key->count++] = pj_load_word(from, 8);
        else if (size == 1) key->words[key->count++] = pj_load_word(from, 1);
        else if (!pj_key_append_fold(key, code, fold, arguments, fetch, data)) return false;
    }
    return true;
}

/* pj_key_append, with no call, for whole words. */
static inline bool pj_key_append_words(pj_key *key, const void *words, size_t size) {
    if (key->count + size / 8 > key->capacity) return pj_key_append(key, words, size);
    memcpy(key->words + key->count, words, size);
    key->count += size / 8;
    return true;
}

static inline bool pj_key_end(pj_key *key, const void *policy) {
    if (key->count == key->capacity)
        return pj_key_append(key, &(const void *){policy}, sizeof policy);
    key->words[key->count++] = (uintptr_t)policy;
    return true;
}

static inline void pj_key_release(pj_key *key) {
    if (key->words != key->room) pj_key_free(key);
}

/* The value of the fold whose words start at `*words`, which then moves on to the next. */
pj_bytes pj_key_value(const uint64_t **words, const pj_fold *fold);
