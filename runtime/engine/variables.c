#include "variables.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "settings.h"

#define PREFIX "PROTEUS_"

enum { LONGEST_NAME = 100 };

/* Besides those of the settings. proteus-cc, `run` and the choice of CUDA read the first ones, and
   CMake's find_package the last two. */
static const char *const OTHERS[] = {"PROTEUS_DISABLE", "PROTEUS_CLANG",       "PROTEUS_FLANG",
                                     "PROTEUS_CUDA",    "PROTEUS_RUN_VENDORS", "PROTEUS_DIR",
                                     "PROTEUS_ROOT"};

static int least(int a, int b) { return a < b ? a : b; }

/* Levenshtein's. */
static int distance(const char *name, const char *known) {
    int size = strlen(name), row[LONGEST_NAME + 1];
    for (int i = 0; i <= size; i++) row[i] = i;
    for (; *known; known++)
        for (int i = 1, diagonal = row[0]++; i <= size; i++) {
            int above = row[i];
            row[i] = least(least(above, row[i - 1]) + 1, diagonal + (name[i - 1] != *known));
            diagonal = above;
        }
    return row[size];
}

typedef struct {
    const char *name;
    int distance;
} match;

static void consider(match *best, const char *name, const char *known) {
    int own = known ? distance(name, known) : INT_MAX;
    if (own < best->distance) *best = (match){known, own};
}

/* A process may start others of the other kind, so the variables of both count. */
static match nearest_to(const char *name) {
    match best = {NULL, INT_MAX};
    for (pj_scope scope = PJ_FOR_PYTHON; scope <= PJ_FOR_PROGRAMS; scope++)
        for (const pj_setting *each = NULL; (each = pj_setting_next(scope, each));) {
            consider(&best, name, each->variable);
            consider(&best, name, each->alias);
        }
    for (size_t i = 0; i < sizeof OTHERS / sizeof *OTHERS; i++) consider(&best, name, OTHERS[i]);
    return best;
}

void pj_unknown_variables(void (*found)(const char *name, const char *nearest, void *data),
                          void *data) {
    for (size_t i = 0; environ && environ[i]; i++) {
        if (strncmp(environ[i], PREFIX, strlen(PREFIX)) != 0) continue;
        const char *sign = strchr(environ[i], '=');
        if (!sign || !sign[1]) continue;
        char name[LONGEST_NAME + 1];
        snprintf(name, sizeof name, "%.*s", (int)(sign - environ[i]), environ[i]);
        match best = nearest_to(name);
        if (best.distance) found(name, best.name, data);
    }
}
