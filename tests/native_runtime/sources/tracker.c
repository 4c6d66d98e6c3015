/* A preloaded library that follows the program's processes, as NVIDIA's tools do. It reports each
   to a file that it opened at the start, and cannot go on without that file. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int report;

static void *after_reporting(const char *name) {
    if (dprintf(report, "%s\n", name) < 0) abort();
    return dlsym(RTLD_NEXT, name);
}

__attribute__((constructor)) static void attach(void) {
    report = open(getenv("TRACKER_REPORT"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    after_reporting("attached");
}

#define NEXT(name) ((typeof(name) *)after_reporting(#name))
#define SPAWN(name)                                                                                \
    int name(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,              \
             const posix_spawnattr_t *attributes, char *const words[], char *const variables[]) {  \
        return NEXT(name)(pid, file, actions, attributes, words, variables);                       \
    }
#define EXECUTE(name)                                                                              \
    int name(const char *file, char *const words[], char *const variables[]) {                     \
        return NEXT(name)(file, words, variables);                                                 \
    }

SPAWN(posix_spawn)
SPAWN(posix_spawnp)
EXECUTE(execve)
EXECUTE(execvpe)
pid_t fork(void) { return NEXT(fork)(); }
pid_t waitpid(pid_t pid, int *status, int options) { return NEXT(waitpid)(pid, status, options); }
