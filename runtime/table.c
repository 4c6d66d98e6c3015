#include "table.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct pj_row {
    uint64_t hash;
    size_t size;
    void *value;
    unsigned char key[];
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

static bool holds(const pj_row *row, const void *key, size_t size) {
    return row->size == size && memcmp(row->key, key, size) == 0;
}

void *pj_table_find(pj_table *table, const void *key, size_t size) {
    if (!table->count) return NULL;
    if (holds(table->latest, key, size)) return table->latest->value;
    uint64_t hash = hash_of(key, size);
    for (size_t i = hash;; i++) {
        pj_row *row = table->rows[i & (table->capacity - 1)];
        if (!row) return NULL;
        if (row->hash == hash && holds(row, key, size)) {
            table->latest = row;
            return row->value;
        }
    }
}

static void place(pj_row **rows, size_t capacity, pj_row *row) {
    size_t i = row->hash;
    while (rows[i & (capacity - 1)]) i++;
    rows[i & (capacity - 1)] = row;
}

static bool grow(pj_table *table) {
    size_t capacity = table->capacity ? 2 * table->capacity : 8;
    pj_row **rows = calloc(capacity, sizeof *rows);
    if (!rows) return false;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->rows[i]) place(rows, capacity, table->rows[i]);
    free(table->rows);
    table->rows = rows;
    table->capacity = capacity;
    return true;
}

bool pj_table_add(pj_table *table, const void *key, size_t size, void *value) {
    if (2 * table->count >= table->capacity && !grow(table)) return false;
    pj_row *row = malloc(sizeof *row + size);
    if (!row) return false;
    row->hash = hash_of(key, size);
    row->size = size;
    row->value = value;
    memcpy(row->key, key, size);
    place(table->rows, table->capacity, row);
    table->count++;
    table->latest = row;
    return true;
}

int pj_table_visit(const pj_table *table, int (*visit)(void *, void *), void *data) {
    int result = 0;
    for (size_t i = 0; i < table->capacity && !result; i++)
        if (table->rows[i]) result = visit(table->rows[i]->value, data);
    return result;
}

void pj_table_clear(pj_table *table, void (*release)(void *)) {
    pj_table old = *table;
    *table = (pj_table){0};
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.rows[i]) release(old.rows[i]->value);
        free(old.rows[i]);
    }
    free(old.rows);
}
