/* Calls of annotated host functions. */
#include <stdlib.h>

#include "../keys/observed.h"
#include "../process/failures.h"
#include "../process/settings.h"
#include "../sites/tuned_key.h"
#include "../../support/lap.h"
#include "float_state.h"
#include "linking.h"
#include "../process/process.h"
#include "../sites/site.h"

typedef struct {
    pj_variant variant;
    pj_image image;
} host_variant;

static pj_variant *load(pj_site *site, const pj_binary *binary, const void *data, pj_error *error) {
    const proteus_function_v1 *function = data;
    host_variant *loaded = calloc(1, sizeof *loaded);
    if (!loaded) return pj_fail(error, "out of memory"), NULL;
    if (!pj_link(&loaded->image, binary->bytes, site->code.imports, function->imports, error)) {
        free(loaded);
        return NULL;
    }
    loaded->variant.code = loaded->image.entry;
    return &loaded->variant;
}

static void discard(pj_variant *variant) {
    pj_unlink(&((host_variant *)variant)->image);
    free(variant);
}

/* A library that is loaded again at the same addresses finds its earlier site, so that a cycle of
   dlopen and dlclose does not pile up code. Returns the site that is in force. */
static pj_site *share(pj_site *site, const proteus_function_v1 *function) {
    pj_writer identity = {0};
    pj_put_raw(&identity, &site->code.item, sizeof site->code.item);
    pj_put_raw(&identity, site->code.digest, sizeof site->code.digest);
    pj_put_raw(&identity, &function, sizeof function);
    pj_put_raw(&identity, function->imports, function->import_count * sizeof *function->imports);
    pj_site *kept = NULL;
    pj_lock();
    pj_settings_in_force();
    if (!identity.failed) {
        kept = pj_table_find(&pj_this->host_sites, identity.data, identity.size);
        if (!kept && pj_table_add(&pj_this->host_sites, identity.data, identity.size, site))
            kept = site;
    }
    pj_unlock();
    free(identity.data);
    return kept;
}

__attribute__((noinline, cold)) static pj_site *first_call(const proteus_unit_v1 *unit,
                                                           size_t index) {
    pj_caller caller = pj_enter();
    pj_site *site = calloc(1, sizeof *site), *kept = NULL;
    if (site) {
        pj_error error;
        bool readable = pj_code_read(&site->code, unit, index, &error);
        site->is_unreadable = !readable;
        site->code.calls_own_libm =
            readable && site->code.uses_floats &&
            pj_calls_own_libm(site->code.imports, unit->functions[index].imports);
        if ((site->counters = pj_counters_named(site->code.name)))
            kept = share(site, &unit->functions[index]);
        if (kept && !readable && pj_this->specializing)
            pj_report_failure(site->counters->name, error.text);
        if (kept != site) {
            pj_code_release(&site->code);
            free(site);
        }
    }
    if (kept) unit->functions[index].site = kept;
    pj_leave(caller);
    return kept;
}

/* What a proteus_call_v1 holds. */
typedef struct __attribute__((may_alias)) {
    pj_autotuner *timer;
    pj_turn turn;
    pj_lap lap;
} timed_call;

_Static_assert(sizeof(timed_call) <= sizeof(proteus_call_v1), "a stub has no room for it");

/* As a call's timer, it has the stub pass all the arguments to proteus_observe_v1. */
#define OBSERVED ((pj_autotuner *)1)

static inline const pj_key_policy *policy_for(pj_site *site, proteus_call_v1 *call) {
    if (site->settings_epoch == pj_this->settings_epoch) return site->policy;
    call->timer = OBSERVED;
    return pj_key_policy_renew(site);
}

typedef struct {
    pj_variant *variant;
    pj_event event;
} outcome;

/* `found` is an autotuner that is not at rest, or null. */
__attribute__((noinline)) static outcome ask(const proteus_unit_v1 *unit,
                                             const proteus_function_v1 *function,
                                             const pj_key_policy *policy, const pj_key *key,
                                             pj_tuned_key *found, timed_call *call) {
    pj_site *site = function->site;
    pj_loader loader = {"cpu", unit->python, NULL, load, discard, function, NULL};
    pj_pick pick = {0};
    pj_event event = PJ_MEMORY_HIT;
    uint64_t status = pj_float_status();
    if (!policy->is_tuned) pick.code = pj_site_add(site, policy, key, &loader, &event);
    else if (found || (found = pj_tuned_key_add(site, policy, key, &loader)))
        pj_tuned_key_pick(found, site, key, &loader, true, &pick, &event);
    if (pick.timer) *call = (timed_call){pick.timer, pick.turn, pj_lap_start()};
    pj_restore_float_status(status);
    return (outcome){pick.code, event};
}

const void *proteus_dispatch_v1(const proteus_unit_v1 *unit, uint64_t index, void *const *arguments,
                                proteus_call_v1 *call) {
    const proteus_function_v1 *function = &unit->functions[index];
    pj_site *site = function->site;
    call->timer = NULL;
    if (!site && !(site = first_call(unit, index))) return function->generic;
    bool is_wanted = pj_this->specializing || (pj_this->links && pj_is_open(site->code.item));
    const pj_key_policy *policy = is_wanted ? policy_for(site, call) : NULL;
    if (!policy) {
        pj_count(site->counters, PJ_OTHER_LAUNCH, 1);
        return function->generic;
    }
    /* Constants are folded in the default modes, and from memory that the call leaves alone. */
    if (!arguments || (site->code.uses_floats && !pj_has_default_float_modes())) {
        pj_count(site->counters, PJ_FALLBACK, 1);
        return function->generic;
    }
    pj_key key;
    pj_event event = PJ_MEMORY_HIT, fallback = PJ_FALLBACK;
    pj_variant *variant = NULL;
    if (pj_key_read(&key, &site->code, policy->omitted, arguments, NULL, NULL) &&
        pj_key_end(&key, policy)) {
        void *found = pj_site_find(site, &key);
        void *code = found;
        if (found && (!policy->is_tuned || pj_autotuner_at_rest(found, &code))) {
            variant = code;
        } else {
            outcome asked = ask(unit, function, policy, &key, found, (timed_call *)call);
            variant = asked.variant;
            event = asked.event;
        }
        if (!variant || !variant->code) fallback = pj_why_generic(site, policy, &key, found);
    }
    pj_key_release(&key);
    const void *code = variant ? variant->code : NULL;
    pj_count(code ? variant->counters : site->counters, code ? event : fallback, 1);
    return code ?: function->generic;
}

void proteus_observe_v1(const proteus_unit_v1 *unit, uint64_t index, void **arguments) {
    proteus_call_v1 *call = (proteus_call_v1 *)arguments - 1;
    uint64_t status = pj_float_status();
    pj_observe_arguments(unit->functions[index].site, arguments);
    if (call->timer != OBSERVED) ((timed_call *)call)->lap = pj_lap_start();
    pj_restore_float_status(status);
}

void proteus_finish_v1(const proteus_call_v1 *call) {
    const timed_call *timed = (const timed_call *)call;
    if (timed->timer == OBSERVED) return;
    uint64_t status = pj_float_status();
    pj_report_quietly(&(pj_pick){.timer = timed->timer, .turn = timed->turn},
                      pj_lap_seconds(timed->lap));
    pj_restore_float_status(status);
}
