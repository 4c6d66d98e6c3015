#include "extraction.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "../engine/watch.h"
#include "../program/builds/cache.h"
#include "../program/builds/worker.h"
#include "../program/process/messages.h"
#include "../program/process/process.h"
#include "../program/process/settings.h"
#include "../support/clock.h"
#include "fatbin.h"

static const char NO_PTX[] =
    "its binary has no PTX for the code that runs. Build it with -arch=sm_XX, which keeps the PTX, "
    "and with no -real in CMAKE_CUDA_ARCHITECTURES";

/* The entries of an image that matter on one kind of GPU. */
typedef struct pj_selection {
    struct pj_selection *next;
    int virtual_architecture, architecture;
    bool has_ptx;
    uint64_t fingerprint;
    pj_bytes packed; /* once a worker has needed them */
} selection;

/* Under the lock. */
static pj_extraction *orders;
static pthread_t runner;
static pid_t runners_process; /* 0 while there is no runner */
static bool is_running;
static _Atomic bool is_stopping;

const char *pj_own_python(void) {
    static char *_Atomic path;
    Dl_info own;
    char *made, *end;
    if (!path && dladdr(&orders, &own) && (end = strstr(own.dli_fname, "/lib/python3")) &&
        asprintf(&made, "%.*s/bin/python3", (int)(end - own.dli_fname), own.dli_fname) > 0)
        path = made;
    return path;
}

static bool is_wanted(const pj_extraction *e, pj_fatbin_entry entry) {
    if (entry.kind == PJ_CUBIN_ENTRY) return (int)entry.architecture == e->architecture;
    return entry.kind == PJ_LTO_ENTRY || !entry.architecture ||
           (int)entry.architecture == e->virtual_architecture;
}

static size_t count_wanted(const pj_extraction *e, pj_bytes entries) {
    size_t count = 0;
    for (pj_fatbin_entry each; pj_fatbin_take(&entries, &each);) count += is_wanted(e, each);
    return count;
}

static void survey(selection *s, const pj_extraction *e) {
    pj_bytes entries;
    for (size_t part = 0; pj_image_part(e->image, part, &entries); part++)
        for (pj_fatbin_entry each; pj_fatbin_take(&entries, &each);)
            s->has_ptx |= is_wanted(e, each) && each.kind == PJ_PTX_ENTRY;
    for (size_t part = 0; s->has_ptx && pj_image_part(e->image, part, &entries); part++)
        for (pj_fatbin_entry each; pj_fatbin_take(&entries, &each);) {
            if (!is_wanted(e, each)) continue;
            uint64_t so_far[] = {s->fingerprint, part,
                                 pj_fingerprint(each.bytes.data, each.bytes.size)};
            s->fingerprint = pj_fingerprint(so_far, sizeof so_far);
        }
}

static selection *selection_for(const pj_extraction *e) {
    pj_lock();
    selection *s = e->image->selections;
    while (s && (s->architecture != e->architecture ||
                 s->virtual_architecture != e->virtual_architecture))
        s = s->next;
    pj_unlock();
    if (s || !(s = malloc(sizeof *s))) return s;
    *s = (selection){NULL, e->virtual_architecture, e->architecture, .has_ptx = false};
    survey(s, e);
    pj_lock();
    s->next = e->image->selections;
    e->image->selections = s;
    pj_unlock();
    return s;
}

/* As the `files` of a FatbinKernel. The worker may come to it after the image has gone. */
static void keep_entries(const pj_extraction *e) {
    pj_writer writer = {0};
    pj_bytes entries;
    size_t parts = 0;
    while (pj_image_part(e->image, parts, &entries)) parts++;
    pj_put_array(&writer, parts);
    for (size_t part = 0; pj_image_part(e->image, part, &entries); part++) {
        pj_put_array(&writer, count_wanted(e, entries));
        for (pj_fatbin_entry each; pj_fatbin_take(&entries, &each);)
            if (is_wanted(e, each)) pj_put_binary(&writer, each.bytes);
    }
    pj_lock();
    if (writer.failed || e->selection->packed.data) free(writer.data);
    else e->selection->packed = (pj_bytes){writer.data, writer.size};
    pj_unlock();
}

static void refuse(pj_extraction *e, pj_bytes reason) {
    e->refusal = strndup((const char *)reason.data, reason.size) ?: "memory ran out";
    e->state = PJ_EXTRACTED;
}

/* The bundle's one item may be a Declined. */
static void accept(pj_extraction *e, pj_bytes bundle) {
    proteus_unit_v1 unit = {bundle.data, bundle.size, .functions = NULL};
    pj_bytes reason = pj_contents(pj_field(pj_item_of(&unit, 0), "reason"));
    void *copy = reason.data ? NULL : malloc(bundle.size);
    if (!copy) return refuse(e, reason.data ? reason : pj_bytes_of("memory ran out"));
    e->bundle = (pj_bytes){memcpy(copy, bundle.data, bundle.size), bundle.size};
    e->state = PJ_EXTRACTED;
}

static pj_job job_for(const pj_extraction *e) {
    return (pj_job){.target = e->target, .python = pj_own_python()};
}

static bool is_forced_to_jit(void) { return atoi(getenv("CUDA_FORCE_PTX_JIT") ?: "0"); }

void pj_extraction_begin(pj_extraction *e) {
    if (e->image->refusal) return refuse(e, pj_bytes_of(e->image->refusal));
    if (is_forced_to_jit()) e->architecture = 0;
    char *text;
    if (!(e->selection = selection_for(e)) || !e->selection->has_ptx ||
        asprintf(&text, "kernel " PJ_VERSION " %s %s %d %d %llx", e->symbol, e->target,
                 e->virtual_architecture, e->architecture,
                 (unsigned long long)e->selection->fingerprint) < 0)
        return refuse(e, pj_bytes_of(NO_PTX));
    pj_digest_of(text, strlen(text), &e->key);
    free(text);
    pj_job job = job_for(e);
    pj_stored stored = pj_cache_find_result(&job, &e->key);
    if (stored.memory) accept(e, stored.value);
    free(stored.memory);
}

static void put_job(pj_writer *writer, const pj_extraction *e) {
    pj_put_class(writer, "FatbinKernel", 3);
    pj_put_text(writer, "symbol");
    pj_put_binary(writer, pj_bytes_of(e->symbol));
    pj_put_text(writer, "target");
    pj_put_text(writer, e->target);
    pj_put_text(writer, "files");
    pj_put_raw(writer, e->selection->packed.data, e->selection->packed.size);
}

static void extract(pj_extraction *e, const _Atomic bool *is_cancelled) {
    pj_lock();
    bool is_forbidden = pj_settings_in_force()->forbid_compile;
    pj_unlock();
    if (is_forbidden)
        return refuse(e, pj_bytes_of("it is not in the cache, and forbid_compile is on"));
    pj_writer packed = {0};
    put_job(&packed, e);
    pj_job job = job_for(e);
    job.packed = (pj_bytes){packed.data, packed.size};
    job.is_cancelled = is_cancelled;
    pj_bytes reply = {0};
    pj_error error;
    bool is_answered = packed.failed || !e->selection->packed.data
                           ? pj_fail(&error, "memory ran out")
                           : pj_worker_ask(&job, NULL, &reply, &error);
    pj_bytes bundle = pj_contents(pj_field(pj_field(reply, "compiled"), "binary"));
    if (bundle.size) pj_cache_store_result(&job, &e->key, bundle);
    if (bundle.size) accept(e, bundle);
    else if (is_answered) refuse(e, pj_contents(pj_field(reply, "error")));
    else if (!is_stopping) refuse(e, pj_bytes_of(error.text)), pj_warn("%s", error.text);
    free((void *)reply.data);
    free(packed.data);
}

static void *serve(void *unused) {
    pj_lock();
    for (pj_extraction *taken; !is_stopping && (taken = orders);) {
        orders = taken->next;
        pj_unlock();
        extract(taken, &is_stopping);
        pj_lock();
    }
    is_running = false;
    pthread_cond_broadcast(&pj_this->changed);
    pj_unlock();
    return unused;
}

/* The program's signals are for its own threads. A fork's child has no runner, whatever it says. */
static void start_runner(void) {
    if (runners_process == getpid() && is_running) return;
    if (runners_process == getpid()) pthread_join(runner, NULL);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    is_running = pthread_create(&runner, NULL, serve, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    runners_process = is_running ? getpid() : 0;
}

static bool claim(pj_extraction *e) {
    pj_extraction_state expected = PJ_NOT_ORDERED;
    if (!atomic_compare_exchange_strong(&e->state, &expected, PJ_ORDERED)) return false;
    if (!e->selection->packed.data) keep_entries(e);
    return true;
}

void pj_extraction_order(pj_extraction *e) {
    if (is_stopping || !claim(e)) return;
    pj_lock();
    pj_extraction **last = &orders;
    while (*last) last = &(*last)->next;
    *last = e;
    start_runner();
    pj_unlock();
}

void pj_extraction_await(pj_extraction *e) {
    if (claim(e)) extract(e, NULL);
}

void pj_extractions_stop(double seconds) {
    double deadline = pj_clock() + seconds;
    pj_lock();
    bool has_runner = runners_process == getpid();
    while (has_runner && is_running && pj_wait_until(deadline)) continue;
    is_stopping = true;
    pj_workers_interrupt(&pj_this->workers, &is_stopping);
    runners_process = 0;
    pj_unlock();
    if (has_runner) pthread_join(runner, NULL);
}
