#include "cache_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../support/files.h"
#include "messages.h"

enum { MOST_BYTES = 256 << 20, SHARED_FOLDER = 02770, SHARED_FILE = 0660, ATTEMPTS = 5 };
enum { CAUTIOUSLY = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, TALLY_UNIT = 1024, NAME_BYTES = 96 };

#define NO_GROUP ((gid_t)(-1))
#define ADVICE "remove it, or set PROTEUS_CACHE_DIR to a private folder"

/* The way to one file. Each step is opened through the descriptor of the one that was checked
   before it, and none is kept for later, when on NFS it might be stale. */
typedef struct {
    const pj_folder *folder;
    int root, subfolder;
    gid_t group; /* that shares it */
    char path[600];
    bool is_unsafe;
    pj_error *error;
} route;

static bool is_listed(const char *list, uid_t user) {
    for (char *end; list && *list; list = end + (*end != 0))
        if (strtoull(list, &end, 10) == user && end != list) return true;
    return false;
}

static bool refuse(route *way, const char *kind, const char *reason) {
    way->is_unsafe = true;
    return pj_fail(way->error, "the cache %s %s %s", kind, way->path, reason);
}

static bool check_owner(route *way, const struct stat *status, gid_t group) {
    uid_t owner = status->st_uid;
    way->is_unsafe = owner != 0 && owner != geteuid() && status->st_gid != group &&
                     !is_listed(way->folder->trusted_uids, owner);
    return !way->is_unsafe ||
           pj_fail(way->error,
                   "%s in the cache is owned by user %u, who is not trusted; " ADVICE
                   ", or trust its owner with PROTEUS_CACHE_SHARED or PROTEUS_CACHE_TRUSTED_UIDS",
                   way->path, owner);
}

static bool check_folder(route *way, const struct stat *status) {
    if (S_ISLNK(status->st_mode))
        return refuse(way, "folder",
                      "is a symbolic link, which could be pointed at another's code; name the real "
                      "folder, or remove the link");
    if (S_ISDIR(status->st_mode) && (status->st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH)
        return refuse(way, "folder",
                      "is world-writable without the sticky bit, so anyone could put code in it; "
                      "run `chmod o-w` on it, or set PROTEUS_CACHE_DIR to a private folder");
    return check_owner(way, status, status->st_mode & S_IWOTH ? NO_GROUP : way->group);
}

static bool check_file(route *way, const struct stat *status) {
    if (!check_owner(way, status, way->group)) return false;
    bool by_strangers =
        status->st_mode & S_IWGRP && status->st_gid != way->group && status->st_gid != getegid();
    return !(by_strangers || status->st_mode & S_IWOTH) ||
           refuse(way, "file", "is writable by other users; " ADVICE);
}

static void descend(route *way, const char *name) {
    size_t used = strlen(way->path);
    snprintf(way->path + used, sizeof way->path - used, "/%s", name);
}

static void make_root(char *path, bool is_shared) {
    pj_make_parent_folders(path, 0700);
    if (mkdir(path, 0700) == 0 && is_shared) chmod(path, SHARED_FOLDER);
}

/* With "/" or "/." at its end, a link's name would stand for what it points to. */
static char *plain_path(const char *path) {
    size_t size = strlen(path);
    while (size > 1 && (path[size - 1] == '/' || memcmp(path + size - 2, "/.", 2) == 0)) size--;
    return strndup(path, size);
}

static bool open_root(route *way, bool make) {
    char *path = plain_path(way->folder->path);
    if (!path) return false;
    snprintf(way->path, sizeof way->path, "%s", path);
    if ((way->root = open(path, O_PATH | CAUTIOUSLY)) < 0 && errno == ENOENT && make) {
        make_root(path, way->folder->is_shared);
        way->root = open(path, O_PATH | CAUTIOUSLY);
    }
    free(path);
    struct stat status;
    if (way->root < 0 || fstat(way->root, &status)) return false;
    if (!S_ISDIR(status.st_mode) && !S_ISLNK(status.st_mode))
        return refuse(way, "folder", "is a file; name a folder");
    if (way->folder->is_shared && !(status.st_mode & S_IWOTH) &&
        (status.st_gid == getegid() || group_member(status.st_gid)))
        way->group = status.st_gid;
    return check_folder(way, &status);
}

static void name_draft(char draft[NAME_BYTES], const char *name) {
    uint64_t noise = (uint64_t)getpid() << 32 ^ (uintptr_t)draft;
    syscall(SYS_getrandom, &noise, sizeof noise, 0);
    snprintf(draft, NAME_BYTES, "%.64s.%016" PRIx64 ".tmp", name, noise);
}

static bool share(const route *way, int file, mode_t mode) {
    return way->group == NO_GROUP || (fchown(file, -1, way->group) == 0 && fchmod(file, mode) == 0);
}

/* Under its real name, a kill before the chmod would shut the group out for good. */
static void make_shared_subfolder(const route *way, const char *name) {
    char draft[NAME_BYTES];
    name_draft(draft, name);
    if (mkdirat(way->root, draft, 0700)) return;
    int made = openat(way->root, draft, O_RDONLY | O_DIRECTORY | CAUTIOUSLY);
    if (made < 0 || !share(way, made, SHARED_FOLDER) || renameat(way->root, draft, way->root, name))
        unlinkat(way->root, draft, AT_REMOVEDIR);
    if (made >= 0) close(made);
}

static bool open_subfolder(route *way, const char *file_name, bool make) {
    const char name[] = {file_name[0], file_name[1], 0};
    descend(way, name);
    way->subfolder = openat(way->root, name, O_PATH | CAUTIOUSLY);
    if (way->subfolder < 0 && errno == ENOENT && make) {
        if (way->group != NO_GROUP) make_shared_subfolder(way, name);
        else if (mkdirat(way->root, name, 0700) && errno != EEXIST) return false;
        way->subfolder = openat(way->root, name, O_PATH | CAUTIOUSLY);
    }
    struct stat status;
    return way->subfolder >= 0 && fstat(way->subfolder, &status) == 0 && check_folder(way, &status);
}

static void leave(const route *way) {
    if (way->subfolder >= 0) close(way->subfolder);
    if (way->root >= 0) close(way->root);
}

static bool read_file(route *way, const char *name, pj_bytes *contents) {
    descend(way, name);
    struct stat status;
    int file = openat(way->subfolder, name, O_RDONLY | CAUTIOUSLY);
    if (file < 0) {
        if (errno == EACCES && fstatat(way->subfolder, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            check_file(way, &status);
        return false;
    }
    bool fits = fstat(file, &status) == 0 && S_ISREG(status.st_mode) && check_file(way, &status) &&
                status.st_size <= MOST_BYTES;
    uint8_t *data = fits ? malloc(status.st_size + 1) : NULL;
    if (data && pj_read_all(file, data, status.st_size)) {
        *contents = (pj_bytes){data, status.st_size};
        if (way->folder->is_written) futimens(file, NULL); /* eviction goes by this time */
    } else {
        free(data);
    }
    close(file);
    return true;
}

bool pj_folder_read(const pj_folder *folder, const char *name, pj_bytes *contents,
                    pj_error *error) {
    route way = {folder, -1, -1, NO_GROUP, .error = error};
    *contents = (pj_bytes){0};
    bool opened = open_root(&way, false) && open_subfolder(&way, name, false) &&
                  read_file(&way, name, contents);
    if (!opened && !way.is_unsafe && folder->is_layer && (way.root < 0 || errno == EACCES))
        pj_warn("cannot read the cache layer %s (%m)", folder->path);
    leave(&way);
    return !way.is_unsafe;
}

static bool write_file(const route *way, const char *name, pj_bytes contents) {
    char draft[NAME_BYTES];
    name_draft(draft, name);
    int file = openat(way->subfolder, draft, O_WRONLY | O_CREAT | O_EXCL | CAUTIOUSLY, 0600);
    if (file < 0) return false;
    bool whole = share(way, file, SHARED_FILE) && pj_write_all(file, contents);
    whole &= close(file) == 0; /* NFS reports a full disk only now */
    if (whole && renameat(way->subfolder, draft, way->subfolder, name) == 0) return true;
    int reason = errno;
    unlinkat(way->subfolder, draft, 0);
    errno = reason;
    return false;
}

/* See proteus_py/cache/eviction.py. The next worker to store an entry makes room. */
static void add_to_tally(const route *way, size_t size) {
    int tally = openat(way->root, "proteus-py.tally", O_WRONLY | O_APPEND | CAUTIOUSLY);
    if (tally < 0) return;
    struct stat status;
    if (fstat(tally, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1)
        for (size_t done = 0; done < size; done += TALLY_UNIT)
            pj_write_all(tally, (pj_bytes){(const uint8_t *)"", 1});
    close(tally);
}

bool pj_folder_write(const pj_folder *folder, const char *name, pj_bytes contents,
                     pj_error *error) {
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) { /* someone may be deleting the folder */
        route way = {folder, -1, -1, NO_GROUP, .error = error};
        bool written = open_root(&way, true) && open_subfolder(&way, name, true) &&
                       write_file(&way, name, contents);
        if (written) add_to_tally(&way, contents.size);
        else if (!way.is_unsafe)
            pj_fail(error,
                    "cannot write to the cache in %s (%m), so the next run will compile again",
                    folder->path);
        leave(&way);
        if (written || way.is_unsafe) return written;
    }
    return false;
}
