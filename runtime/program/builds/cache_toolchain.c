#include "cache_toolchain.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../support/files.h"
#include "../../support/sha256.h"

enum { HEAD_BYTES = 4096 };

char *pj_python_path(const char *name) {
    if (strchr(name, '/')) return access(name, X_OK) == 0 ? strdup(name) : NULL;
    for (const char *folder = secure_getenv("PATH"); folder && *folder;) {
        int size = strcspn(folder, ":");
        char *path;
        if (asprintf(&path, "%.*s/%s", size, folder, name) < 0) return NULL;
        if (access(path, X_OK) == 0) return path;
        free(path);
        folder += size + (folder[size] != 0);
    }
    return NULL;
}

/* A fingerprint is the path, the size, and the digest of the start. */
static bool is_unchanged(pj_elements fingerprint) {
    pj_bytes name = pj_contents(pj_take(&fingerprint));
    int64_t size = pj_integer(pj_take(&fingerprint), -1);
    pj_bytes expected = pj_contents(pj_take(&fingerprint));
    if (!name.data || size < 0 || expected.size != PJ_DIGEST_BYTES) return false;
    char *path = strndup((const char *)name.data, name.size);
    int file = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    free(path);
    if (file < 0) return false;
    uint8_t head[HEAD_BYTES], digest[PJ_DIGEST_BYTES];
    size_t count = size < HEAD_BYTES ? size : HEAD_BYTES;
    struct stat status;
    bool same =
        fstat(file, &status) == 0 && status.st_size == size && pj_read_all(file, head, count);
    close(file);
    if (same) pj_sha256(head, count, digest);
    return same && memcmp(digest, expected.data, sizeof digest) == 0;
}

bool pj_toolchain_is_installed(pj_bytes note) {
    pj_elements files = pj_array(pj_field(note, "files"));
    bool same = files.count;
    while (same && files.count) same = is_unchanged(pj_array(pj_take(&files)));
    return same;
}
