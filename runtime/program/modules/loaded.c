#include "loaded.h"

#include <unistd.h>

#include "../process/process.h"
#include "problem.h"

typedef struct {
    pj_job_digest digest;
    int8_t device;
} place_key;

typedef struct {
    const pj_loaded_module *latest;
    pid_t busy_in; /* the process of the thread that has its turn; a fork's child lacks that one */
    pthread_t thread;
} place;

/* Each copy of the runtime has its own, since the loaded code calls that copy. Under the lock. */
static pj_table places;

static place *take_turn(const place_key *key, char **problem) {
    pj_lock();
    place *found = pj_table_find(&places, key, sizeof *key);
    if (!found && (found = calloc(1, sizeof *found)) &&
        !pj_table_add(&places, key, sizeof *key, found))
        free(found), found = NULL;
    if (found && found->busy_in == getpid() && pthread_equal(found->thread, pthread_self()))
        pj_refuse(problem, "a module cannot be used while its own constructors run"), found = NULL;
    while (found && found->busy_in == getpid())
        pthread_cond_wait(&pj_this->changed, &pj_this->lock);
    if (found) found->busy_in = getpid(), found->thread = pthread_self();
    pj_unlock();
    return found;
}

static const pj_loaded_module *end_turn(place *own, const pj_loaded_module *loaded) {
    pj_lock();
    own->latest = loaded ?: own->latest;
    own->busy_in = 0;
    pthread_cond_broadcast(&pj_this->changed);
    pj_unlock();
    return loaded;
}

static bool load_code(pj_loaded_module *made, const pj_module_order *order, int device,
                      char **problem) {
    if (device == PJ_HOST_DEVICE)
        return (made->functions = pj_host_code_load(made->built, problem));
    return (made->kernels = pj_gpu_code_load(made->built, device, order->text->python, problem));
}

/* Calls such as run(1) and run(n) are built apart, and mostly come to the same code. They then
   share it, and so its variables. */
static bool share_code(pj_loaded_module *made, const pj_module_order *order, int device,
                       char **problem) {
    place_key key = {.device = device};
    place *own = pj_code_digest(order, made->built, &key.digest) ? take_turn(&key, problem) : NULL;
    if (!own) return false;
    const pj_loaded_module *same = own->latest;
    if (same) made->functions = same->functions, made->kernels = same->kernels;
    return end_turn(own, same ?: load_code(made, order, device, problem) ? made : NULL);
}

static const pj_loaded_module *load(const pj_module_order *order, const place_key *key,
                                    char **problem) {
    pj_loaded_module *made = calloc(1, sizeof *made);
    if (!made || !(made->built = pj_module_build(order, &key->digest, problem)).data)
        return free(made), NULL;
    if ((order->instance ? share_code : load_code)(made, order, key->device, problem)) return made;
    free((void *)made->built.data);
    return free(made), NULL;
}

const pj_loaded_module *pj_module_load(const pj_module_order *order, int device, char **problem) {
    place_key key = {.device = device};
    place *own = pj_order_digest(order, &key.digest) ? take_turn(&key, problem) : NULL;
    if (!own) return NULL;
    const pj_loaded_module *found = own->latest;
    if (!found || !pj_is_current(order, found->built)) found = load(order, &key, problem);
    return end_turn(own, found);
}
