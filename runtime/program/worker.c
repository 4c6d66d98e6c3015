#include "worker.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../engine/stopwatch.h"
#include "detached.h"
#include "../support/files.h"
#include "process.h"

/* llvmlite leaks a little in each optimization, so a worker does not serve for ever. */
enum { JOBS_PER_WORKER = 500, LONGEST_REPLY = 1 << 30, LAST_WORDS = 500 };

/* A worker that is well enough enforces the time limit itself, and says more. */
enum { SPARE_SECONDS = 2, BACKGROUND_NICENESS = 10 };

/* Every release answers to this. It skips the package's __init__, which imports NumPy. */
static const char START[] =
    "import importlib.util as u, runpy, sys\n"
    "found = u.find_spec('proteus_py') or sys.exit('proteus-py is not installed for it')\n"
    "runpy.run_path(found.origin.rpartition('/')[0] + '/serve.py', run_name='__main__')";

#define ADVICE "set PROTEUS_PYTHON to a Python that has proteus-py"

/* The program may close our descriptors and use their numbers again, as daemons do. */
typedef struct {
    int number;
    dev_t device;
    ino_t inode;
} own_file;

typedef struct pj_worker {
    struct pj_worker *next;
    own_file channel, far_end, errors;
    char *python;
    int jobs;
    bool busy;
    pid_t group;
    const _Atomic bool *is_cancelled; /* of its job */
} pj_worker;

static own_file adopt(int number) {
    number = pj_above_standard_streams(number);
    struct stat status = {0};
    if (number >= 0) fstat(number, &status);
    return (own_file){number, status.st_dev, status.st_ino};
}

static bool is_open(own_file file) {
    struct stat status;
    return file.number >= 0 && fstat(file.number, &status) == 0 && status.st_dev == file.device &&
           status.st_ino == file.inode;
}

static void let_go(own_file *file) {
    if (is_open(*file)) close(file->number);
    file->number = -1;
}

static void retire(pj_worker *worker) {
    pj_worker **link = &pj_this->workers;
    while (*link != worker) link = &(*link)->next;
    *link = worker->next;
    let_go(&worker->channel);
    let_go(&worker->far_end);
    let_go(&worker->errors);
    free(worker->python);
    free(worker);
}

void pj_workers_dismiss(bool all) {
    for (pj_worker *each = pj_this->workers, *next; each; each = next) {
        next = each->next;
        if (all || !each->busy) retire(each);
    }
}

/* While it holds its end of the channel it lives, so its number is nobody else's. */
static void end_by_force(const pj_worker *worker) {
    struct pollfd channel = {worker->channel.number, POLLRDHUP, 0};
    if (!is_open(worker->channel)) return;
    if (worker->group > 1 && poll(&channel, 1, 0) == 0) kill(-worker->group, SIGKILL);
    shutdown(channel.fd, SHUT_RDWR);
}

void pj_workers_interrupt(const _Atomic bool *is_cancelled) {
    for (pj_worker *each = pj_this->workers; each; each = each->next)
        if (each->busy && each->is_cancelled == is_cancelled) end_by_force(each);
}

/* Its files are made under the lock, so that a fork's child knows all that it has to close. */
static pj_worker *new_worker(const char *python, pj_error *error) {
    pj_worker *worker = calloc(1, sizeof *worker);
    if (!worker) return pj_fail(error, "out of memory"), NULL;
    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    worker->channel = adopt(ends[0]);
    worker->far_end = adopt(ends[1]);
    worker->errors = adopt(syscall(SYS_memfd_create, "proteus-worker", MFD_CLOEXEC));
    worker->python = strdup(python);
    worker->next = pj_this->workers;
    pj_this->workers = worker;
    if (worker->python && (worker->channel.number | worker->far_end.number) >= 0 &&
        worker->errors.number >= 0)
        return worker;
    pj_fail(error, "cannot start a compile worker: %m");
    retire(worker);
    return NULL;
}

static pj_worker *take(const pj_job *job, pj_error *error) {
    pj_worker *taken = NULL;
    pj_lock();
    for (;; pthread_cond_wait(&pj_this->changed, &pj_this->lock)) {
        if (pj_job_is_cancelled(job)) {
            pj_fail(error, "the program is ending");
            break;
        }
        const char *python = pj_python_in_force(job->python);
        uint64_t busy = 0;
        for (pj_worker *each = pj_this->workers, *next; each; each = next) {
            next = each->next;
            if (each->busy) busy++;
            else if (is_open(each->channel) && strcmp(each->python, python) == 0) taken = each;
            else retire(each);
        }
        if (busy < pj_settings_in_force()->compile_threads) {
            if (!taken) taken = new_worker(python, error);
            break;
        }
        taken = NULL;
    }
    if (taken) taken->busy = true, taken->is_cancelled = job->is_cancelled;
    pj_unlock();
    return taken;
}

static void give_back(pj_worker *worker, bool works) {
    pj_lock();
    worker->busy = false;
    if (!works || ++worker->jobs == JOBS_PER_WORKER) retire(worker);
    pthread_cond_broadcast(&pj_this->changed);
    pj_unlock();
}

static bool start(pj_worker *worker, const char *target, pj_error *error) {
    if (getauxval(AT_SECURE)) /* Python would obey the environment of the program's caller */
        return pj_fail(error, "a program with raised privileges starts no compile worker");
    char *command[] = {worker->python, "-P", "-c", (char *)START, (char *)target, NULL};
    pid_t group;
    int failure = pj_spawn_detached(command, worker->far_end.number, worker->errors.number, &group);
    if (!failure && group > 1 && worker->is_cancelled)
        setpriority(PRIO_PGRP, group, BACKGROUND_NICENESS);
    pj_lock();
    worker->group = group;
    if (worker->is_cancelled && *worker->is_cancelled && !failure && group > 1)
        kill(-group, SIGKILL);
    let_go(&worker->far_end);
    pj_unlock();
    errno = failure;
    return !failure ||
           pj_fail(error, "cannot start a compile worker with %s (%m); " ADVICE, worker->python);
}

/* Receives for POLLIN and sends for POLLOUT, until the worker has been silent for so long. A
   socket's own timeout would start again at each signal, and so never end under a profiler. */
static bool transfer(own_file channel, short way, void *buffer, size_t size, double seconds) {
    double deadline = pj_clock() + seconds;
    for (char *at = buffer, *end = at + size; at < end;) {
        if (!is_open(channel)) return errno = EBADF, false;
        errno = 0;
        ssize_t count = way == POLLIN
                            ? recv(channel.number, at, end - at, MSG_DONTWAIT)
                            : send(channel.number, at, end - at, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count > 0) {
            at += count;
            deadline = pj_clock() + seconds;
            continue;
        }
        double left = deadline - pj_clock();
        if (errno != EAGAIN || left <= 0) return false;
        /* A poll goes on with whichever file has taken the number, so it is kept short. */
        poll(&(struct pollfd){channel.number, way, 0}, 1, left < 0.25 ? 1000 * left + 1 : 250);
    }
    return true;
}

/* errno is EAGAIN afterwards only if the time ran out. */
static bool exchange(own_file channel, uint64_t milliseconds, pj_bytes request, pj_bytes *reply) {
    double seconds = milliseconds / 1e3 + SPARE_SECONDS;
    uint64_t size = htole64(request.size);
    if (!transfer(channel, POLLOUT, &size, sizeof size, seconds) ||
        !transfer(channel, POLLOUT, (void *)request.data, request.size, seconds) ||
        !transfer(channel, POLLIN, &size, sizeof size, seconds) ||
        (size = le64toh(size)) > LONGEST_REPLY)
        return false;
    uint8_t *data = malloc(size);
    *reply = (pj_bytes){data, size};
    if (data && transfer(channel, POLLIN, data, size, seconds)) return true;
    free(data);
    return false;
}

static void explain_silence(const pj_worker *worker, pj_error *error) {
    char said[LAST_WORDS];
    struct stat status;
    ssize_t size = 0;
    if (is_open(worker->errors) && fstat(worker->errors.number, &status) == 0)
        size = pread(worker->errors.number, said, LAST_WORDS,
                     status.st_size > LAST_WORDS ? status.st_size - LAST_WORDS : 0);
    while (size > 0 && said[size - 1] == '\n') size--;
    for (ssize_t i = 0; i < size; i++)
        if (said[i] == '\n') said[i] = ' ';
    pj_fail(error,
            "the compile worker in %s ended with no answer%s%.*s; if it cannot start, " ADVICE,
            worker->python, size > 0 ? ": " : "", size > 0 ? (int)size : 0, said);
}

bool pj_worker_ask(const pj_job *job, pj_bytes request, pj_bytes *reply, pj_error *error) {
    pj_lock();
    uint64_t milliseconds = pj_settings_in_force()->compile_milliseconds;
    pj_unlock();
    for (int losses = 0;;) {
        pj_worker *worker = take(job, error);
        if (!worker) return false;
        bool is_new = !worker->jobs, runs = !is_new || start(worker, job->target, error);
        bool answered = runs && exchange(worker->channel, milliseconds, request, reply);
        bool is_late = runs && !answered && errno == EAGAIN;
        bool is_lost = runs && !answered && !is_open(worker->channel);
        if (is_late)
            pj_fail(error,
                    "the compile worker gave no answer in %g s, which is the limit that "
                    "PROTEUS_COMPILE_TIMEOUT sets",
                    milliseconds / 1e3);
        else if (runs && !answered) explain_silence(worker, error);
        if (runs && !answered) end_by_force(worker);
        give_back(worker, answered);
        /* One that has served before may have been killed since, so the job is not yet to blame. */
        if (is_lost && losses++ == 0) continue;
        if (answered || is_new || is_late) return answered;
    }
}
