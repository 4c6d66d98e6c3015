#include "msgpack.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

typedef enum { DAMAGED, OTHER, INTEGER, CONTENTS, ARRAY, MAP } kind;

/* The start of a value. `number` is the integer, or the count of the bytes or members that follow.
 */
typedef struct {
    kind kind;
    uint64_t number;
} head;

enum { NIL = 0xC0, BINARY = 0xC4, UNSIGNED = 0xCC, TEXT = 0xD9, ARRAY16 = 0xDC, MAP16 = 0xDE };
enum { SHORT_MAP = 0x80, SHORT_ARRAY = 0x90, SHORT_TEXT = 0xA0 };

static bool advance(pj_bytes *from, uint64_t size) {
    if (size > from->size) return false;
    from->data += size;
    from->size -= size;
    return true;
}

static head wide(pj_bytes *from, kind of, int size, bool is_signed) {
    const uint8_t *bytes = from->data;
    if (!advance(from, size)) return (head){DAMAGED, 0};
    uint64_t number = is_signed && bytes[0] >> 7 ? UINT64_MAX : 0;
    for (int i = 0; i < size; i++) number = number << 8 | bytes[i];
    return (head){of, number};
}

static head read_head(pj_bytes *from) {
    if (!from->size) return (head){DAMAGED, 0};
    uint8_t tag = from->data[0];
    advance(from, 1);
    switch (tag) {
    case 0x00 ... 0x7F:
    case 0xE0 ... 0xFF: return (head){INTEGER, (int8_t)tag};
    case SHORT_MAP ... SHORT_MAP + 15: return (head){MAP, tag - SHORT_MAP};
    case SHORT_ARRAY ... SHORT_ARRAY + 15: return (head){ARRAY, tag - SHORT_ARRAY};
    case SHORT_TEXT ... SHORT_TEXT + 31: return (head){CONTENTS, tag - SHORT_TEXT};
    case NIL: return (head){OTHER, 0};
    case 0xC2 ... 0xC3: return (head){INTEGER, tag & 1};
    case BINARY ... BINARY + 2: return wide(from, CONTENTS, 1 << (tag - BINARY), false);
    case 0xCA ... 0xCB: return wide(from, OTHER, 4 << (tag & 1), false);
    case UNSIGNED ... UNSIGNED + 7: return wide(from, INTEGER, 1 << (tag & 3), tag >= UNSIGNED + 4);
    case TEXT ... TEXT + 2: return wide(from, CONTENTS, 1 << (tag - TEXT), false);
    case ARRAY16 ... ARRAY16 + 1: return wide(from, ARRAY, 2 << (tag & 1), false);
    case MAP16 ... MAP16 + 1: return wide(from, MAP, 2 << (tag & 1), false);
    default: return (head){DAMAGED, 0};
    }
}

/* It counts and does not recurse, so no nesting can exhaust the stack. */
static pj_bytes after(pj_bytes value) {
    for (uint64_t left = 1; left; left--) {
        head next = read_head(&value);
        if (next.kind == DAMAGED || (next.kind == CONTENTS && !advance(&value, next.number)))
            return (pj_bytes){0};
        if (next.kind == ARRAY) left += next.number;
        if (next.kind == MAP) left += 2 * next.number;
    }
    return value;
}

pj_bytes pj_bytes_of(const char *text) {
    return (pj_bytes){(const uint8_t *)text, text ? strlen(text) : 0};
}

bool pj_bytes_are(pj_bytes bytes, const char *text) {
    return bytes.data && bytes.size == strlen(text) && memcmp(bytes.data, text, bytes.size) == 0;
}

pj_bytes pj_field(pj_bytes map, const char *name) {
    head start = read_head(&map);
    for (uint64_t left = start.kind == MAP ? start.number : 0; left && map.size; left--) {
        if (pj_bytes_are(pj_contents(map), name)) return after(map);
        map = after(after(map));
    }
    return (pj_bytes){0};
}

pj_bytes pj_contents(pj_bytes value) {
    head start = read_head(&value);
    bool fits = start.kind == CONTENTS && start.number <= value.size;
    return fits ? (pj_bytes){value.data, start.number} : (pj_bytes){0};
}

int64_t pj_integer(pj_bytes value, int64_t otherwise) {
    head start = read_head(&value);
    return start.kind == INTEGER ? (int64_t)start.number : otherwise;
}

static const uint8_t FLOAT64 = 0xCB;

double pj_real(pj_bytes packed, double otherwise) {
    uint64_t bits;
    if (packed.size <= sizeof bits || packed.data[0] != FLOAT64) return otherwise;
    memcpy(&bits, packed.data + 1, sizeof bits);
    bits = be64toh(bits);
    return *(double *)memcpy(&otherwise, &bits, sizeof bits);
}

pj_elements pj_array(pj_bytes array) {
    head start = read_head(&array);
    bool fits = start.kind == ARRAY && start.number <= array.size;
    return fits ? (pj_elements){array, start.number} : (pj_elements){0};
}

pj_bytes pj_take(pj_elements *elements) {
    if (!elements->count) return (pj_bytes){0};
    pj_bytes first = elements->next;
    *elements = (pj_elements){after(first), elements->count - 1};
    return first;
}

void pj_put_raw(pj_writer *writer, const void *data, size_t size) {
    if (writer->failed || !size) return;
    if (size > writer->capacity - writer->size) {
        size_t capacity = 2 * writer->capacity + size + 256;
        uint8_t *larger = realloc(writer->data, capacity);
        if ((writer->failed = !larger)) return;
        writer->data = larger;
        writer->capacity = capacity;
    }
    memcpy(writer->data + writer->size, data, size);
    writer->size += size;
}

static void put_tag(pj_writer *writer, uint8_t tag) { pj_put_raw(writer, &tag, 1); }

/* Takes the narrowest form from `tag` on, as Python does, so that both pack a value alike. */
static void put_wide(pj_writer *writer, uint8_t tag, int size, uint64_t number) {
    for (; size < 8 && number >> 8 * size; size *= 2) tag++;
    put_tag(writer, tag);
    while (size--) put_tag(writer, number >> 8 * size);
}

void pj_put_nil(pj_writer *writer) { put_tag(writer, NIL); }

void pj_put_number(pj_writer *writer, uint64_t number) {
    if (number < 0x80) put_tag(writer, number);
    else put_wide(writer, UNSIGNED, 1, number);
}

void pj_put_real(pj_writer *writer, double number) {
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    bits = htobe64(bits);
    pj_put_raw(writer, &FLOAT64, 1);
    pj_put_raw(writer, &bits, sizeof bits);
}

void pj_put_text(pj_writer *writer, const char *text) {
    size_t size = strlen(text);
    if (size < 32) put_tag(writer, SHORT_TEXT + size);
    else put_wide(writer, TEXT, 1, size);
    pj_put_raw(writer, text, size);
}

void pj_put_binary(pj_writer *writer, pj_bytes bytes) {
    if (bytes.data) put_wide(writer, BINARY, 1, bytes.size);
    else pj_put_nil(writer);
    pj_put_raw(writer, bytes.data, bytes.size);
}

void pj_put_array(pj_writer *writer, size_t count) {
    if (count < 16) put_tag(writer, SHORT_ARRAY + count);
    else put_wide(writer, ARRAY16, 2, count);
}

void pj_put_map(pj_writer *writer, size_t count) {
    if (count < 16) put_tag(writer, SHORT_MAP + count);
    else put_wide(writer, MAP16, 2, count);
}
