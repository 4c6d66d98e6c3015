#include "table.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { SHORT_KEY = 64 };

struct pj_row {
    uint64_t hash;
    size_t size;
    void *_Atomic value;
    unsigned char key[];
};

struct pj_rows {
    size_t capacity;
    pj_rows *outgrown; /* kept, since a thread may still be peeking at it */
    pj_row *_Atomic at[];
};

static uint64_t mix(uint64_t state, uint64_t word) {
    __uint128_t product = (__uint128_t)(state ^ word) * 0x9E3779B97F4A7C15u;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t hash_of(const unsigned char *key, size_t size) {
    uint64_t state = size, word;
    for (; size >= 8; key += 8, size -= 8) {
        memcpy(&word, key, 8);
        state = mix(state, word);
    }
    for (word = 0; size; size--) word = word << 8 | *key++;
    return mix(state, word);
}

/* A key has just been stored word by word, and memcmp's wider loads would wait for those stores. */
static inline bool holds(const pj_row *row, const unsigned char *key, size_t size) {
    if (row->size != size) return false;
    if (size > SHORT_KEY || size % 8) return memcmp(row->key, key, size) == 0;
    for (size_t i = 0; i < size; i += 8)
        if (memcmp(row->key + i, key + i, 8) != 0) return false;
    return true;
}

static inline pj_row *row_of(const pj_table *table, const void *key, size_t size) {
    pj_row *row = table->latest;
    if (!row || (size > SHORT_KEY && holds(row, key, size))) return row;
    const pj_rows *rows = table->rows;
    uint64_t hash = hash_of(key, size);
    for (size_t i = hash;; i++) {
        row = rows->at[i & (rows->capacity - 1)];
        if (!row || (row->hash == hash && holds(row, key, size))) return row;
    }
}

/* A launch usually ends here, with no call and so with no registers to save. */
static inline pj_row *latest_if_short(const pj_table *table, const void *key, size_t size) {
    pj_row *row = table->latest;
    return row && size <= SHORT_KEY && size % 8 == 0 && holds(row, key, size) ? row : NULL;
}

static __attribute__((noinline)) void *search(const pj_table *table, const void *key, size_t size,
                                              pj_row *_Atomic *latest) {
    pj_row *row = row_of(table, key, size);
    if (row && latest) atomic_store_explicit(latest, row, memory_order_release);
    return row ? row->value : NULL;
}

void *pj_table_find(pj_table *table, const void *key, size_t size) {
    const pj_row *row = latest_if_short(table, key, size);
    return row ? row->value : search(table, key, size, &table->latest);
}

void *pj_table_peek(const pj_table *table, const void *key, size_t size) {
    const pj_row *row = latest_if_short(table, key, size);
    return row ? row->value : search(table, key, size, NULL);
}

static void place(pj_rows *rows, pj_row *row) {
    size_t i = row->hash;
    while (rows->at[i & (rows->capacity - 1)]) i++;
    rows->at[i & (rows->capacity - 1)] = row;
}

static size_t capacity_of(const pj_rows *rows) { return rows ? rows->capacity : 0; }

static bool grow(pj_table *table) {
    pj_rows *old = table->rows;
    size_t capacity = old ? 2 * old->capacity : 8;
    pj_rows *rows = calloc(1, sizeof *rows + capacity * sizeof *rows->at);
    if (!rows) return false;
    rows->capacity = capacity;
    rows->outgrown = old;
    for (size_t i = 0; i < capacity_of(old); i++)
        if (old->at[i]) place(rows, old->at[i]);
    table->rows = rows;
    return true;
}

bool pj_table_add(pj_table *table, const void *key, size_t size, void *value) {
    pj_row *row = row_of(table, key, size);
    if (row) {
        row->value = value;
        return true;
    }
    if (2 * table->count >= capacity_of(table->rows) && !grow(table)) return false;
    if (!(row = malloc(sizeof *row + size))) return false;
    row->hash = hash_of(key, size);
    row->size = size;
    atomic_init(&row->value, value);
    memcpy(row->key, key, size);
    place(table->rows, row);
    table->count++;
    table->latest = row;
    return true;
}

int pj_table_visit(const pj_table *table, int (*visit)(void *, void *), void *data) {
    const pj_rows *rows = table->rows;
    int result = 0;
    for (size_t i = 0; i < capacity_of(rows) && !result; i++) {
        const pj_row *row = rows->at[i];
        if (row) result = visit(row->value, data);
    }
    return result;
}

void pj_table_clear(pj_table *table, void (*release)(void *)) {
    pj_rows *rows = table->rows;
    *table = (pj_table){0};
    for (size_t i = 0; i < capacity_of(rows); i++) {
        pj_row *row = rows->at[i];
        if (row) release(row->value);
        free(row);
    }
    while (rows) {
        pj_rows *outgrown = rows->outgrown;
        free(rows);
        rows = outgrown;
    }
}
