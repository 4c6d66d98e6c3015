/* As much of msgpack as bundles, cache entries and the worker's messages need. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const uint8_t *data;
    size_t size;
} pj_bytes;

/* For printf's "%.*s". */
#define PJ_TEXT(bytes) (int)(bytes).size, (const char *)(bytes).data

pj_bytes pj_bytes_of(const char *text); /* nothing, if it is null */
bool pj_bytes_are(pj_bytes bytes, const char *text);

/* A packed value is the bytes from its start to the end of the message. Each reader checks kind and
   bounds, and gives nothing (null data, or `otherwise`) if they are wrong, so calls can be nested.
 */
pj_bytes pj_field(pj_bytes map, const char *name);
pj_bytes pj_contents(pj_bytes string_or_binary);
int64_t pj_integer(pj_bytes integer_or_bool, int64_t otherwise);
double pj_real(pj_bytes float64, double otherwise);

/* An array's elements: `count` of them, from `next` on. */
typedef struct {
    pj_bytes next;
    size_t count;
} pj_elements;

pj_elements pj_array(pj_bytes array);
pj_bytes pj_take(pj_elements *elements);

/* All zeros is an empty one. The caller frees `data`. */
typedef struct {
    uint8_t *data;
    size_t size, capacity;
    bool failed; /* memory ran out */
} pj_writer;

void pj_put_raw(pj_writer *writer, const void *data, size_t size);
void pj_put_nil(pj_writer *writer);
void pj_put_number(pj_writer *writer, uint64_t number);
void pj_put_real(pj_writer *writer, double number);
void pj_put_text(pj_writer *writer, const char *text);
void pj_put_binary(pj_writer *writer, pj_bytes bytes); /* nil, if its data is null */
void pj_put_array(pj_writer *writer, size_t count);
void pj_put_map(pj_writer *writer, size_t count);
