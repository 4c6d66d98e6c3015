#include "cache_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../support/files.h"

enum { SHARED_FOLDER = 02770, SHARED_FILE = 0660, TALLY_UNIT = 1024, NAME_BYTES = 96 };

#define NO_GROUP ((gid_t)(-1))
#define ADVICE "remove it, or set PROTEUS_CACHE_DIR to a private folder"

/* It follows no link, and does not wait for the other end of a pipe. */
static bool open_at(int folder, const char *name, int flags, pj_descriptor *opened,
                    struct stat *status) {
    int number = openat(folder, name, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    if (number < 0) return false;
    if (fstat(number, status)) return close(number), false;
    *opened = (pj_descriptor){number, status->st_dev, status->st_ino};
    return true;
}

/* On the main thread the program's own code has not run meanwhile, so a shared file system is
   spared the traffic of a check. */
static bool is_ours(pj_descriptor file) {
    struct stat now;
    return syscall(SYS_gettid) == getpid() ||
           (fstat(file.number, &now) == 0 && now.st_dev == file.device && now.st_ino == file.inode);
}

static void release(pj_descriptor file) {
    int reason = errno;
    if (is_ours(file)) close(file.number);
    errno = reason;
}

void pj_folder_close(const pj_folder *folder) { release(folder->descriptor); }

static bool is_listed(const char *list, uid_t user) {
    for (char *end; list && *list; list = end + (*end != 0))
        if (strtoull(list, &end, 10) == user && end != list) return true;
    return false;
}

/* `name` is empty for the folder itself. */
static bool check_owner(const pj_folder *folder, const char *name, const struct stat *status,
                        gid_t group, pj_error *unsafe) {
    uid_t owner = status->st_uid;
    return owner == 0 || owner == geteuid() || status->st_gid == group ||
           is_listed(folder->trust.uids, owner) ||
           pj_fail(unsafe,
                   "%s%s%s in the cache is owned by user %u, who is not trusted; " ADVICE
                   ", or trust its owner with PROTEUS_CACHE_SHARED or PROTEUS_CACHE_TRUSTED_UIDS",
                   folder->path, *name ? "/" : "", name, owner);
}

/* Closes the folder if it is not safe. */
static bool check_folder(const pj_folder *folder, const struct stat *status, pj_error *unsafe) {
    if (S_ISLNK(status->st_mode))
        pj_fail(unsafe,
                "the cache folder %s is a symbolic link, which could be pointed at another's code; "
                "name the real folder, or remove the link",
                folder->path);
    else if (S_ISDIR(status->st_mode) && (status->st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH)
        pj_fail(unsafe,
                "the cache folder %s is world-writable without the sticky bit, so anyone could put "
                "code in it; run `chmod o-w` on it, or set PROTEUS_CACHE_DIR to a private folder",
                folder->path);
    else if (check_owner(folder, "", status, status->st_mode & S_IWOTH ? NO_GROUP : folder->group,
                         unsafe))
        return true;
    return pj_folder_close(folder), false;
}

static bool check_file(const pj_folder *folder, const char *name, const struct stat *status,
                       pj_error *unsafe) {
    if (!check_owner(folder, name, status, folder->group, unsafe)) return false;
    bool by_strangers =
        status->st_mode & S_IWGRP && status->st_gid != folder->group && status->st_gid != getegid();
    return !(by_strangers || status->st_mode & S_IWOTH) ||
           pj_fail(unsafe, "%s/%s in the cache is writable by other users; " ADVICE, folder->path,
                   name);
}

static bool make_root(char *path, bool is_shared) {
    int reason = pj_make_parent_folders(path, 0700);
    if (mkdir(path, 0700) == 0) return !is_shared || chmod(path, SHARED_FOLDER) == 0;
    if (errno == ENOENT && reason) errno = reason;
    return errno == EEXIST;
}

/* With "/" or "/." at its end, a link's name would stand for what it points to. */
static char *plain_path(const char *path) {
    size_t size = strlen(path);
    while (size > 1 && (path[size - 1] == '/' || memcmp(path + size - 2, "/.", 2) == 0)) size--;
    return strndup(path, size);
}

bool pj_folder_open(const char *given, pj_trust trust, bool make, pj_folder *opened,
                    pj_error *unsafe) {
    *unsafe->text = 0;
    char *path = plain_path(given);
    if (!path) return false;
    opened->trust = trust;
    snprintf(opened->path, sizeof opened->path, "%s", path);
    struct stat status;
    bool is_open = open_at(AT_FDCWD, path, O_PATH, &opened->descriptor, &status) ||
                   (errno == ENOENT && make && make_root(path, trust.is_shared) &&
                    open_at(AT_FDCWD, path, O_PATH, &opened->descriptor, &status));
    free(path);
    if (!is_open) return false;
    if (!S_ISDIR(status.st_mode) && !S_ISLNK(status.st_mode)) {
        pj_folder_close(opened);
        return pj_fail(unsafe, "the cache folder %s is a file; name a folder", opened->path);
    }
    /* Only a member can give a file to a group, unless it is made in a folder of that group where
       anyone may write. */
    bool is_shared = trust.is_shared && !(status.st_mode & S_IWOTH) &&
                     (status.st_gid == getegid() || group_member(status.st_gid));
    opened->group = is_shared ? status.st_gid : NO_GROUP;
    return check_folder(opened, &status, unsafe);
}

static void name_draft(char draft[NAME_BYTES], const char *name) {
    uint64_t noise = (uint64_t)getpid() << 32 ^ (uintptr_t)draft;
    syscall(SYS_getrandom, &noise, sizeof noise, 0);
    snprintf(draft, NAME_BYTES, "%.*s.%016" PRIx64 ".tmp", (int)strcspn(name, "."), name, noise);
}

static bool share(const pj_folder *folder, int file, mode_t mode) {
    return folder->group == NO_GROUP ||
           (fchown(file, -1, folder->group) == 0 && fchmod(file, mode) == 0);
}

static bool make_subfolder(const pj_folder *parent, const char *name) {
    int root = parent->descriptor.number;
    if (parent->group == NO_GROUP) return mkdirat(root, name, 0700) == 0 || errno == EEXIST;
    /* Under its real name, a kill before the chmod would shut the group out for good. */
    char draft[NAME_BYTES];
    name_draft(draft, name);
    if (mkdirat(root, draft, 0700)) return false;
    pj_descriptor made;
    struct stat status;
    bool is_open = open_at(root, draft, O_RDONLY | O_DIRECTORY, &made, &status);
    if (!is_open || !share(parent, made.number, SHARED_FOLDER) || renameat(root, draft, root, name))
        unlinkat(root, draft, AT_REMOVEDIR); /* as a rule, another process was faster */
    if (is_open) release(made);
    return true;
}

bool pj_folder_open_below(const pj_folder *parent, const char *name, bool make, pj_folder *opened,
                          pj_error *unsafe) {
    *unsafe->text = 0;
    opened->trust = parent->trust;
    opened->group = parent->group;
    snprintf(opened->path, sizeof opened->path, "%.590s/%.8s", parent->path, name);
    int root = parent->descriptor.number;
    struct stat status;
    return (open_at(root, name, O_PATH, &opened->descriptor, &status) ||
            (errno == ENOENT && make && make_subfolder(parent, name) &&
             open_at(root, name, O_PATH, &opened->descriptor, &status))) &&
           check_folder(opened, &status, unsafe);
}

bool pj_folder_read(const pj_folder *folder, const char *name, bool touch, pj_bytes *contents,
                    pj_error *unsafe) {
    *unsafe->text = 0;
    *contents = (pj_bytes){0};
    pj_descriptor file;
    struct stat status;
    if (!open_at(folder->descriptor.number, name, O_RDONLY, &file, &status)) {
        if (errno == EACCES &&
            fstatat(folder->descriptor.number, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            check_file(folder, name, &status, unsafe);
        return !*unsafe->text && (errno == ELOOP || errno == ENXIO); /* a link, or a socket */
    }
    bool fits = S_ISREG(status.st_mode) && check_file(folder, name, &status, unsafe) &&
                status.st_size <= PJ_MOST_ENTRY_BYTES;
    uint8_t *data = fits ? malloc(status.st_size + 1) : NULL;
    if (data && pj_read_all(file.number, data, status.st_size)) {
        *contents = (pj_bytes){data, status.st_size};
        if (touch && is_ours(file)) futimens(file.number, NULL); /* by the server's own clock */
    } else {
        free(data);
    }
    release(file);
    return !*unsafe->text;
}

static bool discard(const pj_folder *folder, const char *name) {
    int reason = errno;
    unlinkat(folder->descriptor.number, name, 0);
    errno = reason;
    return false;
}

bool pj_folder_create(const pj_folder *folder, const char *name, pj_bytes contents) {
    pj_descriptor file;
    struct stat status;
    if (!open_at(folder->descriptor.number, name, O_WRONLY | O_CREAT | O_EXCL, &file, &status))
        return false;
    if (!share(folder, file.number, SHARED_FILE) || !pj_write_all(file.number, contents))
        return release(file), discard(folder, name);
    errno = EBADF;
    /* NFS reports a full disk only when the file is closed. */
    return (is_ours(file) && close(file.number) == 0) || discard(folder, name);
}

bool pj_folder_write(const pj_folder *folder, const char *name, pj_bytes contents) {
    char draft[NAME_BYTES];
    name_draft(draft, name);
    if (!pj_folder_create(folder, draft, contents)) return false;
    int at = folder->descriptor.number;
    return renameat(at, draft, at, name) == 0 ||
           (errno == EISDIR && unlinkat(at, name, AT_REMOVEDIR) == 0 &&
            renameat(at, draft, at, name) == 0) ||
           discard(folder, draft);
}

void pj_folder_add_size(const pj_folder *root, size_t size) {
    pj_descriptor tally;
    struct stat status;
    if (!open_at(root->descriptor.number, "proteus-py.tally", O_WRONLY | O_APPEND, &tally, &status))
        return;
    size_t units = (size + TALLY_UNIT - 1) / TALLY_UNIT;
    uint8_t *zeros = S_ISREG(status.st_mode) && status.st_nlink == 1 ? calloc(units, 1) : NULL;
    if (zeros) pj_write_all(tally.number, (pj_bytes){zeros, units});
    free(zeros);
    release(tally);
}
