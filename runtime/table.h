/* A hash table from byte strings to pointers. The caller does the locking. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct pj_row pj_row;

/* All zeros is an empty table. */
typedef struct {
    pj_row **rows;
    size_t capacity, count;
    pj_row *latest; /* a launch usually repeats the one before it, and then needs no hash */
} pj_table;

void *pj_table_find(pj_table *table, const void *key, size_t size);

/* Adds a key that is not in the table. False if memory ran out. */
bool pj_table_add(pj_table *table, const void *key, size_t size, void *value);

/* Stops at, and returns, the first nonzero result of `visit`. */
int pj_table_visit(const pj_table *table, int (*visit)(void *value, void *data), void *data);

/* `release` runs once the table is empty, so it may use the table. */
void pj_table_clear(pj_table *table, void (*release)(void *value));
