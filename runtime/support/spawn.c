#include "spawn.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_BYTES = 256 << 10, CLOSE_RANGE = 436, MOST_FILES = 1 << 16, SIGNALS = 64 };

typedef struct {
    const char *program;
    char *const *command;
    char **environment;
    char *stack;
    int channel, errors, result;
    bool is_hidden;
    pid_t group;
} request;

/* The function behind clone(), which sanitizers leave alone: they would take this for a fork. */
extern int __clone(int (*)(void *), void *stack, int flags, void *argument, ...);

/* These two share our memory while we wait, and make only system calls. compute-sanitizer and
   Nsight Compute replace posix_spawn, exec and waitpid with code that needs files of their own,
   which are closed here. */
#define BARE __attribute__((no_sanitize("address", "thread"))) static

BARE int execute(void *data) {
    request *wanted = data;
    static const uint64_t zeros[4]; /* to the kernel, both the default action and the empty set */
    for (int number = 1; number <= SIGNALS; number++)
        syscall(SYS_rt_sigaction, number, zeros, NULL, SIGNALS / 8);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, zeros, NULL, SIGNALS / 8);
    syscall(SYS_execve, wanted->program, wanted->command, wanted->environment);
    wanted->result = errno;
    return 1;
}

/* It has its own table of files. For a hidden process it executes no program itself, since only so
   can it end without a signal to its parent. */
BARE int go_between(void *data) {
    request *wanted = data;
    syscall(SYS_dup3, wanted->channel, STDIN_FILENO, 0);
    syscall(SYS_dup3, wanted->channel, STDOUT_FILENO, 0);
    syscall(SYS_dup3, wanted->errors, STDERR_FILENO, 0);
    if (syscall(CLOSE_RANGE, STDERR_FILENO + 1, ~0u, 0) != 0)
        for (int file = STDERR_FILENO + 1; file < MOST_FILES; file++) syscall(SYS_close, file);
    wanted->group = syscall(SYS_setsid); /* Ctrl-C is for the program, whose end ends the process */
    if (!wanted->is_hidden) return execute(wanted);
    int flags = CLONE_VM | CLONE_VFORK | SIGCHLD;
    pid_t child = __clone(execute, wanted->stack + STACK_BYTES / 2, flags, wanted);
    if (child < 0) wanted->result = errno;
    else if (wanted->result) syscall(SYS_wait4, child, NULL, 0, NULL);
    return 0;
}

static bool is_program(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* As a shell looks for it, to which an empty entry of PATH is the working folder. */
static const char *find_program(const char *name, char found[PATH_MAX]) {
    if (strchr(name, '/')) return name;
    for (const char *at = getenv("PATH") ?: "/bin:/usr/bin";; at++) {
        int size = strcspn(at, ":");
        int length = snprintf(found, PATH_MAX, "%.*s%s%s", size, at, size ? "/" : "", name);
        if (length < PATH_MAX && is_program(found)) return found;
        if (!*(at += size)) return NULL;
    }
}

/* Profilers and sanitizers that were preloaded must not notice a hidden process either. */
static char **inherited_environment(bool is_hidden) {
    size_t count = 0, kept = 0;
    while (environ && environ[count]) count++;
    char **variables = calloc(count + 1, sizeof *variables);
    for (size_t i = 0; variables && i < count; i++)
        if (!is_hidden || strncmp(environ[i], "LD_PRELOAD=", 11) != 0)
            variables[kept++] = environ[i];
    return variables;
}

static void run_go_between(request *wanted) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* no handler of the program's may run in it */
    int flags = CLONE_VM | CLONE_VFORK | (wanted->is_hidden ? 0 : SIGCHLD);
    pid_t child = __clone(go_between, wanted->stack + STACK_BYTES, flags, wanted);
    if (child < 0) wanted->result = errno;
    else if (wanted->is_hidden || wanted->result) syscall(SYS_wait4, child, NULL, __WALL, NULL);
    if (!wanted->is_hidden) wanted->group = child;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

int pj_spawn(char *const *command, int channel, int errors, bool is_hidden, pid_t *group) {
    char found[PATH_MAX];
    request wanted = {find_program(command[0], found),
                      command,
                      inherited_environment(is_hidden),
                      .channel = channel,
                      .errors = errors,
                      .is_hidden = is_hidden};
    wanted.stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (!wanted.program) wanted.result = ENOENT;
    else if (wanted.environment && wanted.stack != MAP_FAILED) run_go_between(&wanted);
    else wanted.result = ENOMEM;
    if (wanted.stack != MAP_FAILED) munmap(wanted.stack, STACK_BYTES);
    free(wanted.environment);
    *group = wanted.group;
    return wanted.result;
}
