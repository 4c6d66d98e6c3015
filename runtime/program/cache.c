#include "cache.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cache_entry.h"
#include "cache_folder.h"
#include "cache_toolchain.h"
#include "messages.h"
#include "process.h"

enum { MOST_FOLDERS = PJ_MOST_LAYERS + 1 };

/* Until a compile has ended no toolchain is known, but a tuning result says already how long the
   kernel runs, and so whether the next run should compile. */
static const char NO_TOOLCHAIN[] = "none";

/* The settings as they were when an operation began. */
typedef struct {
    pj_folder folders[MOST_FOLDERS]; /* the layers, and then the one that is written */
    int count;
    char *own, *layers, *trusted_uids;
    char *python;    /* its name */
    bool is_guessed; /* nobody has said that this Python has proteus-py */
    bool is_shared, forbid_compile;
    uint64_t max_bytes;
} cache;

/* The names of the toolchains whose code is welcome. */
typedef struct {
    const char *names[MOST_FOLDERS + 1];
    int count;
} toolchains;

static char *copy_of(const char *text) { return text ? strdup(text) : NULL; }

static cache open_cache(const pj_job *job) {
    pj_lock();
    const pj_settings *settings = pj_settings_in_force();
    cache disk = {
        .own = settings->disk_cache ? copy_of(settings->cache_dir) : NULL,
        .layers = settings->disk_cache ? copy_of(settings->cache_layers) : NULL,
        .trusted_uids = copy_of(settings->cache_trusted_uids),
        .python = copy_of(settings->python),
        .is_shared = settings->cache_shared,
        .forbid_compile = settings->forbid_compile,
        .max_bytes = settings->disk_cache ? settings->cache_max_bytes : 0,
    };
    pj_unlock();
    disk.is_guessed = !disk.python && !(job->python && access(job->python, X_OK) == 0);
    if (!disk.python) disk.python = strdup(disk.is_guessed ? "python3" : job->python);
    for (char *rest = disk.layers; rest && disk.count < PJ_MOST_LAYERS;)
        disk.folders[disk.count++] =
            (pj_folder){strsep(&rest, ":"), true, false, disk.is_shared, disk.trusted_uids};
    if (disk.own)
        disk.folders[disk.count++] =
            (pj_folder){disk.own, false, disk.max_bytes > 0, disk.is_shared, disk.trusted_uids};
    return disk;
}

static void close_cache(cache *disk) {
    free(disk->own);
    free(disk->layers);
    free(disk->trusted_uids);
    free(disk->python);
}

typedef struct {
    pj_job_digest key;
    char name[sizeof(pj_job_digest) + 4];
} file_name;

/* The key is the digest of the words, with spaces between them. Without memory it is all zeros. */
static file_name file_for(const char *suffix, const char *first, const char *second) {
    uint8_t digest[PJ_DIGEST_BYTES] = {0};
    char *text;
    int size = asprintf(&text, "%s %s", first, second);
    if (size >= 0) {
        pj_sha256(text, size, digest);
        free(text);
    }
    file_name file;
    for (int i = 0; i < PJ_DIGEST_BYTES; i++) sprintf(file.key.hex + 2 * i, "%02x", digest[i]);
    sprintf(file.name, "%.64s.%.3s", file.key.hex, suffix);
    return file;
}

static bool read_from(const pj_folder *folder, file_name file, pj_stored *found, pj_error *error) {
    pj_bytes contents;
    if (!pj_folder_read(folder, file.name, &contents, error)) return false;
    *found = (pj_stored){pj_entry_value(contents, file.key.hex), (void *)contents.data, file.key};
    if (found->value.data) return true;
    free(found->memory);
    *found = (pj_stored){0};
    return true;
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

/* Adds the toolchains of the notes for one Python, or with "" of those for none. Once a note has
   been checked, the process keeps to it. `is_noted` becomes true if there is one, even outdated. */
static bool read_notes(const cache *disk, const pj_job *job, const char *python, toolchains *known,
                       bool *is_noted, pj_error *error) {
    const char *subject = strcmp(job->target, "cpu") == 0 ? "toolchain " PJ_VERSION " cpu"
                                                          : "toolchain " PJ_VERSION " gpu";
    file_name file = file_for("pjt", subject, python);
    pj_table *checked = &pj_this->toolchains;
    const char *name = kept(checked, file.key.hex, sizeof file.key, (pj_bytes){0});
    if (name) return known->names[known->count++] = name, true;
    for (int i = disk->count; i-- && !(*python && known->count);) {
        pj_stored note;
        if (!read_from(&disk->folders[i], file, &note, error)) return false;
        pj_bytes text = pj_contents(pj_field(note.value, "name"));
        *is_noted |= text.data != NULL;
        if (text.data && !*python) name = kept(checked, (const char *)text.data, text.size, text);
        else if (text.data && pj_toolchain_is_installed(note.value))
            name = kept(checked, file.key.hex, sizeof file.key, text);
        if (name && !(known->count && known->names[known->count - 1] == name))
            known->names[known->count++] = name;
        free(note.memory);
    }
    return true;
}

/* None, if only a worker can tell. */
static bool find_toolchains(const cache *disk, const pj_job *job, bool no_worker, toolchains *known,
                            pj_error *error) {
    known->count = 0;
    if (!disk->count || !disk->python) return true;
    char *python = pj_python_path(disk->python);
    bool is_noted = false, cannot_compile = no_worker || !python;
    bool is_safe = !python || read_notes(disk, job, python, known, &is_noted, error);
    free(python);
    if (is_safe && !known->count && (cannot_compile || (disk->is_guessed && !is_noted)))
        return read_notes(disk, job, "", known, &is_noted, error);
    return is_safe;
}

/* Code is the same everywhere, and a layer's costs no write to read. Of tuning results, the one in
   the folder that is written is the newer. */
static bool find(const pj_job *job, const pj_job_digest *digest, bool is_code, bool no_worker,
                 pj_stored *found, pj_error *error) {
    *found = (pj_stored){0};
    cache disk = open_cache(job);
    toolchains known;
    bool is_safe = find_toolchains(&disk, job, no_worker, &known, error);
    if (!is_code) known.names[known.count++] = NO_TOOLCHAIN;
    for (int i = 0; i < known.count; i++) {
        file_name file = file_for(is_code ? "pjc" : "pjv", digest->hex, known.names[i]);
        for (int j = 0; j < disk.count && is_safe && !found->memory; j++)
            is_safe =
                read_from(&disk.folders[is_code ? j : disk.count - 1 - j], file, found, error);
    }
    close_cache(&disk);
    return is_safe;
}

bool pj_cache_find(const pj_job *job, const pj_job_digest *digest, bool no_worker, pj_stored *found,
                   pj_error *error) {
    return find(job, digest, true, no_worker, found, error);
}

/* An unsafe folder is reported when code is looked for. */
pj_stored pj_cache_find_verdict(const pj_job *job, const pj_job_digest *digest) {
    pj_stored found;
    pj_error error;
    find(job, digest, false, false, &found, &error);
    if (found.memory && !(found.value = pj_contents(found.value)).data) {
        free(found.memory);
        found.memory = NULL;
    }
    return found;
}

void pj_cache_store_verdict(const pj_job *job, const pj_job_digest *digest, pj_bytes result) {
    cache disk = open_cache(job);
    toolchains known;
    pj_error error;
    if (disk.own && find_toolchains(&disk, job, false, &known, &error)) {
        file_name file = file_for("pjv", digest->hex, known.count ? known.names[0] : NO_TOOLCHAIN);
        pj_writer entry = {0};
        pj_entry_put(&entry, file.key.hex, result);
        pj_bytes contents = {entry.data, entry.size};
        if (!entry.failed && entry.size <= disk.max_bytes &&
            !pj_folder_write(&disk.folders[disk.count - 1], file.name, contents, &error))
            pj_warn("%s", error.text);
        free(entry.data);
    }
    close_cache(&disk);
}

/* As bytes, since a path need not be UTF-8. */
static void put_path(pj_writer *writer, const char *path) {
    pj_put_binary(writer, pj_bytes_of(path));
}

void pj_cache_put_fields(pj_writer *writer, const pj_job *job) {
    cache disk = open_cache(job);
    char *python = disk.python ? pj_python_path(disk.python) : NULL;
    pj_put_text(writer, "cache_dir");
    put_path(writer, disk.own);
    pj_put_text(writer, "cache_max_bytes");
    pj_put_number(writer, disk.max_bytes);
    pj_put_text(writer, "cache_layers");
    pj_put_array(writer, disk.count - !!disk.own);
    for (int i = 0; i < disk.count - !!disk.own; i++) put_path(writer, disk.folders[i].path);
    pj_put_text(writer, "cache_shared");
    pj_put_number(writer, disk.is_shared);
    pj_put_text(writer, "cache_trusted_uids");
    pj_put_text(writer, disk.trusted_uids ?: "");
    pj_put_text(writer, "forbid_compile");
    pj_put_number(writer, disk.forbid_compile);
    pj_put_text(writer, "note_for");
    pj_put_array(writer, 2);
    put_path(writer, python ?: "");
    pj_put_text(writer, PJ_VERSION);
    free(python);
    close_cache(&disk);
}
