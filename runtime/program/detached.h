/* Starts a process that the program cannot notice: it is nobody's child here, so it raises no
   SIGCHLD and no wait() sees it, and it holds none of the program's files open. */
#pragma once

#include <sys/types.h>

/* `channel` becomes its standard input and output, and both descriptors are above 2. A name with no
   slash is looked for on PATH. Returns 0 or an error number. It gets a process group of its own. */
int pj_spawn_detached(char *const *command, int channel, int errors, pid_t *group);
