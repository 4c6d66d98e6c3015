#include "cache.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../devices/cuda.h"
#include "../../engine/cache/cache.h"
#include "cache_toolchain.h"
#include "../process/messages.h"
#include "../process/process.h"
#include "../process/settings.h"

enum { MOST_FOLDERS = PJ_MOST_LAYERS + 1 };

/* Until a compile has ended no toolchain is known, but a tuning result says already how long the
   kernel runs, and so whether the next run should compile. */
static const char NO_TOOLCHAIN[] = "none";

/* The settings as they were when an operation began. */
typedef struct {
    pj_cache disk;
    const char *python; /* its name */
    bool is_guessed;    /* nobody has said that this Python has proteus-py */
    bool forbid_compile;
} view;

/* The names of the toolchains whose code is welcome. */
typedef struct {
    const char *names[MOST_FOLDERS + 1];
    int count;
} toolchains;

static void warn(void *unused __attribute__((unused)), const char *text) { pj_warn("%s", text); }

static view view_for(const pj_job *job) {
    pj_lock();
    const pj_settings *settings = pj_settings_in_force();
    view now = {pj_cache_of(settings, warn, NULL), settings->python, false,
                settings->forbid_compile};
    pj_unlock();
    now.is_guessed = !now.python && !(job->python && access(job->python, X_OK) == 0);
    if (!now.python) now.python = now.is_guessed ? "python3" : job->python;
    return now;
}

static int layer_count(const pj_cache *disk) {
    int count = 0;
    while (disk->layers[count]) count++;
    return count;
}

/* The digest of the words, with a space between them. Without memory it is all zeros. */
static pj_job_digest key_for(const char *first, const char *second) {
    uint8_t digest[PJ_DIGEST_BYTES] = {0};
    char *text;
    int size = asprintf(&text, "%s %s", first, second);
    if (size >= 0) {
        pj_sha256(text, size, digest);
        free(text);
    }
    pj_job_digest key;
    for (int i = 0; i < PJ_DIGEST_BYTES; i++) sprintf(key.hex + 2 * i, "%02x", digest[i]);
    return key;
}

/* Each name is made once and stays, so that lookups can use it without the lock. */
static const char *kept(pj_table *table, const char *key, size_t size, pj_bytes name) {
    pj_lock();
    char *known = pj_table_find(table, key, size);
    if (!known && name.data && (known = strndup((const char *)name.data, name.size)) &&
        !pj_table_add(table, key, size, known)) {
        free(known);
        known = NULL;
    }
    pj_unlock();
    return known;
}

/* Nodes with either CUDA may share a cache. proteus_py/core/cuda_release.py chooses in this way. */
static const char *subject_of(const pj_job *job) {
    if (strcmp(job->target, "cpu") == 0) return "toolchain " PJ_VERSION " cpu";
    const char *chosen = getenv("PROTEUS_CUDA");
    bool is_12 = chosen && *chosen ? strcmp(chosen, "12") == 0 : pj_cuda_version() / 1000 == 12;
    return is_12 ? "toolchain " PJ_VERSION " gpu 12" : "toolchain " PJ_VERSION " gpu";
}

/* Adds the toolchains of the notes for one Python, or with "" of those for none. Once a note has
   been checked, the process keeps to it. `is_noted` becomes true if there is one, even outdated. */
static bool read_notes(const pj_cache *disk, const pj_job *job, const char *python,
                       toolchains *known, bool *is_noted, pj_error *error) {
    pj_job_digest key = key_for(subject_of(job), python);
    pj_table *checked = &pj_this->toolchains;
    const char *name = kept(checked, key.hex, sizeof key, (pj_bytes){0});
    if (name) return known->names[known->count++] = name, true;
    for (int i = layer_count(disk); i >= 0 && !(*python && known->count); i--) {
        const char *place = disk->layers[i] ?: disk->folder;
        pj_entry note = {0};
        if (place && !pj_cache_read_in(disk, place, key.hex, "pjt", &note, error)) return false;
        pj_bytes text = pj_contents(pj_field(note.value, "name"));
        *is_noted |= text.data != NULL;
        if (text.data && !*python) name = kept(checked, (const char *)text.data, text.size, text);
        else if (text.data && pj_toolchain_is_installed(note.value))
            name = kept(checked, key.hex, sizeof key, text);
        if (name && !(known->count && known->names[known->count - 1] == name))
            known->names[known->count++] = name;
        free(note.memory);
    }
    return true;
}

/* None, if only a worker can tell. */
static bool find_toolchains(const view *now, const pj_job *job, bool no_worker, toolchains *known,
                            pj_error *error) {
    known->count = 0;
    const pj_cache *disk = &now->disk;
    if (!disk->folder && !*disk->layers) return true;
    char *python = pj_python_path(now->python);
    bool is_noted = false, cannot_compile = no_worker || !python;
    bool is_safe = !python || read_notes(disk, job, python, known, &is_noted, error);
    free(python);
    if (is_safe && !known->count && (cannot_compile || (now->is_guessed && !is_noted)))
        return read_notes(disk, job, "", known, &is_noted, error);
    return is_safe;
}

static bool find(const pj_job *job, const pj_job_digest *digest, bool is_code, bool no_worker,
                 pj_stored *found, pj_error *error) {
    view now = view_for(job);
    toolchains known;
    pj_entry entry = {0};
    pj_job_digest key = {0};
    bool is_safe = find_toolchains(&now, job, no_worker, &known, error);
    if (!is_code) known.names[known.count++] = NO_TOOLCHAIN;
    for (int i = 0; i < known.count && is_safe && !entry.memory; i++) {
        key = key_for(digest->hex, known.names[i]);
        is_safe = is_code ? pj_cache_read(&now.disk, key.hex, "pjc", &entry, error)
                          : pj_cache_read_result(&now.disk, key.hex, &entry, error);
    }
    *found = (pj_stored){entry.value, entry.memory, key};
    return is_safe;
}

bool pj_cache_find(const pj_job *job, const pj_job_digest *digest, bool no_worker, pj_stored *found,
                   pj_error *error) {
    return find(job, digest, true, no_worker, found, error);
}

/* An unsafe folder is reported when code is looked for. */
pj_stored pj_cache_find_result(const pj_job *job, const pj_job_digest *digest) {
    pj_stored found;
    pj_error error;
    find(job, digest, false, false, &found, &error);
    return found;
}

void pj_cache_store_result(const pj_job *job, const pj_job_digest *digest, pj_bytes result) {
    view now = view_for(job);
    toolchains known;
    pj_error error;
    if (!now.disk.folder || !find_toolchains(&now, job, false, &known, &error)) return;
    pj_job_digest key = key_for(digest->hex, known.count ? known.names[0] : NO_TOOLCHAIN);
    if (!pj_cache_write_result(&now.disk, key.hex, result, &error)) pj_warn("%s", error.text);
}

/* As bytes, since a path need not be UTF-8. */
static void put_path(pj_writer *writer, const char *path) {
    pj_put_binary(writer, pj_bytes_of(path));
}

void pj_cache_put_fields(pj_writer *writer, const pj_job *job) {
    view now = view_for(job);
    const pj_cache disk = now.disk;
    char *python = pj_python_path(now.python);
    pj_put_text(writer, "cache_dir");
    put_path(writer, disk.folder);
    pj_put_text(writer, "cache_max_bytes");
    pj_put_number(writer, disk.max_bytes);
    pj_put_text(writer, "cache_layers");
    pj_put_array(writer, layer_count(&disk));
    for (int i = 0; disk.layers[i]; i++) put_path(writer, disk.layers[i]);
    pj_put_text(writer, "cache_shared");
    pj_put_number(writer, disk.trust.is_shared);
    pj_put_text(writer, "cache_trusted_uids");
    pj_put_text(writer, disk.trust.uids ?: "");
    pj_put_text(writer, "forbid_compile");
    pj_put_number(writer, now.forbid_compile);
    pj_put_text(writer, "note_for");
    pj_put_array(writer, 2);
    put_path(writer, python ?: "");
    pj_put_text(writer, PJ_VERSION);
    free(python);
}
