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

#define BLANKS " \t\n\r\f\v"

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

static const char *program(const char *text) {
    return strchr(text, '/') ? absolute(text) : *text ? interned(strdup(text)) : NULL;
}

static const char *users(const char *text) {
    return text[strspn(text, "0123456789,")] ? NULL : interned(strdup(text));
}

static const char *pins(const char *text) {
    bool is_pinned;
    pj_candidate first;
    bool fine = text[strspn(text, BLANKS)] && pj_candidate_pinned(text, NULL, &is_pinned, &first);
    return fine ? interned(strdup(text)) : NULL;
}

bool pj_has_topic(const char *topics, const char *topic) {
    for (size_t size; topics && *(topics += strspn(topics, "; ")); topics += size) {
        size = strcspn(topics, "; ");
        if (size == strlen(topic) && strncmp(topics, topic, size) == 0) return true;
    }
    return false;
}

static const char *topics(const char *text) {
    char *copy = strdup(text), *rest = copy;
    bool fine = copy;
    for (char *each; fine && (each = strsep(&rest, "; "));)
        fine = !*each || pj_has_topic("specialization;ir-dump;kernel-trace;cache-stats", each);
    free(copy);
    return fine ? interned(strdup(text)) : NULL;
}

/* A word's place in its list is its value. */
static const char *const MODES[] = {"auto", "always", "tune", "off", NULL};
static const char *const SWITCHES[] = {"0", "1", "false", "true", "off", "on", "no", "yes", NULL};

static const pj_setting_type
    MODE = {PJ_AS_WORD, "word", "'auto', 'always', 'off' or 'tune'", .words = MODES},
    EFFORT = {PJ_AS_WORD, "word", "'auto', 'high', 'medium' or 'low'", .words = PJ_EFFORTS},
    SWITCH = {PJ_AS_SWITCH, "switch", "on or off (1 or 0)", .words = SWITCHES},
    SIZE = {PJ_AS_INTEGER, "size", "an integer, 0 or more", .least = 0, .most = INT64_MAX},
    LIMIT = {PJ_AS_INTEGER, "count", "an integer, 1 or more", .least = 1, .most = INT64_MAX},
    THREADS = {PJ_AS_INTEGER, "count", "an integer, 1 or more", .least = 1, .most = 256},
    SECONDS = {PJ_AS_SECONDS, "seconds", .wanted = "a number of seconds, above 0"},
    PATH = {PJ_AS_TEXT, "path", "a path", .check = absolute},
    PROGRAM = {PJ_AS_TEXT, "path", "a path", .check = program},
    LAYERS = {PJ_AS_LAYERS, "layers", .wanted = "at most 16 folders"},
    USERS = {PJ_AS_TEXT, "users", "user IDs as numbers, with commas between them", .check = users},
    TOPICS = {PJ_AS_TEXT, "word",
              "some of 'specialization', 'ir-dump', 'kernel-trace' and 'cache-stats', with ';' "
              "between them",
              .check = topics},
    PINS = {PJ_AS_TEXT, "word",
            "a candidate or a list of them, such as 'generic,lookup:registers=128'", .check = pins};

/* The member that holds a setting has the setting's name, unless AS gives another. */
#define AS(name, member, variable, type, ...)                                                      \
    {name, variable, &type, offsetof(pj_settings, member), .initial = __VA_ARGS__}
#define SETTING(name, ...) AS(#name, name, __VA_ARGS__)

static const pj_setting DECLARED[] = {
    AS("jit", mode, "PROTEUS_JIT", MODE, "auto"),
    SETTING(candidate, "PROTEUS_CANDIDATE", PINS, NULL),
    SETTING(effort, "PROTEUS_EFFORT", EFFORT, "auto"),
    SETTING(cache_dir, "PROTEUS_CACHE_DIR", PATH, NULL),
    SETTING(disk_cache, "PROTEUS_USE_STORED_CACHE", SWITCH, "on"),
    SETTING(cache_max_bytes, "PROTEUS_CACHE_MAX_BYTES", SIZE, "2147483648"),
    SETTING(cache_layers, "PROTEUS_CACHE_LAYERS", LAYERS, NULL),
    SETTING(cache_shared, "PROTEUS_CACHE_SHARED", SWITCH, "off"),
    SETTING(cache_trusted_uids, "PROTEUS_CACHE_TRUSTED_UIDS", USERS, NULL),
    SETTING(forbid_compile, "PROTEUS_FORBID_COMPILE", SWITCH, "off"),
    SETTING(compile_threads, "PROTEUS_COMPILE_THREADS", THREADS, "16",
            .alias = "PROTEUS_ASYNC_THREADS"),
    AS("compile_timeout", compile_milliseconds, "PROTEUS_COMPILE_TIMEOUT", SECONDS, "300"),
    SETTING(compile_memory_bytes, "PROTEUS_COMPILE_MEMORY_BYTES", LIMIT, "4294967296"),
    SETTING(stats_file, "PROTEUS_STATS", PATH, NULL),
    SETTING(trace_file, "PROTEUS_TRACE", PATH, NULL, .alias = "PROTEUS_TIME_TRACE_FILE"),
    SETTING(record_dir, "PROTEUS_RECORD_DIR", PATH, NULL),
    SETTING(cpu_threads, "PROTEUS_CPU_THREADS", THREADS, NULL, PJ_FOR_PYTHON),
    SETTING(line_info, "PROTEUS_LINE_INFO", SWITCH, "off", PJ_FOR_PYTHON),
    SETTING(interpret, "PROTEUS_INTERPRET", SWITCH, "off", PJ_FOR_PYTHON),
    SETTING(python, "PROTEUS_PYTHON", PROGRAM, NULL, PJ_FOR_PROGRAMS),
    SETTING(specialize_args, "PROTEUS_SPECIALIZE_ARGS", SWITCH, "on", PJ_FOR_PROGRAMS),
    SETTING(specialize_dims, "PROTEUS_SPECIALIZE_DIMS", SWITCH, "on", PJ_FOR_PROGRAMS),
    SETTING(specialize_launch_bounds, "PROTEUS_SPECIALIZE_LAUNCH_BOUNDS", SWITCH, "on",
            PJ_FOR_PROGRAMS),
    SETTING(trace_output, "PROTEUS_TRACE_OUTPUT", TOPICS, NULL, PJ_FOR_PROGRAMS),
    SETTING(dump_ir, "PROTEUS_DUMP_LLVM_IR", SWITCH, "off", PJ_FOR_PROGRAMS),
    {0},
};

static bool parse_integer(const char *text, const pj_setting_type *type, uint64_t *place) {
    char *end;
    text += strspn(text, BLANKS);
    uint64_t value = strtoull(text, &end, 10);
    bool fine = isdigit((unsigned char)*text) && !end[strspn(end, BLANKS)] && value >= type->least;
    if (fine) *place = value < type->most ? value : type->most;
    return fine;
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

bool pj_settings_add_layer(pj_settings *settings, const char *path) {
    int count = 0;
    while (settings->cache_layers[count]) count++;
    return count < PJ_MOST_LAYERS && (settings->cache_layers[count] = absolute(path));
}

static bool parse_layers(const char *text, void *place) {
    pj_settings parsed = {0};
    char *copy = strdup(text), *rest = copy;
    bool fine = copy;
    for (char *each; fine && (each = strsep(&rest, ":"));)
        fine = !*each || pj_settings_add_layer(&parsed, each);
    free(copy);
    return fine && memcpy(place, parsed.cache_layers, sizeof parsed.cache_layers);
}

static bool parse_switch(const char *text, bool *place) {
    for (unsigned i = 0; SWITCHES[i]; i++)
        if (!strcasecmp(text, SWITCHES[i])) return *place = i % 2, true;
    return false;
}

static bool parse_value(const pj_setting_type *type, const char *text, void *place) {
    if (type == &SWITCH) return parse_switch(text, place);
    for (unsigned i = 0; type->words && type->words[i]; i++)
        if (!strcmp(text, type->words[i])) return *(unsigned *)place = i, true;
    switch (type->kept) {
    case PJ_AS_INTEGER: return parse_integer(text, type, place);
    case PJ_AS_SECONDS: return parse_seconds(text, place);
    case PJ_AS_LAYERS: return parse_layers(text, place);
    case PJ_AS_TEXT: return (text = type->check(text)) && (*(const char **)place = text);
    default: return false;
    }
}

static bool parse(const pj_setting_type *type, const char *label, const char *text, void *place,
                  pj_error *error) {
    return parse_value(type, text, place) ||
           pj_fail(error, "%s must be %s, not '%s'", label, type->wanted, text);
}

const pj_setting *pj_setting_next(pj_scope scope, const pj_setting *last) {
    for (const pj_setting *each = last ? last + 1 : DECLARED; each->name; each++)
        if (!each->only || each->only == scope) return each;
    return NULL;
}

const pj_setting *pj_setting_named(pj_scope scope, const char *name, pj_error *error) {
    char names[600] = "";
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
    void *place = (char *)settings + which->offset;
    if (which->initial) parse_value(which->type, which->initial, place);
    else memset(place, 0, which->type == &LAYERS ? sizeof settings->cache_layers : sizeof(char *));
    if (place == &settings->cache_dir) settings->cache_dir = user_cache(settings);
    cpu_set_t cores;
    if (place == &settings->compile_threads && sched_getaffinity(0, sizeof cores, &cores) == 0 &&
        (uint64_t)CPU_COUNT(&cores) < settings->compile_threads)
        settings->compile_threads = CPU_COUNT(&cores);
}

bool pj_setting_set(pj_settings *settings, const pj_setting *which, const char *text,
                    pj_error *error) {
    if (!text) return set_default(settings, which), true;
    return parse(which->type, which->name, text, (char *)settings + which->offset, error);
}

pj_settings pj_settings_read(pj_scope scope, void (*report)(const char *problem)) {
    pj_settings settings = {.scope = scope};
    pj_error error;
    const char *text;
    for (const pj_setting *each = NULL; (each = pj_setting_next(scope, each));) {
        set_default(&settings, each);
        const char *name = each->variable;
        if (each->alias && !variable(&settings, name)) name = each->alias;
        if ((text = variable(&settings, name)) &&
            !parse(each->type, name, text, (char *)&settings + each->offset, &error))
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
    const void *place = (const char *)settings + which->offset;
    const uint64_t *number = place;
    const pj_setting_type *type = which->type;
    switch (type->kept) {
    case PJ_AS_WORD: return snprintf(buffer, size, "%s", type->words[*(const unsigned *)place]);
    case PJ_AS_SWITCH: return snprintf(buffer, size, "%d", *(const bool *)place);
    case PJ_AS_INTEGER: return snprintf(buffer, size, "%" PRIu64, *number);
    case PJ_AS_SECONDS:
        return snprintf(buffer, size, "%" PRIu64 ".%03" PRIu64, *number / 1000, *number % 1000);
    case PJ_AS_TEXT: return snprintf(buffer, size, "%s", *(const char *const *)place ?: "");
    case PJ_AS_LAYERS: break;
    }
    size_t used = snprintf(buffer, size, "%s", "");
    for (const char *const *layer = settings->cache_layers; *layer; layer++)
        used += snprintf(used < size ? buffer + used : NULL, used < size ? size - used : 0, "%s%s",
                         used ? ":" : "", *layer);
    return used;
}
