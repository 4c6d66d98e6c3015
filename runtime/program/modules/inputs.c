#include "inputs.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../support/files.h"
#include "../builds/cache_toolchain.h"
#include "../builds/job.h"

/* For the caller to free. */
static char *take_text(pj_elements *row) {
    pj_bytes text = pj_contents(pj_take(row));
    return text.data ? strndup((const char *)text.data, text.size) : NULL;
}

static long long nanoseconds(struct timespec time) {
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static bool has_digest(const char *path, size_t size, pj_bytes expected) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    void *contents = file < 0 ? NULL : malloc(size + 1);
    pj_job_digest digest;
    bool is_read = contents && pj_read_all(file, contents, size);
    if (is_read) pj_digest_of(contents, size, &digest);
    if (file >= 0) close(file);
    free(contents);
    return is_read && pj_bytes_are(expected, digest.hex);
}

/* As in proteus_py/core/snapshot.py, except that a folder whose stamp differs counts as changed. */
static bool is_file_unchanged(const char *path, pj_elements rest) {
    pj_bytes stamp = pj_contents(pj_take(&rest)), digest = pj_contents(pj_take(&rest));
    struct stat status;
    if (stat(path, &status) != 0) return !stamp.size;
    char now[96];
    sprintf(now, "%llu %lld %lld %lld", (unsigned long long)status.st_ino,
            (long long)status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim));
    return pj_bytes_are(stamp, now) ||
           (S_ISREG(status.st_mode) && has_digest(path, status.st_size, digest));
}

/* `names` have slashes between them. */
static bool is_among(const char *name, pj_bytes names) {
    size_t size = strlen(name);
    const uint8_t *end = names.data + names.size;
    for (const uint8_t *at = names.data; at < end && (at = memmem(at, end - at, name, size)); at++)
        if ((at == names.data || at[-1] == '/') && (at + size == end || at[size] == '/'))
            return true;
    return false;
}

static bool still_lacks(const char *path, pj_elements rest) {
    pj_bytes names = pj_contents(pj_take(&rest));
    DIR *folder = opendir(path);
    if (!folder) return true;
    struct dirent *entry;
    while ((entry = readdir(folder)) && !is_among(entry->d_name, names)) continue;
    closedir(folder);
    return !entry;
}

static bool has_same_value(const char *variable, pj_elements rest) {
    return pj_bytes_are(pj_contents(pj_take(&rest)), getenv(variable) ?: "");
}

static bool is_absent(const char *program, pj_elements rest __attribute__((unused))) {
    char *path = pj_python_path(program);
    bool is_found = path;
    free(path);
    return !is_found;
}

static bool is_same_program(const char *program, pj_elements rest) {
    char *path = pj_python_path(program), now[64] = "";
    struct stat status;
    if (path && stat(path, &status) == 0)
        sprintf(now, "%lld %lld", (long long)status.st_size, nanoseconds(status.st_mtim));
    free(path);
    return pj_bytes_are(pj_contents(pj_take(&rest)), now);
}

/* Each row starts with a name. */
static bool holds_for_all(pj_bytes table, bool (*holds)(const char *name, pj_elements rest)) {
    pj_elements rows = pj_array(table);
    bool fine = rows.next.data;
    while (fine && rows.count) {
        pj_elements row = pj_array(pj_take(&rows));
        char *name = take_text(&row);
        fine = name && holds(name, row);
        free(name);
    }
    return fine;
}

/* A machine that lacks the compiler takes what another has built. */
bool pj_inputs_are_current(pj_bytes inputs) {
    pj_bytes snapshot = pj_field(inputs, "snapshot"), compilers = pj_field(inputs, "compilers");
    return holds_for_all(pj_field(inputs, "variables"), has_same_value) &&
           (holds_for_all(compilers, is_same_program) || holds_for_all(compilers, is_absent)) &&
           holds_for_all(pj_field(snapshot, "files"), is_file_unchanged) &&
           holds_for_all(pj_field(snapshot, "missing"), still_lacks);
}
