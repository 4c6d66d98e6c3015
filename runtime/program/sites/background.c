#include "background.h"

#include <signal.h>
#include <stdlib.h>

#include "../process/messages.h"
#include "../process/process.h"
#include "../process/settings.h"

/* A value that changes with every launch shows itself in this time, and saves its compiles. */
static const double STORM_SECONDS = 0.015;

typedef struct order {
    struct order *next;
    bool is_taken;
    pj_client client;
    int index;
    pj_site *site;
    pj_job job;
    pj_code code;
    pj_key key;
    char tuning[PJ_CANDIDATE_NAME_BYTES];
    uint64_t copies[]; /* of the key, the code and the omissions */
} order;

typedef struct runner {
    struct runner *next;
    pthread_t thread;
    bool has_ended;
} runner;

/* Under the process's lock. */
static order *orders;
static runner *runners;
static _Atomic bool is_stopping;

/* The code is copied, since another library may hold it and be unloaded meanwhile. */
static order *new_order(pj_client client, int index, pj_site *site, const pj_job *job) {
    size_t key_bytes = job->key->count * sizeof *job->key->words, code_bytes = job->code->item.size;
    order *made = calloc(1, sizeof *made + key_bytes + code_bytes + job->code->fold_count);
    if (!made) return NULL;
    *made = (order){.client = client, .index = index, .site = site, .code = *job->code};
    uint8_t *code = (uint8_t *)made->copies + key_bytes;
    made->key.words = memcpy(made->copies, job->key->words, key_bytes);
    made->key.count = job->key->count;
    made->code.item.data = memcpy(code, job->code->item.data, code_bytes);
    made->job = (pj_job){
        .code = &made->code,
        .key = &made->key,
        .target = job->target,
        .python = job->python,
        .omitted = memcpy(code + code_bytes, job->omitted, job->code->fold_count),
        .tuning = strcpy(made->tuning, job->tuning),
        .is_cancelled = &is_stopping,
        .effort = job->effort,
        .off = job->off,
        .tables = job->tables,
        .most_seconds = job->most_seconds,
    };
    memcpy(made->job.grid, job->grid, sizeof job->grid);
    return made;
}

/* A first fold is likelier to gain than a variation of another kernel's. */
static order *take_order(void) {
    order *best = NULL;
    for (order *each = orders; each && !is_stopping; each = each->next)
        if (!each->is_taken && (!best || each->index <= best->index)) best = each;
    if (best) best->is_taken = true;
    return best;
}

/* With no binary the candidate is left to be asked for again. */
static void close_order(order *done, const pj_binary *binary) {
    order **link = &orders;
    while (*link != done) link = &(*link)->next;
    *link = done->next;
    if (binary) done->client.deliver(done->client.key, done->index, binary);
    else pj_autotuner_cancel(done->client.tuner, done->index);
    free(done);
    pj_this->orders--;
    pthread_cond_broadcast(&pj_this->changed);
}

static void explain(const order *failed, const pj_error *error) {
    if (failed->index == PJ_FOLDED_INDEX) return pj_site_give_up(failed->site, error);
    if (failed->site->failure) return;
    char name[PJ_CANDIDATE_NAME_BYTES];
    pj_candidate_name(failed->client.tuner->search.result.entries[failed->index].candidate, name);
    pj_warn("%s goes without the candidate %s: %s", failed->site->counters->name, name,
            error->text);
}

static void *serve(void *data) {
    double start = pj_clock();
    pj_lock();
    while (!is_stopping && pj_wait_until(start + STORM_SECONDS)) continue;
    for (order *taken; (taken = take_order());) {
        if (taken->client.is_superseded(taken->client.key)) {
            close_order(taken, NULL);
            continue;
        }
        pj_unlock();
        pj_binary binary = {0};
        pj_error error;
        pj_site *site = taken->site;
        bool built = pj_binary_for(&taken->job, site->counters, site->failure, &binary, &error);
        bool has_ended = built || !is_stopping;
        if (has_ended && !built && !binary.is_late) explain(taken, &error);
        pj_lock();
        close_order(taken, has_ended ? &binary : NULL);
    }
    ((runner *)data)->has_ended = true;
    pj_unlock();
    return NULL;
}

/* Returns how many are left. */
static uint64_t reap_runners(void) {
    uint64_t count = 0;
    for (runner **link = &runners, *each; (each = *link);) {
        if (each->has_ended) {
            pthread_join(each->thread, NULL);
            *link = each->next;
            free(each);
        } else {
            count++;
            link = &each->next;
        }
    }
    return count;
}

/* The program's signals are for its own threads. */
static void start_runner(void) {
    runner *made = calloc(1, sizeof *made);
    if (!made) return;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    made->next = runners;
    if (pthread_create(&made->thread, NULL, serve, made) == 0) runners = made;
    else free(made);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

bool pj_background_order(pj_client client, int index, pj_site *site, const pj_job *job) {
    order *made = new_order(client, index, site, job);
    if (!made) return false;
    pj_lock();
    if (!is_stopping && reap_runners() < pj_settings_in_force()->compile_threads) start_runner();
    bool is_placed = runners && !is_stopping;
    if (is_placed) {
        made->next = orders;
        orders = made;
        pj_this->orders++;
    }
    pj_unlock();
    if (!is_placed) free(made);
    return is_placed;
}

static double grace(double lifetime) {
    double longest = 0;
    for (const order *each = orders; each; each = each->next) {
        double seconds = pj_autotuner_grace(each->client.tuner, lifetime);
        if (seconds > longest) longest = seconds;
    }
    return longest;
}

void pj_background_stop(void) {
    double start = pj_clock();
    pj_lock();
    while (pj_wait_until(start + grace(start - pj_this->birth))) continue;
    is_stopping = true;
    pj_workers_interrupt(&pj_this->workers, &is_stopping);
    runner *each = runners;
    runners = NULL;
    pj_unlock();
    for (runner *next; each; each = next) {
        pthread_join(each->thread, NULL);
        next = each->next;
        free(each);
    }
    pj_lock();
    while (orders) close_order(orders, NULL);
    pj_unlock();
}

void pj_background_abandon(void) {
    while (orders) close_order(orders, NULL);
    for (runner *next; runners; runners = next) {
        next = runners->next;
        free(runners);
    }
}
