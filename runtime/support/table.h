/* A hash table from byte strings to pointers. The caller does the locking, except that
   pj_table_peek may run while another thread adds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct pj_row pj_row;
typedef struct pj_rows pj_rows;

/* All zeros is an empty table. */
typedef struct {
    pj_rows *_Atomic rows;
    size_t count;
    pj_row *_Atomic latest; /* a launch usually repeats the one before it, and then needs no hash */
} pj_table;

void *pj_table_find(pj_table *table, const void *key, size_t size);

/* Finds without writing to the table, so threads that share it share its cache lines too. */
void *pj_table_peek(const pj_table *table, const void *key, size_t size);

/* Adds a key, or gives it a new value. False if memory ran out. */
bool pj_table_add(pj_table *table, const void *key, size_t size, void *value);

/* Stops at, and returns, the first nonzero result of `visit`. */
int pj_table_visit(const pj_table *table, int (*visit)(void *value, void *data), void *data);

/* `release` runs once the table is empty, so it may use the table. */
void pj_table_clear(pj_table *table, void (*release)(void *value));
