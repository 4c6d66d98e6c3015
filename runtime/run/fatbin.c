#include "fatbin.h"

#include <stdlib.h>
#include <string.h>

static const uint32_t MAGIC = 0xBA55ED50;
static const uint64_t LARGEST = 1ull << 32;

enum { VERSION_AT = 4, OWN_SIZE_AT = 6, SIZE_AT = 8, HEADER_SIZE_AT = 4, ARCHITECTURE_AT = 28 };

static uint64_t number_at(const void *start, size_t offset, size_t size) {
    uint64_t number = 0;
    return memcpy(&number, (const uint8_t *)start + offset, size), number;
}

size_t pj_fatbin_size(const void *header) {
    bool is_known = number_at(header, 0, 4) == MAGIC && number_at(header, VERSION_AT, 2) == 1 &&
                    number_at(header, OWN_SIZE_AT, 2) == PJ_FATBIN_HEADER_BYTES &&
                    number_at(header, SIZE_AT, 8) < LARGEST;
    return is_known ? PJ_FATBIN_HEADER_BYTES + number_at(header, SIZE_AT, 8) : 0;
}

pj_bytes pj_fatbin_entries(pj_bytes fatbin) {
    size_t size = fatbin.size < PJ_FATBIN_HEADER_BYTES ? 0 : pj_fatbin_size(fatbin.data);
    if (!size || size > fatbin.size) return (pj_bytes){0};
    return (pj_bytes){fatbin.data + PJ_FATBIN_HEADER_BYTES, size - PJ_FATBIN_HEADER_BYTES};
}

bool pj_fatbin_take(pj_bytes *rest, pj_fatbin_entry *entry) {
    if (rest->size < PJ_ENTRY_HEADER_BYTES) return false;
    uint64_t header = number_at(rest->data, HEADER_SIZE_AT, 4);
    uint64_t size = number_at(rest->data, SIZE_AT, 8);
    if (header < PJ_ENTRY_HEADER_BYTES || header > rest->size || size > rest->size - header)
        return false;
    *entry = (pj_fatbin_entry){number_at(rest->data, 0, 2),
                               number_at(rest->data, ARCHITECTURE_AT, 4),
                               {rest->data, header + size}};
    *rest = (pj_bytes){rest->data + header + size, rest->size - header - size};
    return true;
}

pj_bytes pj_entry_of_ptx(pj_bytes text) {
    uint8_t *made = calloc(1, PJ_ENTRY_HEADER_BYTES + text.size);
    if (!made) return (pj_bytes){0};
    made[0] = PJ_PTX_ENTRY;
    made[HEADER_SIZE_AT] = PJ_ENTRY_HEADER_BYTES;
    memcpy(made + SIZE_AT, &(uint64_t){text.size}, 8);
    memcpy(made + PJ_ENTRY_HEADER_BYTES, text.data, text.size);
    return (pj_bytes){made, PJ_ENTRY_HEADER_BYTES + text.size};
}
