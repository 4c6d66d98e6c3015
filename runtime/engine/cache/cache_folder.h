/* A cache folder or one of its subfolders, checked and held open for one operation. Files are
   opened through the descriptor that was checked, so nobody can swap the folder in between. None is
   kept for later: on NFS it would go stale when the cache is deleted.

   A function that returns false has either found something unsafe and filled `unsafe`, or left
   that empty and set errno. */
#pragma once

#include <sys/types.h>

#include "../../support/error.h"
#include "../../support/msgpack.h"

enum { PJ_MOST_ENTRY_BYTES = 256 << 20 };

/* Whose files may be run, besides this user's and root's. */
typedef struct {
    const char *uids; /* with commas between them; or null */
    int is_shared;    /* the members of the cache folder's group are trusted too */
} pj_trust;

/* A program may close every descriptor and use the numbers again, as daemons do, while one of our
   threads is at work. The file's identity tells whether the number is still ours. */
typedef struct {
    int number;
    dev_t device;
    ino_t inode;
} pj_descriptor;

typedef struct {
    pj_descriptor descriptor;
    pj_trust trust;
    gid_t group; /* that shares it, or -1 */
    char path[600];
} pj_folder;

bool pj_folder_open(const char *path, pj_trust trust, bool make, pj_folder *opened,
                    pj_error *unsafe);
bool pj_folder_open_below(const pj_folder *parent, const char *name, bool make, pj_folder *opened,
                          pj_error *unsafe);
void pj_folder_close(const pj_folder *folder);

/* The caller frees `contents`, which is empty for what cannot be an entry. `touch` marks the file
   as used, which eviction goes by. */
bool pj_folder_read(const pj_folder *folder, const char *name, bool touch, pj_bytes *contents,
                    pj_error *unsafe);

/* Of the processes that try, all but one fail with EEXIST. */
bool pj_folder_create(const pj_folder *folder, const char *name, pj_bytes contents);

/* The file appears whole or not at all. After a power cut, its checksum tells. */
bool pj_folder_write(const pj_folder *folder, const char *name, pj_bytes contents);

/* Adds to the running size of the cache, by which proteus_py/cache/eviction.py makes room. */
void pj_folder_add_size(const pj_folder *root, size_t size);
