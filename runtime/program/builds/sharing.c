/* Starts a job's hub, and keeps the ticket to it. It is the workers that talk to the hub. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <unistd.h>

#include <proteus/runtime.h>

#include "../../support/files.h"
#include "../../support/spawn.h"
#include "../process/process.h"
#include "../program.h"
#include "../process/settings.h"

enum { START_SECONDS = 120 };

static const char START[] =
    "import importlib.util as u, os, runpy\n"
    "if found := u.find_spec('proteus_py'):\n"
    "    runpy.run_path(os.path.dirname(found.origin) + '/share.py', run_name='__main__')\n"
    "else:\n"
    "    os.write(0, b'!proteus-py is not installed for the Python in PROTEUS_PYTHON\\n')";

static char *python_for_hub(void) {
    pj_lock();
    char *python = strdup(pj_python_in_force(proteus_python_v1));
    pj_unlock();
    return python;
}

static bool read_line(int file, char *line, size_t size) {
    struct timeval limit = {.tv_sec = START_SECONDS};
    setsockopt(file, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    for (size_t done = 0; done < size;) {
        ssize_t count = read(file, line + done, 1);
        if (count > 0 && line[done++] == '\n') return line[done - 1] = 0, true;
        if (count == 0 || (count < 0 && errno != EINTR)) break;
    }
    return false;
}

/* The hub ends when its socket closes, which is left to the end of the process. */
static bool start_hub(const char *address, proteus_ticket *ticket, pj_error *error) {
    if (getauxval(AT_SECURE)) /* Python would obey the environment of the program's caller */
        return pj_fail(error, "a program with raised privileges starts no hub");
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return pj_fail(error, "cannot start the hub: %m");
    int ours = pj_above_standard_streams(ends[0]), theirs = pj_above_standard_streams(ends[1]);
    int silence = pj_above_standard_streams(open("/dev/null", O_WRONLY | O_CLOEXEC));
    char *python = python_for_hub();
    char *command[] = {python, "-P", "-c", (char *)START, (char *)address, NULL};
    int failure = python && (ours | theirs | silence) >= 0
                      ? pj_spawn(command, theirs, silence, true, &(pid_t){0})
                      : errno;
    close(theirs);
    close(silence);
    bool started = !failure && read_line(ours, ticket->text, sizeof ticket->text);
    if (!started)
        pj_fail(error,
                "cannot start the hub with %s (%s); set PROTEUS_PYTHON to a Python that has "
                "proteus-py",
                python ?: "Python", failure ? strerror(failure) : "it gave no answer");
    if (!started || ticket->text[0] == '!') close(ours);
    free(python);
    return started;
}

void proteus_start_hub(const char *address, proteus_ticket *ticket) {
    if (!ticket) return;
    pj_caller caller = pj_enter();
    pj_error error;
    *ticket = (proteus_ticket){0};
    if (!start_hub(address ?: "", ticket, &error))
        snprintf(ticket->text, sizeof ticket->text, "!%.*s", (int)sizeof ticket->text - 2,
                 error.text);
    pj_leave(caller);
}

const char *proteus_join_hub(const proteus_ticket *ticket) {
    static _Thread_local proteus_ticket failed;
    if (!ticket || !ticket->text[0] || !memchr(ticket->text, 0, sizeof ticket->text))
        return "the ticket is not one that proteus_start_hub wrote";
    if (ticket->text[0] == '!') return failed = *ticket, failed.text + 1;
    pj_caller caller = pj_enter();
    pj_lock();
    memcpy(pj_this->ticket, ticket->text, sizeof ticket->text);
    pj_unlock();
    pj_leave(caller);
    return NULL;
}
