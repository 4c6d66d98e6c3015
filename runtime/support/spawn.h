/* Starts a process that holds none of the program's files open. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* `channel` becomes its standard input and output, and both descriptors are above 2. A name with no
   slash is looked for on PATH. Returns 0 or an error number. It gets a process group of its own.

   The program cannot notice a hidden process: it is nobody's child here, so it raises no SIGCHLD
   and no wait() sees it. Any other is a child, whose number is that of its group. */
int pj_spawn(char *const *command, int channel, int errors, bool is_hidden, pid_t *group);
