/* The contents of a file in the disk cache (proteus_py/cache/entries.py). */
#pragma once

#include "../support/msgpack.h"

/* The packed value, or nothing if the file is damaged or belongs to another key. */
pj_bytes pj_entry_value(pj_bytes file, const char *key);

/* Writes a file whose value is these bytes. */
void pj_entry_put(pj_writer *writer, const char *key, pj_bytes bytes);
