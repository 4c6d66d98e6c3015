#include "stats_files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "../engine/stopwatch.h"
#include "events.h"
#include "../support/files.h"
#include "../support/json.h"
#include "messages.h"
#include "process.h"

enum { HEAD_BYTES = 1 << 12, START_FIELD = 20 };

typedef struct {
    char id[64];
    struct utsname system;
    long rank; /* negative if there is none */
} identity;

/* The start of a file, or an empty text. */
static char *read_head(const char *path, char head[HEAD_BYTES]) {
    FILE *file = fopen(path, "re");
    head[file ? fread(head, 1, HEAD_BYTES - 1, file) : 0] = '\0';
    if (file) fclose(file);
    return head;
}

/* proteus_py/core/config.py asks the same launchers. */
static long find_rank(void) {
    static const char *const variables[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK",      "PMI_RANK",
                                            "PALS_RANKID",          "FLUX_TASK_RANK", "RANK",
                                            "SLURM_PROCID"};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *text = secure_getenv(variables[i]) ?: "";
        size_t digits = strspn(text, "0123456789");
        if (digits && digits < 10 && !text[digits]) return atol(text);
    }
    return -1;
}

/* A pid alone comes back, as in each container. */
static identity identify(void) {
    identity self = {.rank = find_rank()};
    uname(&self.system);
    char head[HEAD_BYTES];
    const char *field = strrchr(read_head("/proc/self/stat", head), ')');
    for (int i = 0; field && i < START_FIELD; i++) field = strchr(field + 1, ' ');
    unsigned long long ticks = field ? strtoull(field, NULL, 10) : 0;
    read_head("/proc/sys/kernel/random/boot_id", head);
    snprintf(self.id, sizeof self.id, "%.8s-%d-%llu", head, getpid(), ticks);
    return self;
}

static void print_caches(FILE *file, const pj_settings *settings) {
    const char *separator = "";
    for (const char *const *layer = settings->cache_layers; *layer; layer++, separator = ", ")
        pj_print_text(file, separator, pj_bytes_of(*layer));
    if (settings->cache_dir) pj_print_text(file, separator, pj_bytes_of(settings->cache_dir));
}

void pj_print_process(FILE *file) {
    const pj_settings *settings = pj_settings_in_force();
    identity self = identify();
    char program[PATH_MAX] = "";
    bool has_program = readlink("/proc/self/exe", program, sizeof program - 1) > 0;
    fputs("  \"runtime\": \"native\",\n  \"release\": \"" PJ_VERSION "\",\n", file);
    pj_print_text(file, "  \"process\": {\"id\": ", pj_bytes_of(self.id));
    pj_print_text(file, ", \"host\": ", pj_bytes_of(self.system.nodename));
    pj_print_size(file, ", \"pid\": ", getpid());
    pj_print_size(file, ", \"rank\": ", self.rank);
    pj_print_text(file, ", \"program\": ", pj_bytes_of(has_program ? program : NULL));
    pj_print_real(file, ", \"started\": ", pj_timeline_start());
    pj_print_real(file, ", \"seconds\": ", pj_clock() - pj_this->birth);
    fputs("},\n  \"caches\": [", file);
    if (settings->disk_cache) print_caches(file, settings);
    pj_print_text(file, "],\n  \"record_dir\": ", pj_bytes_of(settings->record_dir));
}

static void print_trace(FILE *file) {
    identity self = identify();
    pj_print_text(file,
                  "{\n  \"otherData\": {\"runtime\": \"native\", \"id\": ", pj_bytes_of(self.id));
    fprintf(file, "},\n  \"traceEvents\": [\n    {\"name\": \"process_name\", \"ph\": \"M\", ");
    fprintf(file, "\"pid\": %d, \"args\": {\"name\": \"", getpid());
    if (self.rank >= 0) fprintf(file, "rank %ld on ", self.rank);
    pj_print_escaped(file, pj_bytes_of(self.system.nodename));
    fputs("\"}}", file);
    pj_timeline_print_trace(file);
    fputs("\n  ]\n}\n", file);
}

static bool skip(const char **text, const char *start) {
    return strncmp(*text, start, strlen(start)) == 0 && (*text += strlen(start));
}

/* For the caller to free. */
static char *expanded(const char *pattern, const identity *self) {
    char *path = NULL;
    size_t size;
    FILE *file = open_memstream(&path, &size);
    if (!file) return NULL;
    while (*pattern)
        if (skip(&pattern, "{rank}")) fprintf(file, "%ld", self->rank < 0 ? 0 : self->rank);
        else if (skip(&pattern, "{pid}")) fprintf(file, "%d", getpid());
        else if (skip(&pattern, "{host}")) fputs(self->system.nodename, file);
        else fputc(*pattern++, file);
    fclose(file);
    return path;
}

/* Whether the Python package has written it in this very process, and had something to say. */
static bool is_pythons(const char *path, const identity *self) {
    struct stat status;
    if (strncmp(path, "/dev/", 5) == 0 || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    char head[HEAD_BYTES], id[sizeof self->id + 16];
    snprintf(id, sizeof id, "\"id\": \"%s\"", self->id);
    bool is_empty = strstr(read_head(path, head), "\"kernels\": {}") ||
                    (strstr(head, "\"traceEvents\"") && !strstr(head, "\"cat\""));
    return strstr(head, "\"runtime\": \"python\"") && strstr(head, id) && !is_empty;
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

static void write_to(char *path, void (*print)(FILE *)) {
    char *text = NULL;
    size_t size;
    FILE *memory = open_memstream(&text, &size);
    if (memory) print(memory);
    if (!memory || fclose(memory) != 0 || !save(path, (pj_bytes){(const uint8_t *)text, size}))
        pj_warn("cannot write the stats to %s: %m", path);
    free(text);
}

static void write_file(const char *pattern, void (*print)(FILE *), bool has_counts) {
    if (!pattern) return;
    identity self = identify();
    char *path = expanded(pattern, &self), *other = NULL;
    if (path && !is_pythons(path, &self)) write_to(path, print);
    else if (path && has_counts && (other = beside(path))) write_to(other, print);
    free(path);
    free(other);
}

void pj_write_files(void (*print_stats)(FILE *), bool has_counts) {
    write_file(pj_settings_in_force()->stats_file, print_stats, has_counts);
    write_file(pj_settings_in_force()->trace_file, print_trace, has_counts);
}
