#include "workers.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../support/clock.h"
#include "../support/files.h"
#include "../support/spawn.h"

/* llvmlite leaks a little in each optimization, so a worker does not serve for ever. */
enum { JOBS_PER_WORKER = 500, LONGEST_REPLY = 1 << 30, LAST_WORDS = 700 };

/* A worker that is well enough keeps to the timeout itself, and says so. */
enum { SPARE_SECONDS = 2, BACKGROUND_NICENESS = 10, POLL_MILLISECONDS = 100 };

/* The program may close our descriptors and use their numbers again, as daemons do. */
typedef struct {
    int number;
    dev_t device;
    ino_t inode;
} own_file;

typedef struct pj_worker {
    struct pj_worker *next;
    own_file channel, far_end, errors;
    pid_t group, child; /* the latter is 0 for a hidden worker, and once it has been waited for */
    int jobs, status;   /* the latter is as in Python's subprocess; 0 if it is unknown */
    bool is_busy, was_displaced;
    const _Atomic bool *is_cancelled; /* of its request */
    char program[];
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

/* While it holds its end of the channel it lives, so its number is nobody else's. */
static bool is_connected(const pj_worker *worker) {
    return is_open(worker->channel) &&
           poll(&(struct pollfd){worker->channel.number, POLLRDHUP, 0}, 1, 0) == 0;
}

/* The thread that talks to it notices. */
static void end_by_force(const pj_worker *worker) {
    if (worker->group > 1 && is_connected(worker)) kill(-worker->group, SIGKILL);
    if (is_open(worker->channel)) shutdown(worker->channel.number, SHUT_RDWR);
}

/* One that is already ending keeps its own status in spite of the signal. */
static void reap(pj_worker *worker) {
    int status = 0;
    if (worker->child && waitpid(worker->child, &status, WNOHANG) == 0) {
        kill(worker->child, SIGKILL);
        while (waitpid(worker->child, &status, 0) < 0 && errno == EINTR) continue;
    }
    worker->status = WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
    worker->child = 0;
}

static void close_files(pj_worker *worker) {
    let_go(&worker->channel);
    let_go(&worker->far_end);
    let_go(&worker->errors);
}

static void retire(pj_workers *workers, pj_worker *worker) {
    for (pj_worker **link = &workers->first; *link; link = &(*link)->next)
        if (*link == worker) {
            *link = worker->next;
            break;
        }
    close_files(worker);
    reap(worker);
    free(worker);
}

int pj_workers_busy(const pj_workers *workers) {
    int count = 0;
    for (pj_worker *each = workers->first; each; each = each->next) count += each->is_busy;
    return count;
}

void pj_workers_interrupt(pj_workers *workers, const _Atomic bool *is_cancelled) {
    for (pj_worker *each = workers->first; each; each = each->next)
        if (each->is_busy && each->is_cancelled == is_cancelled) end_by_force(each);
    pthread_cond_broadcast(workers->changed);
}

void pj_workers_dismiss_idle(pj_workers *workers) {
    for (pj_worker *each = workers->first, *next; each; each = next) {
        next = each->next;
        if (!each->is_busy) retire(workers, each);
    }
}

/* A busy one is not freed, since the thread that forked may be the one that talks to it. */
void pj_workers_leave_to_parent(pj_workers *workers) {
    for (pj_worker *each; (each = workers->first);) {
        workers->first = each->next;
        close_files(each);
        each->group = each->child = 0;
        if (!each->is_busy) free(each);
    }
    workers->waiting_launches = 0;
}

/* Its files are made under the lock, so that a fork's child knows all that it has to close. */
static pj_worker *new_worker(pj_workers *workers, const char *program, pj_error *error) {
    pj_worker *worker = calloc(1, sizeof *worker + strlen(program) + 1);
    if (!worker) return pj_fail(error, "out of memory"), NULL;
    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    worker->channel = adopt(ends[0]);
    worker->far_end = adopt(ends[1]);
    worker->errors = adopt(syscall(SYS_memfd_create, "proteus-worker", MFD_CLOEXEC));
    strcpy(worker->program, program);
    worker->next = workers->first;
    workers->first = worker;
    if ((worker->channel.number | worker->far_end.number | worker->errors.number) >= 0)
        return worker;
    pj_fail(error, "cannot start a compile worker: %m");
    retire(workers, worker);
    return NULL;
}

static pj_worker *idle_or_new(pj_workers *workers, const char *program, pj_error *error) {
    for (pj_worker *each = workers->first, *next; each; each = next) {
        next = each->next;
        if (each->is_busy) continue;
        if (is_connected(each) && strcmp(each->program, program) == 0) return each;
        retire(workers, each);
    }
    return new_worker(workers, program, error);
}

/* A launch never queues behind the background, whose request is made again later. */
static void displace_one(pj_workers *workers) {
    pj_worker *newest = NULL;
    for (pj_worker *each = workers->first; each; each = each->next) {
        if (each->was_displaced) return;
        if (each->is_busy && each->is_cancelled && !newest) newest = each;
    }
    if (newest) newest->was_displaced = true, end_by_force(newest);
}

static bool is_wanted(const pj_request *request, bool is_sent, pj_error *error) {
    if (request->is_cancelled && *request->is_cancelled)
        return pj_fail(error, "the program is ending");
    return !request->goes_on || request->goes_on(request->context, is_sent) ||
           pj_fail(error, "the compile was interrupted");
}

/* Returns whether the request's turn has come, and otherwise waits a little. */
static bool has_turn(pj_workers *workers, const pj_request *request) {
    bool is_launch = !request->is_cancelled;
    if ((uint64_t)pj_workers_busy(workers) < request->most_workers &&
        (is_launch || !workers->waiting_launches))
        return true;
    if (is_launch) displace_one(workers);
    pj_wait_for(workers->changed, workers->lock, pj_clock() + POLL_MILLISECONDS / 1e3);
    return false;
}

static pj_worker *take(pj_workers *workers, const pj_request *request, pj_error *error) {
    bool is_launch = !request->is_cancelled, goes_on = true;
    pthread_mutex_lock(workers->lock);
    workers->waiting_launches += is_launch;
    while (goes_on && !has_turn(workers, request)) {
        pthread_mutex_unlock(workers->lock);
        goes_on = is_wanted(request, false, error);
        pthread_mutex_lock(workers->lock);
    }
    if (is_launch && workers->waiting_launches) workers->waiting_launches--; /* a fork resets it */
    pj_worker *taken = goes_on ? idle_or_new(workers, request->command[0], error) : NULL;
    if (taken) taken->is_busy = true, taken->is_cancelled = request->is_cancelled;
    pthread_mutex_unlock(workers->lock);
    return taken;
}

static void give_back(pj_workers *workers, pj_worker *worker, bool works) {
    pthread_mutex_lock(workers->lock);
    worker->is_busy = false;
    if (!works || worker->was_displaced || worker->jobs == JOBS_PER_WORKER) retire(workers, worker);
    pthread_cond_broadcast(workers->changed);
    pthread_mutex_unlock(workers->lock);
}

/* Does nothing if it runs already. A process cannot take its priority back, so only a native
   program's workers give it up: nearly all of their work is for the background. */
static bool start(pj_workers *workers, pj_worker *worker, const pj_request *request,
                  pj_error *error) {
    if (worker->far_end.number < 0) return true;
    pid_t group;
    bool is_hidden = workers->are_hidden;
    int failure = pj_spawn(request->command, worker->far_end.number, worker->errors.number,
                           is_hidden, &group);
    if (!failure && group > 1 && is_hidden && request->is_cancelled)
        setpriority(PRIO_PGRP, group, BACKGROUND_NICENESS);
    pthread_mutex_lock(workers->lock);
    if (!failure) worker->group = group, worker->child = is_hidden ? 0 : group;
    if (worker->group > 1 && !is_connected(worker)) kill(-group, SIGKILL); /* ended meanwhile */
    let_go(&worker->far_end);
    pthread_mutex_unlock(workers->lock);
    errno = failure;
    return !failure || pj_fail(error, "cannot start a compile worker with %s (%m)%s",
                               worker->program, request->advice);
}

void pj_workers_prepare(pj_workers *workers, char *const *command) {
    pj_error ignored; /* a compile will meet it again */
    pthread_mutex_lock(workers->lock);
    pj_worker *worker = workers->first ? NULL : new_worker(workers, command[0], &ignored);
    if (worker) worker->is_busy = true;
    pthread_mutex_unlock(workers->lock);
    pj_request request = {command, .advice = ""};
    if (worker) give_back(workers, worker, start(workers, worker, &request, &ignored));
}

typedef enum { DONE, BROKEN, REFUSED } outcome; /* only the last has filled the error */

/* Receives for POLLIN and sends for POLLOUT, until the worker has been silent for too long. A
   socket's own timeout would start again at each signal, and so never end under a profiler. */
static outcome transfer(own_file channel, short way, void *buffer, size_t size,
                        const pj_request *request, pj_error *error) {
    double timeout = request->timeout_milliseconds / 1e3, last = pj_clock();
    for (char *at = buffer, *end = at + size; at < end;) {
        if (!is_open(channel)) return BROKEN;
        ssize_t count = way == POLLIN
                            ? recv(channel.number, at, end - at, MSG_DONTWAIT)
                            : send(channel.number, at, end - at, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count > 0) {
            at += count, last = pj_clock();
            continue;
        }
        if (count == 0 || errno != EAGAIN) return BROKEN;
        if (pj_clock() > last + timeout + SPARE_SECONDS) {
            pj_fail(error, "the compiler gave no answer in %g s, which is compile_timeout%s",
                    timeout, request->subject);
            return REFUSED;
        }
        /* A poll goes on with whichever file has taken the number, so it is kept short. */
        if (poll(&(struct pollfd){channel.number, way, 0}, 1, POLL_MILLISECONDS) <= 0 &&
            !is_wanted(request, way == POLLIN, error))
            return REFUSED;
    }
    return DONE;
}

static outcome exchange(own_file channel, const pj_request *request, pj_bytes *reply,
                        pj_error *error) {
    pj_bytes message = request->message;
    uint64_t size = htole64(message.size);
    outcome result;
    if ((result = transfer(channel, POLLOUT, &size, sizeof size, request, error)) ||
        (result = transfer(channel, POLLOUT, (void *)message.data, message.size, request, error)))
        return result;
    if (!is_wanted(request, true, error)) return REFUSED;
    if ((result = transfer(channel, POLLIN, &size, sizeof size, request, error))) return result;
    if ((size = le64toh(size)) > LONGEST_REPLY) return BROKEN;
    uint8_t *data = malloc(size);
    *reply = (pj_bytes){data, size};
    if (!data) return pj_fail(error, "out of memory"), REFUSED;
    if ((result = transfer(channel, POLLIN, data, size, request, error))) free(data);
    return result;
}

static void explain_silence(const pj_worker *worker, const pj_request *request, pj_error *error) {
    char said[LAST_WORDS], how[32] = "no answer";
    struct stat status;
    ssize_t size = 0;
    if (is_open(worker->errors) && fstat(worker->errors.number, &status) == 0)
        size = pread(worker->errors.number, said, LAST_WORDS,
                     status.st_size > LAST_WORDS ? status.st_size - LAST_WORDS : 0);
    while (size > 0 && said[size - 1] == '\n') size--;
    for (ssize_t i = 0; i < size; i++)
        if (said[i] == '\n') said[i] = ' ';
    if (worker->status) sprintf(how, "status %d", worker->status);
    pj_fail(error, "the compiler ended with %s%.100s%s%.*s%s", how, request->subject,
            size > 0 ? ": " : "", size > 0 ? (int)size : 0, said,
            worker->jobs ? "" : request->advice);
}

/* Then the job is probably not to blame. A hidden worker has no status to tell by, so it counts as
   killed if it has served before. */
static bool was_ended_from_outside(const pj_worker *worker) {
    return !is_open(worker->channel) || worker->status == -SIGKILL || worker->status == -SIGTERM ||
           (!worker->status && worker->jobs);
}

bool pj_workers_ask(pj_workers *workers, const pj_request *request, pj_bytes *reply,
                    pj_error *error) {
    for (int retries = 1; is_wanted(request, false, error);) {
        pj_worker *worker = take(workers, request, error);
        if (!worker) return false;
        outcome result = start(workers, worker, request, error)
                             ? exchange(worker->channel, request, reply, error)
                             : REFUSED;
        bool tries_again = false;
        pthread_mutex_lock(workers->lock);
        if (result == DONE) worker->jobs++;
        else end_by_force(worker), reap(worker);
        if (result == BROKEN) {
            explain_silence(worker, request, error);
            tries_again = worker->was_displaced || (was_ended_from_outside(worker) && retries--);
        }
        pthread_mutex_unlock(workers->lock);
        /* Nothing but its end can stop a compile that has passed its budget. */
        give_back(workers, worker, result == DONE && !pj_lower_effort_in(*reply).data);
        if (!tries_again) return result == DONE;
    }
    return false;
}
