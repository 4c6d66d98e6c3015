#include "detached.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_BYTES = 256 << 10, CLOSE_RANGE = 436, MOST_FILES = 1 << 16 };

typedef struct {
    char *const *command;
    char **environment;
    posix_spawnattr_t attributes;
    int channel, errors, result;
    pid_t group;
} request;

/* The function behind clone(), which sanitizers leave alone: they would take this for a fork. */
extern int __clone(int (*)(void *), void *stack, int flags, void *argument, ...);

/* A go-between that shares our memory while we wait, but has its own table of files. It never
   executes a program, and only so can it end without a signal to its parent. */
__attribute__((no_sanitize("address", "thread"))) static int go_between(void *data) {
    request *wanted = data;
    syscall(SYS_dup3, wanted->channel, STDIN_FILENO, 0);
    syscall(SYS_dup3, wanted->channel, STDOUT_FILENO, 0);
    syscall(SYS_dup3, wanted->errors, STDERR_FILENO, 0);
    if (syscall(CLOSE_RANGE, STDERR_FILENO + 1, ~0u, 0) != 0)
        for (int file = STDERR_FILENO + 1; file < MOST_FILES; file++) syscall(SYS_close, file);
    wanted->group = setsid(); /* Ctrl-C is for the program, whose end then ends the process */
    pid_t unused;
    wanted->result = posix_spawnp(&unused, wanted->command[0], NULL, &wanted->attributes,
                                  wanted->command, wanted->environment);
    return 0;
}

/* Profilers and sanitizers that were preloaded are meant for the program. */
static char **inherited_environment(void) {
    size_t count = 0, kept = 0;
    while (environ && environ[count]) count++;
    char **variables = calloc(count + 1, sizeof *variables);
    for (size_t i = 0; variables && i < count; i++)
        if (strncmp(environ[i], "LD_PRELOAD=", 11) != 0) variables[kept++] = environ[i];
    return variables;
}

static void run_go_between(request *wanted, char *stack) {
    sigset_t all, none, before;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_init(&wanted->attributes);
    posix_spawnattr_setflags(&wanted->attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawnattr_setsigmask(&wanted->attributes, &none);
    posix_spawnattr_setsigdefault(&wanted->attributes, &all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* no handler of the program's may run in it */
    pid_t child = __clone(go_between, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK, wanted);
    if (child < 0) wanted->result = errno;
    else waitpid(child, NULL, __WCLONE);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    posix_spawnattr_destroy(&wanted->attributes);
}

int pj_spawn_detached(char *const *command, int channel, int errors, pid_t *group) {
    request wanted = {command, inherited_environment(), .channel = channel, .errors = errors};
    char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (wanted.environment && stack != MAP_FAILED) run_go_between(&wanted, stack);
    else wanted.result = ENOMEM;
    if (stack != MAP_FAILED) munmap(stack, STACK_BYTES);
    free(wanted.environment);
    *group = wanted.group;
    return wanted.result;
}
