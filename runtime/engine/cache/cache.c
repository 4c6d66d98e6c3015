#include "cache.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cache_entry.h"

enum { ATTEMPTS = 5 }; /* at a write, while someone is deleting the folder */

pj_cache pj_cache_of(const pj_settings *settings, void (*warn)(void *, const char *),
                     void *context) {
    pj_cache cache = {.trust = {settings->cache_trusted_uids, settings->cache_shared},
                      .warn = warn,
                      .context = context};
    if (!settings->disk_cache) return cache;
    memcpy(cache.layers, settings->cache_layers, sizeof cache.layers);
    cache.folder = settings->cache_dir;
    cache.max_bytes = settings->cache_max_bytes;
    return cache;
}

typedef struct {
    char subfolder[3], file[72];
} entry_path;

static entry_path path_of(const char *key, const char *suffix) {
    entry_path path;
    sprintf(path.subfolder, "%.2s", key);
    sprintf(path.file, "%.64s.%.3s", key, suffix);
    return path;
}

bool pj_cache_read_in(const pj_cache *cache, const char *place, const char *key, const char *suffix,
                      pj_entry *found, pj_error *unsafe) {
    *found = (pj_entry){0};
    entry_path path = path_of(key, suffix);
    pj_folder root, subfolder;
    pj_error problem;
    pj_bytes file = {0};
    bool is_own = cache->folder && strcmp(place, cache->folder) == 0, is_read = false;
    bool is_there = pj_folder_open(place, cache->trust, false, &root, &problem);
    if (is_there && pj_folder_open_below(&root, path.subfolder, false, &subfolder, &problem)) {
        is_read =
            pj_folder_read(&subfolder, path.file, is_own && cache->max_bytes, &file, &problem);
        pj_folder_close(&subfolder);
    }
    if (is_there) pj_folder_close(&root);
    if (*problem.text) return *unsafe = problem, false;
    if (!is_read && !is_own && (!is_there || errno == EACCES)) {
        pj_fail(&problem, "cannot read the cache layer %s (%m)", place);
        cache->warn(cache->context, problem.text);
    }
    pj_bytes payload = pj_entry_payload(file, key);
    if (payload.data) *found = (pj_entry){payload, pj_entry_value(payload), (void *)file.data};
    else free((void *)file.data);
    return true;
}

/* Code is the same everywhere, and a layer's costs no write to read. Of other entries, the one in
   the folder that is written is the newer. */
bool pj_cache_read(const pj_cache *cache, const char *key, const char *suffix, pj_entry *found,
                   pj_error *unsafe) {
    *found = (pj_entry){0};
    const char *places[PJ_MOST_LAYERS + 1];
    int count = 0;
    bool is_code = strcmp(suffix, "pjc") == 0;
    if (cache->folder && !is_code) places[count++] = cache->folder;
    for (const char *const *layer = cache->layers; *layer; layer++) places[count++] = *layer;
    if (cache->folder && is_code) places[count++] = cache->folder;
    for (int i = 0; i < count && !found->memory; i++)
        if (!pj_cache_read_in(cache, places[i], key, suffix, found, unsafe)) return false;
    return true;
}

static bool write_file(const pj_cache *cache, entry_path path, pj_bytes file, pj_error *unsafe) {
    pj_folder root, subfolder;
    if (!pj_folder_open(cache->folder, cache->trust, true, &root, unsafe)) return false;
    bool is_written = false;
    if (pj_folder_open_below(&root, path.subfolder, true, &subfolder, unsafe)) {
        is_written = pj_folder_write(&subfolder, path.file, file);
        pj_folder_close(&subfolder);
    }
    if (is_written) pj_folder_add_size(&root, file.size);
    pj_folder_close(&root);
    return is_written;
}

bool pj_cache_write(const pj_cache *cache, const char *key, const char *suffix, pj_bytes payload,
                    size_t *stored, pj_error *unsafe) {
    *stored = 0;
    pj_writer file = {0};
    pj_error problem = {""};
    if (cache->max_bytes) pj_entry_put(&file, payload);
    bool fits = file.size && !file.failed && file.size <= cache->max_bytes &&
                file.size <= PJ_MOST_ENTRY_BYTES;
    for (int i = 0; i < ATTEMPTS && fits && cache->folder && !*stored && !*problem.text; i++)
        if (write_file(cache, path_of(key, suffix), (pj_bytes){file.data, file.size}, &problem))
            *stored = file.size;
    free(file.data);
    if (*problem.text) return *unsafe = problem, false;
    if (*stored || !fits) return true;
    if (cache->folder)
        pj_fail(&problem,
                "cannot write to the cache in %s (%m), so the next run will compile again",
                cache->folder);
    else
        pj_fail(&problem, "there is no cache folder, since HOME is not set, so the next run will "
                          "compile again; set PROTEUS_CACHE_DIR");
    cache->warn(cache->context, problem.text);
    return true;
}

bool pj_cache_read_result(const pj_cache *cache, const char *key, pj_entry *found,
                          pj_error *unsafe) {
    bool is_safe = pj_cache_read(cache, key, "pjv", found, unsafe);
    if ((found->value = pj_contents(found->value)).data) return true;
    free(found->memory);
    *found = (pj_entry){0};
    return is_safe;
}

bool pj_cache_write_result(const pj_cache *cache, const char *key, pj_bytes result,
                           pj_error *unsafe) {
    pj_writer payload = {0};
    pj_put_array(&payload, 2);
    pj_put_text(&payload, key);
    pj_put_binary(&payload, result);
    size_t stored;
    bool is_safe =
        payload.failed ||
        pj_cache_write(cache, key, "pjv", (pj_bytes){payload.data, payload.size}, &stored, unsafe);
    free(payload.data);
    return is_safe;
}
