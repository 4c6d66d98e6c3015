/* A file of the disk cache is a header with the format's version, a SHA-256 of the payload, and the
   payload: a msgpack array of the key and the value. Compiled code is followed in the array by the
   kernel's name and its target. */
#pragma once

#include "../../support/msgpack.h"

/* Nothing if the file is damaged, is of another format, or belongs to another key. */
pj_bytes pj_entry_payload(pj_bytes file, const char *key);

/* The packed value. */
pj_bytes pj_entry_value(pj_bytes payload);

/* Writes the whole file. */
void pj_entry_put(pj_writer *writer, pj_bytes payload);
