#include "settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <sched.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <proteus/runtime.h>

#include "../engine/candidate.h"
#include "messages.h"
#include "process.h"

enum { DEFAULT_THREADS = 16, MOST_THREADS = 256 };

typedef enum {
    MODE,
    EFFORT,
    SWITCH,
    SIZE,
    THREADS,
    PATH,
    PROGRAM,
    LAYERS,
    USERS,
    SECONDS,
    LIMIT,
    PINS
} setting_type;

static const char *const WANTED[] = {
    [MODE] = "'auto', 'always', 'tune' or 'off'",
    [EFFORT] = "'auto', 'high', 'medium' or 'low'",
    [SWITCH] = "on or off (1 or 0)",
    [SIZE] = "an integer, 0 or more",
    [THREADS] = "an integer, 1 or more",
    [PATH] = "a path",
    [PROGRAM] = "a path",
    [LAYERS] = "at most 16 folders",
    [USERS] = "user IDs as numbers, with commas between them",
    [SECONDS] = "a number of seconds, above 0",
    [LIMIT] = "an integer, 1 or more",
    [PINS] = "candidates, as in 'generic' or 'lookup:registers=128,smooth:folded'",
};
static const char *const MODES[] = {
    [PJ_AUTO] = "auto", [PJ_ALWAYS] = "always", [PJ_TUNE] = "tune", [PJ_OFF] = "off"};

typedef struct {
    const char *name, *variable;
    setting_type type;
    size_t offset;
} setting;

static const setting DECLARED[] = {
    {"jit", "PROTEUS_JIT", MODE, offsetof(pj_settings, mode)},
    {"cache_dir", "PROTEUS_CACHE_DIR", PATH, offsetof(pj_settings, cache_dir)},
    {"disk_cache", "PROTEUS_USE_STORED_CACHE", SWITCH, offsetof(pj_settings, disk_cache)},
    {"cache_max_bytes", "PROTEUS_CACHE_MAX_BYTES", SIZE, offsetof(pj_settings, cache_max_bytes)},
    {"cache_layers", "PROTEUS_CACHE_LAYERS", LAYERS, offsetof(pj_settings, cache_layers)},
    {"cache_shared", "PROTEUS_CACHE_SHARED", SWITCH, offsetof(pj_settings, cache_shared)},
    {"cache_trusted_uids", "PROTEUS_CACHE_TRUSTED_UIDS", USERS,
     offsetof(pj_settings, cache_trusted_uids)},
    {"forbid_compile", "PROTEUS_FORBID_COMPILE", SWITCH, offsetof(pj_settings, forbid_compile)},
    {"compile_threads", "PROTEUS_COMPILE_THREADS", THREADS, offsetof(pj_settings, compile_threads)},
    {"compile_timeout", "PROTEUS_COMPILE_TIMEOUT", SECONDS,
     offsetof(pj_settings, compile_milliseconds)},
    {"compile_memory_bytes", "PROTEUS_COMPILE_MEMORY_BYTES", LIMIT,
     offsetof(pj_settings, compile_memory_bytes)},
    {"candidate", "PROTEUS_CANDIDATE", PINS, offsetof(pj_settings, candidate)},
    {"effort", "PROTEUS_EFFORT", EFFORT, offsetof(pj_settings, effort)},
    {"stats_file", "PROTEUS_STATS", PATH, offsetof(pj_settings, stats_file)},
    {"trace_file", "PROTEUS_TRACE", PATH, offsetof(pj_settings, trace_file)},
    {"record_dir", "PROTEUS_RECORD_DIR", PATH, offsetof(pj_settings, record_dir)},
    {"python", "PROTEUS_PYTHON", PROGRAM, offsetof(pj_settings, python)},
    {0},
};

/* A set-user-ID program takes neither a cache of code nor a program to run from its caller. */
static const char *variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static char *joined(const char *folder, const char *rest) {
    char *path;
    return asprintf(&path, "%s/%s", folder, rest) < 0 ? NULL : path;
}

/* Absolute, so that a later change of directory does not move it. */
static char *absolute(const char *path) {
    if (path[0] == '/') return strdup(path);
    const char *home = variable("HOME");
    if (home && path[0] == '~' && (!path[1] || path[1] == '/'))
        return path[1] ? joined(home, path + 2) : strdup(home);
    char *here = getcwd(NULL, 0), *whole = here ? joined(here, path) : NULL;
    free(here);
    return whole;
}

#define CACHE_NAME "proteus-py/cuda13-" PJ_VERSION

static char *user_cache(void) {
    const char *base = variable("XDG_CACHE_HOME"), *home = variable("HOME");
    if (base && base[0] == '/') return joined(base, CACHE_NAME);
    return home && home[0] == '/' ? joined(home, ".cache/" CACHE_NAME) : NULL;
}

static uint64_t usable_cores(void) {
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) ? DEFAULT_THREADS : CPU_COUNT(&cores);
    return count < DEFAULT_THREADS ? count : DEFAULT_THREADS;
}

static bool parse_mode(const char *text, pj_mode *mode) {
    for (pj_mode each = PJ_AUTO; each <= PJ_OFF; each++)
        if (strcmp(text, MODES[each]) == 0) return *mode = each, true;
    return false;
}

static bool parse_effort(const char *text, pj_effort *effort) {
    for (pj_effort each = PJ_ANY_EFFORT; each <= PJ_LOW; each++)
        if (strcmp(text, pj_effort_name(each)) == 0) return *effort = each, true;
    return false;
}

static bool parse_switch(const char *text, bool *on) {
    static const char *const words[] = {"0", "1", "false", "true", "off", "on", "no", "yes"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strcasecmp(text, words[i]) == 0) return *on = i % 2, true;
    return false;
}

static bool parse_size(const char *text, uint64_t least, uint64_t most, uint64_t *size) {
    char *end;
    text += strspn(text, " \t\n");
    uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || end[strspn(end, " \t\n")] || value < least) return false;
    *size = value < most ? value : most;
    return true;
}

static bool parse_path(const char *text, bool is_name, char **path) {
    char *parsed = !*text ? NULL : is_name ? strdup(text) : absolute(text);
    if (!parsed) return false;
    free(*path);
    *path = parsed;
    return true;
}

static bool parse_layers(const char *text, char **layers) {
    char *copy = strdup(text), *all = NULL, *rest;
    bool fine = copy;
    int count = 0;
    for (char *each = fine ? strtok_r(copy, ":", &rest) : NULL; fine && each;
         each = strtok_r(NULL, ":", &rest)) {
        char *path = absolute(each), *before = all;
        fine = path && ++count <= PJ_MOST_LAYERS &&
               asprintf(&all, "%s%s%s", before ?: "", before ? ":" : "", path) >= 0;
        if (!fine) all = NULL;
        free(before);
        free(path);
    }
    free(copy);
    if (!fine) return false;
    free(*layers);
    *layers = all;
    return true;
}

/* A point is a point, whatever the program's locale. */
static bool parse_seconds(const char *text, uint64_t *milliseconds) {
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", NULL);
    if (!plain) return false;
    char *end;
    double seconds = strtod_l(text, &end, plain);
    freelocale(plain);
    if (end[strspn(end, " \t\n")] || !(seconds > 0) || isinf(seconds)) return false;
    *milliseconds = (seconds < 1e9 ? seconds : 1e9) * 1000 + 0.999;
    return true;
}

static bool parse_pins(const char *text, char **pins) {
    bool is_pinned;
    pj_candidate candidate;
    return pj_candidate_pinned(text, NULL, &is_pinned, &candidate) && parse_path(text, true, pins);
}

static void *place_of(const setting *which) { return (char *)&pj_this->settings + which->offset; }

static bool set(const setting *which, const char *text) {
    void *place = place_of(which);
    switch (which->type) {
    case MODE: return parse_mode(text, place);
    case EFFORT: return parse_effort(text, place);
    case SWITCH: return parse_switch(text, place);
    case SIZE: return parse_size(text, 0, INT64_MAX, place);
    case THREADS: return parse_size(text, 1, MOST_THREADS, place);
    case LIMIT: return parse_size(text, 1, INT64_MAX, place);
    case SECONDS: return parse_seconds(text, place);
    case PINS: return parse_pins(text, place);
    case LAYERS: return parse_layers(text, place);
    case USERS: return !text[strspn(text, "0123456789,")] && parse_path(text, true, place);
    default: return parse_path(text, which->type == PROGRAM && !strchr(text, '/'), place);
    }
}

static void set_default(const setting *which) {
    void *place = place_of(which);
    switch (which->type) {
    case MODE: *(pj_mode *)place = PJ_AUTO; break;
    case EFFORT: *(pj_effort *)place = PJ_ANY_EFFORT; break;
    case SWITCH: *(bool *)place = place == &pj_this->settings.disk_cache; break;
    case SIZE: *(uint64_t *)place = UINT64_C(2) << 30; break;
    case THREADS: *(uint64_t *)place = usable_cores(); break;
    case LIMIT: *(uint64_t *)place = UINT64_C(4) << 30; break;
    case SECONDS: *(uint64_t *)place = 300 * 1000; break;
    default:
        free(*(char **)place);
        *(char **)place = place == &pj_this->settings.cache_dir ? user_cache() : NULL;
    }
}

static int print(const setting *which, char *buffer, size_t size) {
    const void *place = place_of(which);
    switch (which->type) {
    case MODE: return snprintf(buffer, size, "%s", MODES[*(const pj_mode *)place]);
    case EFFORT: return snprintf(buffer, size, "%s", pj_effort_name(*(const pj_effort *)place));
    case SWITCH: return snprintf(buffer, size, "%d", *(const bool *)place);
    case SECONDS:
        return snprintf(buffer, size, "%" PRIu64 ".%03" PRIu64, *(const uint64_t *)place / 1000,
                        *(const uint64_t *)place % 1000);
    case SIZE:
    case LIMIT:
    case THREADS: return snprintf(buffer, size, "%" PRIu64, *(const uint64_t *)place);
    default: return snprintf(buffer, size, "%s", *(char *const *)place ?: "");
    }
}

static void publish(void) {
    pj_this->specializing = pj_this->settings.mode != PJ_OFF && !pj_this->disabled;
    pj_this->settings_epoch = pj_this->settings_epoch + 1 ?: 1;
    pthread_cond_broadcast(&pj_this->changed); /* there may be room for another worker */
}

static void ignore(const char *name, setting_type type, const char *text) {
    pj_warn("%s must be %s, not '%s'; it is ignored", name, WANTED[type], text);
}

const pj_settings *pj_settings_in_force(void) {
    pj_settings *settings = &pj_this->settings;
    if (settings->loaded) return settings;
    settings->loaded = true;
    const char *text;
    for (const setting *each = DECLARED; each->name; each++) {
        set_default(each);
        if ((text = variable(each->variable)) && !set(each, text))
            ignore(each->variable, each->type, text);
    }
    bool disabled = false;
    if ((text = variable("PROTEUS_DISABLE")) && !parse_switch(text, &disabled))
        ignore("PROTEUS_DISABLE", SWITCH, text);
    if (disabled) settings->mode = PJ_OFF;
    publish();
    return settings;
}

const char *pj_python_in_force(const char *recorded) {
    const char *chosen = pj_settings_in_force()->python;
    return chosen ?: recorded && access(recorded, X_OK) == 0 ? recorded : "python3";
}

static const setting *named(const char *name) {
    for (const setting *each = DECLARED; name && each->name; each++)
        if (strcmp(name, each->name) == 0) return each;
    return NULL;
}

static pj_caller begin(void) {
    pj_caller caller = pj_enter();
    pj_lock();
    pj_settings_in_force();
    return caller;
}

static void end(pj_caller caller) {
    publish();
    pj_unlock();
    pj_leave(caller);
}

const char *proteus_configure(const char *name, const char *value) {
    static _Thread_local char message[512];
    const setting *which = named(name);
    if (!which) {
        int size = snprintf(message, sizeof message, "there is no setting `%.60s`", name ?: "");
        for (const setting *each = DECLARED; each->name; each++)
            size += snprintf(message + size, sizeof message - size, "%s %s",
                             each == DECLARED ? "; there are" : ",", each->name);
        return message;
    }
    pj_caller caller = begin();
    if (!value) set_default(which);
    bool fine = !value || set(which, value);
    if (!fine)
        snprintf(message, sizeof message, "%s must be %s, not '%s'", name, WANTED[which->type],
                 value);
    end(caller);
    return fine ? NULL : message;
}

int proteus_setting(const char *name, char *buffer, size_t size) {
    const setting *which = named(name);
    if (!which) return -1;
    pj_caller caller = begin();
    int length = print(which, buffer, buffer ? size : 0);
    end(caller);
    return length;
}

static void set_disabled(bool disabled) {
    pj_caller caller = begin();
    pj_this->disabled = disabled;
    end(caller);
}

/* A shared library exports these, for a program that has no runtime of its own. */
__attribute__((visibility("default"))) void proteus_enable(void) { set_disabled(false); }
__attribute__((visibility("default"))) void proteus_disable(void) { set_disabled(true); }
