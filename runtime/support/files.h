/* Reads and writes that the program around us cannot notice. */
#pragma once

#include <sys/types.h>

#include "msgpack.h"

bool pj_read_all(int file, void *buffer, size_t size);

/* A closed pipe or `ulimit -f` gives false and errno, and not the signal that ends a program. */
bool pj_write_all(int file, pj_bytes bytes);

/* Those that lead to `path`, which is as it was afterwards. Returns 0 or the first error number. */
int pj_make_parent_folders(char *path, mode_t mode);

/* Moves a new descriptor off the number of a standard stream that the program has closed. */
int pj_above_standard_streams(int file);
