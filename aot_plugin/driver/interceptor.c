// Preloaded into a wrapper or a build tool, this starts a relay in place of each compiler.
// interception.py sets the two variables. These functions are called after vfork, so they allocate
// nothing.

#include <dlfcn.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

static const char SHELL[] = "/bin/sh";

static __typeof__(execve) *real_execve, *real_execvpe;
static __typeof__(posix_spawn) *real_spawn, *real_spawnp;

// Another library's constructor may start a program before this one has run.
__attribute__((constructor)) static void find_real_functions(void) {
    if (real_spawnp) return;
    real_execve = dlsym(RTLD_NEXT, "execve");
    real_execvpe = dlsym(RTLD_NEXT, "execvpe");
    real_spawn = dlsym(RTLD_NEXT, "posix_spawn");
    real_spawnp = dlsym(RTLD_NEXT, "posix_spawnp");
}

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

// Whether it is one of the names, which spaces part, with or without a target and a version.
static bool is_listed(const char *name, const char *names) {
    const char *dash = strrchr(name, '-');
    bool has_version = dash && !dash[1 + strspn(dash + 1, "0123456789.")];
    size_t length = has_version ? (size_t)(dash - name) : strlen(name);
    for (size_t size; *names; names += size + (names[size] == ' ')) {
        size = strcspn(names, " ");
        if (size > length || memcmp(name + length - size, names, size)) continue;
        if (size == length || name[length - size - 1] == '-') return true;
    }
    return false;
}

// The script to run in place of this program, or null.
static char *relay_for(const char *path, char *const words[], bool is_searched_for) {
    char *relay = getenv("_PROTEUS_CC_RELAY"), *names = getenv("_PROTEUS_CC_NAMES");
    if (!relay || !names || !words[0] || !is_listed(base_name(path), names)) return NULL;
    // A driver that starts itself under another name, or as the compiler proper, is at work.
    if (strcmp(base_name(path), base_name(words[0]))) return NULL;
    if (words[1] && (!strncmp(words[1], "-cc1", 4) || !strcmp(words[1], "-fc1"))) return NULL;
    // Some callers search the PATH by trying each folder in turn.
    if ((!is_searched_for || strchr(path, '/')) && access(path, X_OK)) return NULL;
    // A server that the build started can outlive the relay.
    return access(relay, R_OK) ? NULL : relay;
}

static size_t count_words(char *const words[]) {
    size_t count = 0;
    while (words[count]) count++;
    return count;
}

// `line` has room for three more than the count of `words`.
static char **relayed(char **line, char *relay, const char *path, char *const words[]) {
    line[0] = (char *)SHELL;
    line[1] = relay;
    line[2] = (char *)path;
    memcpy(line + 3, words + 1, count_words(words) * sizeof *line);
    return line;
}

static int execute(bool is_searched_for, const char *path, char *const words[],
                   char *const environment[]) {
    find_real_functions();
    char *relay = relay_for(path, words, is_searched_for);
    if (!relay) return (is_searched_for ? real_execvpe : real_execve)(path, words, environment);
    char *line[count_words(words) + 3];
    return real_execve(SHELL, relayed(line, relay, path, words), environment);
}

static int execute_list(bool is_searched_for, bool has_environment, const char *path,
                        const char *first, va_list rest) {
    va_list counted;
    va_copy(counted, rest);
    size_t count = 1;
    while (va_arg(counted, char *)) count++;
    va_end(counted);
    char *words[count + 1];
    words[0] = (char *)first;
    for (size_t n = 1; n <= count; n++) words[n] = va_arg(rest, char *);
    return execute(is_searched_for, path, words, has_environment ? va_arg(rest, char **) : environ);
}

static int spawn(bool is_searched_for, pid_t *process, const char *path,
                 const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
                 char *const words[], char *const environment[]) {
    find_real_functions();
    char *relay = relay_for(path, words, is_searched_for);
    if (!relay) {
        return (is_searched_for ? real_spawnp : real_spawn)(process, path, actions, attributes,
                                                            words, environment);
    }
    char *line[count_words(words) + 3];
    relayed(line, relay, path, words);
    return real_spawn(process, SHELL, actions, attributes, line, environment);
}

EXPORT int execv(const char *path, char *const words[]) {
    return execute(false, path, words, environ);
}

EXPORT int execvp(const char *path, char *const words[]) {
    return execute(true, path, words, environ);
}

EXPORT int execve(const char *path, char *const words[], char *const environment[]) {
    return execute(false, path, words, environment);
}

EXPORT int execvpe(const char *path, char *const words[], char *const environment[]) {
    return execute(true, path, words, environment);
}

#define EXECUTE_LIST(name, is_searched_for, has_environment)                                       \
    EXPORT int name(const char *path, const char *first, ...) {                                    \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int status = execute_list(is_searched_for, has_environment, path, first, rest);            \
        va_end(rest);                                                                              \
        return status;                                                                             \
    }

EXECUTE_LIST(execl, false, false)
EXECUTE_LIST(execlp, true, false)
EXECUTE_LIST(execle, false, true)

EXPORT int posix_spawn(pid_t *process, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const words[],
                       char *const environment[]) {
    return spawn(false, process, path, actions, attributes, words, environment);
}

EXPORT int posix_spawnp(pid_t *process, const char *path, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const words[],
                        char *const environment[]) {
    return spawn(true, process, path, actions, attributes, words, environment);
}
