#include "stats_files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../support/files.h"
#include "identity.h"
#include "trace.h"

static bool skip(const char **text, const char *start) {
    return strncmp(*text, start, strlen(start)) == 0 && (*text += strlen(start));
}

/* For the caller to free. */
static char *expanded(const char *pattern, const pj_identity *self) {
    char *path = NULL;
    size_t size;
    FILE *file = open_memstream(&path, &size);
    if (!file) return NULL;
    while (*pattern)
        if (skip(&pattern, "{rank}")) fprintf(file, "%ld", self->rank < 0 ? 0 : self->rank);
        else if (skip(&pattern, "{pid}")) fprintf(file, "%ld", self->pid);
        else if (skip(&pattern, "{host}")) fputs(self->system.nodename, file);
        else fputc(*pattern++, file);
    fclose(file);
    return path;
}

/* Whether that runtime has written it in this very process, and had something to say. */
static bool is_written_by(const char *runtime, const char *path, const pj_identity *self) {
    struct stat status;
    if (strncmp(path, "/dev/", 5) == 0 || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    char head[PJ_HEAD_BYTES], id[sizeof self->id + 16], writer[32];
    snprintf(id, sizeof id, "\"id\": \"%s\"", self->id);
    snprintf(writer, sizeof writer, "\"runtime\": \"%s\"", runtime);
    bool is_empty = strstr(pj_read_head(path, head), "\"kernels\": {}") ||
                    (strstr(head, "\"traceEvents\"") && !strstr(head, "\"cat\""));
    return strstr(head, writer) && strstr(head, id) && !is_empty;
}

/* "stats.native.json" for "stats.json". */
static char *beside(const char *path) {
    const char *name = strrchr(path, '/') + 1, *suffix = strrchr(name, '.');
    if (!suffix || suffix == name || !suffix[1]) suffix = strchr(name, '\0');
    char *other;
    return asprintf(&other, "%.*s.native%s", (int)(suffix - path), path, suffix) < 0 ? NULL : other;
}

static bool save(char *path, pj_bytes contents) {
    pj_make_parent_folders(path, 0777);
    /* /dev/stdout may be a file that holds the output so far. */
    int start = strncmp(path, "/dev/std", 8) == 0 ? O_APPEND : O_TRUNC;
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | start, 0666);
    if (file < 0) return false;
    bool whole = pj_write_all(file, contents);
    return close(file) == 0 && whole;
}

static char *trace_of(const pj_stats_source *source, const pj_identity *self) {
    pj_stats *stats = source->stats;
    pj_stats_lock(stats);
    size_t count = pj_timeline_length(stats);
    pj_timeline_event *events = calloc(count + 1, sizeof *events);
    for (size_t i = 0; events && i < count; i++) events[i] = *pj_timeline_at(stats, i);
    pj_trace trace = {source->runtime, self->id,   self->system.nodename,
                      self->pid,       self->rank, stats->started,
                      events,          count};
    char *text = events ? pj_trace_json(&trace) : NULL;
    pj_stats_unlock(stats);
    free(events);
    return text;
}

/* A Python process that loads a native library has two runtimes, and either may end first. If both
   have counted something, the native one's file goes beside the other. */
static void write_file(const pj_stats_source *source, const char *pattern, bool as_trace,
                       void (*warn)(const char *problem)) {
    pj_identity self = pj_identify();
    char *path = expanded(pattern, &self);
    if (!path) return;
    bool is_native = strcmp(source->runtime, "native") == 0;
    bool is_taken = is_written_by(is_native ? "python" : "native", path, &self);
    if (is_taken && !pj_has_counts(pj_stats_totals(source->stats, NULL))) return free(path);
    char *other = is_taken ? beside(path) : NULL, *place = other && is_native ? other : path;
    char *text = as_trace ? trace_of(source, &self) : pj_stats_json(source);
    bool has_room = !is_taken || (other && (is_native || rename(path, other) == 0));
    if (!text || !has_room || !save(place, pj_bytes_of(text))) {
        pj_error error;
        pj_fail(&error, "cannot write the stats to %s: %m", place);
        warn(error.text);
    }
    free(text);
    free(other);
    free(path);
}

void pj_stats_write_files(const pj_stats_source *source, void (*warn)(const char *problem)) {
    const pj_settings *settings = source->settings;
    if (getpid() != source->stats->pid) return;
    if (settings->stats_file) write_file(source, settings->stats_file, false, warn);
    if (settings->trace_file) write_file(source, settings->trace_file, true, warn);
}
