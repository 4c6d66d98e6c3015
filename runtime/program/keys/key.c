#include "key.h"

#include <errno.h>
#include <stdlib.h>

#include "../process/messages.h"
#include "../process/process.h"

static size_t words_for(size_t bytes) { return (bytes + 7) / 8; }

void pj_key_free(pj_key *key) {
    int before = errno;
    free(key->words);
    errno = before;
}

/* Adds room for `size` bytes, with its padding cleared. */
static void *extend(pj_key *key, size_t size) {
    size_t start = key->count, count = start + words_for(size);
    if (count > key->capacity) {
        int before = errno;
        uint64_t *larger = malloc((count + PJ_KEY_ROOM) * sizeof *larger);
        errno = before;
        if (!larger) return NULL;
        memcpy(larger, key->words, start * sizeof *larger);
        pj_key_release(key);
        key->words = larger;
        key->capacity = count + PJ_KEY_ROOM;
    }
    if (size) key->words[count - 1] = 0;
    key->count = count;
    return key->words + start;
}

bool pj_key_append(pj_key *key, const void *bytes, size_t size) {
    void *place = extend(key, size);
    return place && memcpy(place, bytes, size);
}

bool pj_key_append_omitted(pj_key *key, const pj_fold *fold) {
    size_t size = fold->indirect ? sizeof *key->words : fold->size;
    void *place = extend(key, size);
    return place && memset(place, 0, size);
}

static void warn_of_size(const pj_code *code, pj_fold *fold) {
    if (fold->was_too_large) return;
    fold->was_too_large = true;
    pj_caller caller = pj_enter();
    pj_warn("%.*s is not folded into %.*s where it is larger than %d bytes", PJ_TEXT(fold->name),
            PJ_TEXT(code->name), PJ_MOST_FOLDED_BYTES);
    pj_leave(caller);
}

/* A count's type may be unsigned, but one with the top bit set need not be folded to be right. */
static size_t indirect_size(const pj_code *code, pj_fold *fold, void *const *arguments) {
    uint64_t count = 1, size;
    for (size_t i = 0; i < fold->factor_count; i++) {
        const pj_factor *factor = &fold->factors[i];
        const void *from = arguments[factor->argument];
        uint64_t given = factor->bytes == 4   ? pj_load_word(from, 4)
                         : factor->bytes == 8 ? pj_load_word(from, 8)
                                              : pj_load_word(from, factor->bytes);
        int64_t term;
        if (given >> (8 * factor->bytes - 1) ||
            __builtin_mul_overflow(given, factor->scale, &term) ||
            __builtin_add_overflow(term, factor->shift, &term) || term <= 0)
            return 0;
        if (__builtin_mul_overflow(count, term, &count)) count = UINT64_MAX;
    }
    if (!__builtin_mul_overflow(count, fold->size, &size) && size <= PJ_MOST_FOLDED_BYTES)
        return size;
    warn_of_size(code, fold);
    return 0;
}

/* Padding holds whatever the stack held, which would make a new key of each call. */
static void clear_padding(const pj_fold *fold, void *value, size_t size) {
    if (!fold->mask) return;
    size_t step = fold->mask_size;
    for (uint8_t *element = value; size; element += step, size -= step) {
        size_t i = 0;
        for (; i + 8 <= step; i += 8) {
            uint64_t word = pj_load_word(element + i, 8) & pj_load_word(fold->mask + i, 8);
            memcpy(element + i, &word, 8);
        }
        for (; i < step; i++) element[i] &= fold->mask[i];
    }
}

static bool append_direct(pj_key *key, const pj_fold *fold, const char *argument) {
    size_t start = key->count;
    if (!pj_key_append(key, argument + fold->offset, fold->size)) return false;
    clear_padding(fold, key->words + start, fold->size);
    return true;
}

bool pj_key_append_fold(pj_key *key, const pj_code *code, pj_fold *fold, void *const *arguments,
                        pj_fetch fetch, void *data) {
    const char *from = arguments[fold->argument];
    if (!fold->indirect) return append_direct(key, fold, from);
    from = (const char *)pj_load_word(from, sizeof from);
    size_t size = from ? indirect_size(code, fold, arguments) : 0;
    uint64_t *place = extend(key, sizeof *place + size);
    if (!place) return false;
    place[0] = size;
    if (!size) return true;
    pj_fetched result = PJ_FETCHED;
    if (fetch) result = fetch(place + 1, from + fold->offset, size, fold, arguments, data);
    else memcpy(place + 1, from + fold->offset, size);
    if (result == PJ_FETCHED) clear_padding(fold, place + 1, size);
    if (result == PJ_UNREADABLE) {
        place[0] = 0;
        key->count -= words_for(size);
    }
    return result != PJ_NOT_NOW;
}

pj_bytes pj_key_value(const uint64_t **words, const pj_fold *fold) {
    size_t size = fold->indirect ? *(*words)++ : fold->size;
    pj_bytes value = {size ? (const uint8_t *)*words : NULL, size};
    *words += words_for(size);
    return value;
}
