#include "settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <pwd.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../support/table.h"
#include "candidate.h"

enum { MOST_THREADS = 256 };

#define BLANKS " \t\n\r\f\v"

static const char *const MODES[] = {
    [PJ_AUTO] = "auto", [PJ_ALWAYS] = "always", [PJ_TUNE] = "tune", [PJ_OFF] = "off"};

/* Takes over `text`. Equal texts are kept once, so setting one again and again costs no memory. */
static const char *interned(char *text) {
    static pj_table texts;
    char *known = text ? pj_table_find(&texts, text, strlen(text)) : NULL;
    if (text && !known && pj_table_add(&texts, text, strlen(text), text)) return text;
    free(text);
    return known;
}

static const char *joined(const char *start, const char *middle, const char *end) {
    char *path;
    return asprintf(&path, "%s%s%s", start, middle, end) < 0 ? NULL : interned(path);
}

/* Replaces "~" or "~name" at the start of a path, as a shell does. */
static const char *with_home(const char *path) {
    const char *rest = strchrnul(path, '/'),
               *home = rest == path + 1 ? secure_getenv("HOME") : NULL;
    if (home) return joined(home, "", *home || *rest ? rest : "/");
    enum { ROOM = 16384 };
    struct passwd entry, *found = NULL;
    char *name = strndup(path + 1, rest - path - 1), *room = malloc(ROOM);
    if (name && room && *name) getpwnam_r(name, &entry, room, ROOM, &found);
    else if (name && room) getpwuid_r(geteuid(), &entry, room, ROOM, &found);
    path = found ? joined(found->pw_dir, "", rest) : path;
    free(name);
    free(room);
    return path;
}

/* A path is made absolute, so that a later change of directory does not move it. */
static const char *absolute(const char *path) {
    if (*path == '~') path = with_home(path);
    if (!path || !*path) return NULL;
    if (*path == '/') return interned(strdup(path));
    char *here = getcwd(NULL, 0);
    path = here ? joined(here, here[1] ? "/" : "", path) : NULL;
    free(here);
    return path;
}

static bool store(const char *text, void *place) { return (*(const char **)place = text); }

static bool parse_mode(const char *text, void *place) {
    for (pj_mode each = PJ_AUTO; each <= PJ_OFF; each++)
        if (strcmp(text, MODES[each]) == 0) return *(pj_mode *)place = each, true;
    return false;
}

static bool parse_effort(const char *text, void *place) {
    for (pj_effort each = PJ_ANY_EFFORT; each <= PJ_LOW; each++)
        if (strcmp(text, pj_effort_name(each)) == 0) return *(pj_effort *)place = each, true;
    return false;
}

static bool parse_switch(const char *text, void *place) {
    static const char *const words[] = {"0", "1", "false", "true", "off", "on", "no", "yes"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strcasecmp(text, words[i]) == 0) return *(bool *)place = i % 2, true;
    return false;
}

static bool parse_integer(const char *text, uint64_t least, uint64_t most, uint64_t *place) {
    char *end;
    text += strspn(text, BLANKS);
    uint64_t value = strtoull(text, &end, 10);
    *place = value < most ? value : most;
    return isdigit((unsigned char)*text) && !end[strspn(end, BLANKS)] && value >= least;
}

static bool parse_size(const char *text, void *at) { return parse_integer(text, 0, INT64_MAX, at); }

static bool parse_limit(const char *text, void *place) {
    return parse_integer(text, 1, INT64_MAX, place);
}

static bool parse_threads(const char *text, void *place) {
    return parse_integer(text, 1, MOST_THREADS, place);
}

/* The decimal mark is a point, whatever the program's locale. */
static bool parse_seconds(const char *text, void *milliseconds) {
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", NULL);
    if (!plain) return false;
    char *end;
    double seconds = strtod_l(text, &end, plain);
    freelocale(plain);
    if (end[strspn(end, BLANKS)] || !(seconds > 0) || isinf(seconds)) return false;
    *(uint64_t *)milliseconds = (uint64_t)((seconds < 1e9 ? seconds : 1e9) * 1000 + 0.999) ?: 1;
    return true;
}

static bool parse_path(const char *text, void *place) { return store(absolute(text), place); }

static bool parse_program(const char *text, void *place) {
    return strchr(text, '/') ? parse_path(text, place)
                             : *text && store(interned(strdup(text)), place);
}

static bool parse_users(const char *text, void *place) {
    return !text[strspn(text, "0123456789,")] && store(interned(strdup(text)), place);
}

static bool parse_pins(const char *text, void *place) {
    bool is_pinned;
    pj_candidate candidate;
    return text[strspn(text, BLANKS)] && pj_candidate_pinned(text, NULL, &is_pinned, &candidate) &&
           store(interned(strdup(text)), place);
}

static bool add_layer(const char **layers, const char *path) {
    int count = 0;
    while (layers[count]) count++;
    return count < PJ_MOST_LAYERS && parse_path(path, &layers[count]);
}

static bool parse_layers(const char *text, void *place) {
    char *copy = strdup(text), *rest = copy;
    bool fine = copy;
    for (char *each; fine && (each = strsep(&rest, ":"));) fine = !*each || add_layer(place, each);
    free(copy);
    return fine;
}

static int print_mode(const void *place, char *buffer, size_t size) {
    return snprintf(buffer, size, "%s", MODES[*(const pj_mode *)place]);
}

static int print_effort(const void *place, char *buffer, size_t size) {
    return snprintf(buffer, size, "%s", pj_effort_name(*(const pj_effort *)place));
}

static int print_switch(const void *place, char *buffer, size_t size) {
    return snprintf(buffer, size, "%d", *(const bool *)place);
}

static int print_integer(const void *place, char *buffer, size_t size) {
    return snprintf(buffer, size, "%" PRIu64, *(const uint64_t *)place);
}

static int print_seconds(const void *place, char *buffer, size_t size) {
    uint64_t milliseconds = *(const uint64_t *)place;
    return snprintf(buffer, size, "%" PRIu64 ".%03d", milliseconds / 1000,
                    (int)(milliseconds % 1000));
}

static int print_text(const void *place, char *buffer, size_t size) {
    return snprintf(buffer, size, "%s", *(const char *const *)place ?: "");
}

static int print_layers(const void *place, char *buffer, size_t size) {
    size_t used = snprintf(buffer, size, "%s", "");
    for (const char *const *layer = place; *layer; layer++)
        used += snprintf(used < size ? buffer + used : NULL, used < size ? size - used : 0, "%s%s",
                         used ? ":" : "", *layer);
    return used;
}

static const pj_setting_type
    MODE = {"word", "'auto', 'always', 'off' or 'tune'", parse_mode, print_mode, sizeof(pj_mode)},
    EFFORT = {"word", "'auto', 'high', 'medium' or 'low'", parse_effort, print_effort,
              sizeof(pj_effort)},
    PINS = {"word", "a candidate or a list of them, such as 'generic,lookup:registers=128'",
            parse_pins, print_text, sizeof(char *)},
    SWITCH = {"switch", "on or off (1 or 0)", parse_switch, print_switch, sizeof(bool)},
    SIZE = {"size", "an integer, 0 or more", parse_size, print_integer, sizeof(uint64_t)},
    LIMIT = {"count", "an integer, 1 or more", parse_limit, print_integer, sizeof(uint64_t)},
    THREADS = {"count", "an integer, 1 or more", parse_threads, print_integer, sizeof(uint64_t)},
    SECONDS = {"seconds", "a number of seconds, above 0", parse_seconds, print_seconds,
               sizeof(uint64_t)},
    PATH = {"path", "a path", parse_path, print_text, sizeof(char *)},
    PROGRAM = {"path", "a path", parse_program, print_text, sizeof(char *)},
    LAYERS = {"layers", "at most 16 folders", parse_layers, print_layers,
              sizeof(char * [PJ_MOST_LAYERS + 1])},
    USERS = {"users", "user IDs as numbers, with commas between them", parse_users, print_text,
             sizeof(char *)};

#define AT(member) offsetof(pj_settings, member)

static const pj_setting DECLARED[] = {
    {"jit", "PROTEUS_JIT", &MODE, AT(mode), "auto", PJ_FOR_BOTH},
    {"candidate", "PROTEUS_CANDIDATE", &PINS, AT(candidate), NULL, PJ_FOR_BOTH},
    {"effort", "PROTEUS_EFFORT", &EFFORT, AT(effort), "auto", PJ_FOR_BOTH},
    {"cache_dir", "PROTEUS_CACHE_DIR", &PATH, AT(cache_dir), NULL, PJ_FOR_BOTH},
    {"disk_cache", "PROTEUS_USE_STORED_CACHE", &SWITCH, AT(disk_cache), "on", PJ_FOR_BOTH},
    {"cache_max_bytes", "PROTEUS_CACHE_MAX_BYTES", &SIZE, AT(cache_max_bytes), "2147483648",
     PJ_FOR_BOTH},
    {"cache_layers", "PROTEUS_CACHE_LAYERS", &LAYERS, AT(cache_layers), NULL, PJ_FOR_BOTH},
    {"cache_shared", "PROTEUS_CACHE_SHARED", &SWITCH, AT(cache_shared), "off", PJ_FOR_BOTH},
    {"cache_trusted_uids", "PROTEUS_CACHE_TRUSTED_UIDS", &USERS, AT(cache_trusted_uids), NULL,
     PJ_FOR_BOTH},
    {"forbid_compile", "PROTEUS_FORBID_COMPILE", &SWITCH, AT(forbid_compile), "off", PJ_FOR_BOTH},
    {"compile_threads", "PROTEUS_COMPILE_THREADS", &THREADS, AT(compile_threads), "16",
     PJ_FOR_BOTH},
    {"compile_timeout", "PROTEUS_COMPILE_TIMEOUT", &SECONDS, AT(compile_milliseconds), "300",
     PJ_FOR_BOTH},
    {"compile_memory_bytes", "PROTEUS_COMPILE_MEMORY_BYTES", &LIMIT, AT(compile_memory_bytes),
     "4294967296", PJ_FOR_BOTH},
    {"stats_file", "PROTEUS_STATS", &PATH, AT(stats_file), NULL, PJ_FOR_BOTH},
    {"trace_file", "PROTEUS_TRACE", &PATH, AT(trace_file), NULL, PJ_FOR_BOTH},
    {"record_dir", "PROTEUS_RECORD_DIR", &PATH, AT(record_dir), NULL, PJ_FOR_BOTH},
    {"cpu_threads", "PROTEUS_CPU_THREADS", &THREADS, AT(cpu_threads), NULL, PJ_FOR_PYTHON},
    {"line_info", "PROTEUS_LINE_INFO", &SWITCH, AT(line_info), "off", PJ_FOR_PYTHON},
    {"interpret", "PROTEUS_INTERPRET", &SWITCH, AT(interpret), "off", PJ_FOR_PYTHON},
    {"python", "PROTEUS_PYTHON", &PROGRAM, AT(python), NULL, PJ_FOR_PROGRAMS},
    {0},
};

const pj_setting *pj_setting_next(pj_scope scope, const pj_setting *last) {
    for (const pj_setting *each = last ? last + 1 : DECLARED; each->name; each++)
        if (each->scope & scope) return each;
    return NULL;
}

const pj_setting *pj_setting_named(pj_scope scope, const char *name, pj_error *error) {
    char names[400] = "";
    for (const pj_setting *each = NULL; (each = pj_setting_next(scope, each));) {
        if (strcmp(name, each->name) == 0) return each;
        strcat(strcat(names, *names ? ", " : ""), each->name);
    }
    return pj_fail(error, "there is no setting `%.60s`; there are %s", name, names), NULL;
}

/* A set-user-ID program takes neither a cache of code nor a program to run from its caller. Python
   obeys its caller's environment in any case. */
static const char *variable(const pj_settings *settings, const char *name) {
    const char *value = settings->scope == PJ_FOR_PYTHON ? getenv(name) : secure_getenv(name);
    return value && *value ? value : NULL;
}

static const char *user_cache(const pj_settings *settings) {
    const char *base = variable(settings, "XDG_CACHE_HOME"), *home = variable(settings, "HOME");
    const char *name = "proteus-py/cuda13-" PJ_VERSION;
    if (base && *base == '/') return joined(base, "/", name);
    return home && *home == '/' ? joined(home, "/.cache/", name) : NULL;
}

static void set_default(pj_settings *settings, const pj_setting *which) {
    void *place = memset((char *)settings + which->offset, 0, which->type->size);
    if (which->initial) which->type->parse(which->initial, place);
    if (place == &settings->cache_dir) settings->cache_dir = user_cache(settings);
    cpu_set_t cores;
    if (place == &settings->compile_threads && sched_getaffinity(0, sizeof cores, &cores) == 0 &&
        (uint64_t)CPU_COUNT(&cores) < settings->compile_threads)
        settings->compile_threads = CPU_COUNT(&cores);
}

static bool parse(const pj_setting_type *type, const char *label, const char *text, void *place,
                  pj_error *error) {
    const char *room[PJ_MOST_LAYERS + 1] = {0}; /* the layers are the largest value */
    if (type->parse(text, room)) return memcpy(place, room, type->size);
    return pj_fail(error, "%s must be %s, not '%s'", label, type->wanted, text);
}

bool pj_setting_set(pj_settings *settings, const pj_setting *which, const char *text,
                    pj_error *error) {
    if (!text) return set_default(settings, which), true;
    return parse(which->type, which->name, text, (char *)settings + which->offset, error);
}

bool pj_settings_add_layer(pj_settings *settings, const char *path) {
    return add_layer(settings->cache_layers, path);
}

pj_settings pj_settings_read(pj_scope scope, void (*report)(const char *problem)) {
    pj_settings settings = {.scope = scope};
    pj_error error;
    const char *text;
    for (const pj_setting *each = NULL; (each = pj_setting_next(scope, each));) {
        set_default(&settings, each);
        if ((text = variable(&settings, each->variable)) &&
            !parse(each->type, each->variable, text, (char *)&settings + each->offset, &error))
            report(error.text);
    }
    bool is_disabled = false;
    if ((text = variable(&settings, "PROTEUS_DISABLE")) &&
        !parse(&SWITCH, "PROTEUS_DISABLE", text, &is_disabled, &error))
        report(error.text);
    if (is_disabled) settings.mode = PJ_OFF;
    return settings;
}

int pj_setting_print(const pj_settings *settings, const pj_setting *which, char *buffer,
                     size_t size) {
    return which->type->print((const char *)settings + which->offset, buffer, size);
}
