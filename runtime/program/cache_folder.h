/* The files of one cache folder, under the rules of proteus_py/cache/{trust,folder}.py. */
#pragma once

#include "../support/error.h"
#include "../support/msgpack.h"

typedef struct {
    const char *path;
    bool is_layer;
    bool is_written;
    bool is_shared;
    const char *trusted_uids; /* with commas between them; or null */
} pj_folder;

/* `name` starts with a key. The caller frees `contents`, whose data is null if there is no such
   file. False means that it is not safe to use. */
bool pj_folder_read(const pj_folder *folder, const char *name, pj_bytes *contents, pj_error *error);

/* The file appears whole or not at all. */
bool pj_folder_write(const pj_folder *folder, const char *name, pj_bytes contents, pj_error *error);
