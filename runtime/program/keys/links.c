#include "links.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <proteus/link.h>

#include "../../support/files.h"
#include "../../support/sha256.h"
#include "../process/failures.h"
#include "../process/process.h"

enum { MOST_BYTES = 1 << 30 };

bool pj_is_open(pj_bytes item) { return pj_array(pj_field(item, "externals")).count; }

void pj_links_put(pj_writer *writer, const pj_links *links) {
    pj_put_array(writer, links->count);
    for (; links; links = links->rest) {
        pj_put_map(writer, 3);
        pj_put_text(writer, "");
        pj_put_text(writer, "LinkInput");
        pj_put_text(writer, "kind");
        pj_put_text(writer, "");
        pj_put_text(writer, "data");
        pj_put_binary(writer, (pj_bytes){links->data, links->size});
    }
}

/* A worker knows an input by its digest. */
static void name_files(const pj_links *links, pj_error *error) {
    for (; links; links = links->rest) {
        uint8_t digest[PJ_DIGEST_BYTES];
        char label[32];
        pj_sha256(links->data, links->size, digest);
        int length =
            sprintf(label, "<input %02x%02x%02x%02x>", digest[0], digest[1], digest[2], digest[3]);
        for (size_t start = 0; links->name && start < strlen(error->text);) {
            pj_error before = *error;
            const char *found = strstr(before.text + start, label);
            if (!found) break;
            start = found - before.text;
            pj_fail(error, "%.*s%s%s", (int)start, before.text, links->name, found + length);
            start += strlen(links->name);
        }
    }
}

void pj_links_fail(const pj_links *links, const char *name, pj_error *error) {
    name_files(links, error);
    pj_end_program(name, ", which cannot run otherwise", error->text);
}

/* The caller holds the lock. */
static void publish(const pj_links *links) {
    pj_this->links = links;
    pj_this->settings_epoch = pj_this->settings_epoch + 1 ?: 1;
}

/* Takes `made`, which has only its contents so far. */
static void add(pj_links *made, const char *name) {
    pj_lock();
    const pj_links *rest = pj_this->links, *same = pj_this->newest_links;
    while (same && !(same->rest == rest && same->size == made->size &&
                     memcmp(same->data, made->data, made->size) == 0))
        same = same->made_before;
    if (same) {
        free(made);
    } else {
        made->rest = rest;
        made->made_before = pj_this->newest_links;
        made->name = name ? strdup(name) : NULL;
        made->count = 1 + (rest ? rest->count : 0);
        same = pj_this->newest_links = made;
    }
    publish(same);
    pj_unlock();
}

static pj_links *allocate(size_t size, const char **problem) {
    pj_links *made = size && size <= MOST_BYTES ? malloc(sizeof *made + size) : NULL;
    if (made) made->size = size;
    else
        *problem = !size ? "it is empty" : size > MOST_BYTES ? "it is over 1 GiB" : "out of memory";
    return made;
}

static const char *refusal(const char *name, const char *problem) {
    static _Thread_local pj_error error;
    if (!problem) return NULL;
    pj_fail(&error, "cannot link %s: %s", name, problem);
    return error.text;
}

const char *proteus_link_data(const void *data, size_t size) {
    pj_caller caller = pj_enter();
    const char *problem = NULL;
    pj_links *made = allocate(data ? size : 0, &problem);
    if (made) memcpy(made->data, data, size), add(made, NULL);
    pj_leave(caller);
    return refusal("the data", problem);
}

static pj_links *read_whole(int file, const char **problem) {
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode))
        return *problem = "it is not a file", NULL;
    pj_links *made = allocate(status.st_size, problem);
    if (made && !pj_read_all(file, made->data, made->size))
        return *problem = "it cannot be read", free(made), NULL;
    return made;
}

const char *proteus_link_file(const char *path) {
    if (!path) return refusal("a file", "its path is null");
    pj_caller caller = pj_enter();
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const char *problem = file < 0 ? strerror(errno) : NULL;
    pj_links *made = file < 0 ? NULL : read_whole(file, &problem);
    if (file >= 0) close(file);
    if (made) add(made, path);
    pj_leave(caller);
    return refusal(path, problem);
}

void proteus_link_reset(void) {
    pj_caller caller = pj_enter();
    pj_lock();
    publish(NULL);
    pj_unlock();
    pj_leave(caller);
}
