/* Walks the entries of a fatbin, and never reads outside the bytes that it is given. Their contents
   are left to proteus_py/ptx/fatbin.py, which also describes the format. */
#pragma once

#include "../support/msgpack.h"

enum { PJ_FATBIN_HEADER_BYTES = 16, PJ_ENTRY_HEADER_BYTES = 64 };
enum { PJ_PTX_ENTRY = 1, PJ_CUBIN_ENTRY = 2, PJ_LTO_ENTRY = 8 };

typedef struct {
    int kind;
    uint32_t architecture; /* such as 90; 0 for PTX that came as text */
    pj_bytes bytes;        /* with its header */
} pj_fatbin_entry;

/* Of the whole fatbin that has this header, or 0 if it is none. */
size_t pj_fatbin_size(const void *header);

/* What follows the header. */
pj_bytes pj_fatbin_entries(pj_bytes fatbin);

/* False at the end. If the fatbin is damaged, some of `rest` is then left. */
bool pj_fatbin_take(pj_bytes *rest, pj_fatbin_entry *entry);

/* The one entry of a fatbin that holds this text. The caller frees it. */
pj_bytes pj_entry_of_ptx(pj_bytes text);
