/* What a build reads is known only afterwards, so it cannot be in the key. The builds of one text
   are numbered instead. Each says what it read, and a note says which is the latest. */
#include "building.h"

#include <unistd.h>

#include "../../support/clock.h"
#include "../builds/cache.h"
#include "../builds/tracing.h"
#include "../builds/worker.h"
#include "../process/listener.h"
#include "../process/messages.h"
#include "../process/process.h"
#include "inputs.h"
#include "problem.h"

enum { BUILDS_TRIED = 8 }; /* of the latest, as when a user goes back and forth between branches */

static void put_strings(pj_writer *writer, const char *const *strings, size_t count) {
    pj_put_array(writer, count);
    for (size_t i = 0; i < count; i++) pj_put_binary(writer, pj_bytes_of(strings[i]));
}

static void put_order(pj_writer *writer, const pj_module_order *order, bool for_digest) {
    const proteus_module_text *text = order->text;
    const proteus_use *instance = order->instance;
    pj_put_class(writer, "ModuleText", 8);
    pj_put_text(writer, "target");
    pj_put_text(writer, order->target);
    pj_put_text(writer, "text");
    pj_put_binary(writer, (pj_bytes){text->text, text->size});
    pj_put_text(writer, "is_ir");
    pj_put_number(writer, text->is_ir);
    pj_put_text(writer, "flags");
    put_strings(writer, text->flags, text->flag_count);
    pj_put_text(writer, "instance");
    pj_put_binary(writer, pj_bytes_of(instance ? instance->name : ""));
    pj_put_text(writer, "types");
    pj_put_array(writer, instance ? instance->type_count : 0);
    for (size_t i = 0; instance && i < instance->type_count; i++)
        pj_put_binary(writer, pj_bytes_of(instance->types[i].name));
    if (for_digest) return;
    char *folder = getcwd(NULL, 0);
    pj_put_text(writer, "folder");
    pj_put_binary(writer, pj_bytes_of(folder ?: ""));
    free(folder);
    size_t count = 0;
    while (environ && environ[count]) count++;
    pj_put_text(writer, "environment");
    put_strings(writer, (const char *const *)environ, count);
}

static pj_job job_for(const pj_module_order *order) {
    return (pj_job){.target = order->target, .python = order->text->python};
}

static bool finish_digest(pj_writer *writer, const pj_module_order *order, pj_job_digest *digest) {
    pj_job job = job_for(order);
    pj_put_text(writer, PJ_VERSION);
    pj_put_binary(writer, pj_job_processor(&job));
    put_order(writer, order, true);
    if (!writer->failed) pj_digest_of(writer->data, writer->size, digest);
    free(writer->data);
    return !writer->failed;
}

bool pj_order_digest(const pj_module_order *order, pj_job_digest *digest) {
    return finish_digest(&(pj_writer){0}, order, digest);
}

bool pj_code_digest(const pj_module_order *order, pj_bytes built, pj_job_digest *digest) {
    pj_elements images = pj_array(pj_field(built, "images"));
    pj_elements functions = pj_array(pj_field(built, "functions"));
    pj_module_order untyped = *order;
    untyped.instance = &(proteus_use){.name = order->instance->name};
    pj_writer writer = {0};
    pj_put_binary(&writer, pj_contents(pj_take(&images)));
    pj_put_binary(&writer, pj_contents(pj_field(pj_take(&functions), "symbol")));
    return finish_digest(&writer, &untyped, digest);
}

/* They are the last field, so their bytes end where the module's do. */
pj_bytes pj_inputs_of(pj_bytes built) { return pj_field(built, "inputs"); }

bool pj_is_current(const pj_module_order *order, pj_bytes built) {
    pj_bytes inputs = pj_inputs_of(built), checked = order->checked;
    return (checked.size && checked.size == inputs.size &&
            memcmp(checked.data, inputs.data, inputs.size) == 0) ||
           pj_inputs_are_current(inputs);
}

typedef struct {
    const pj_module_order *order;
    const pj_job_digest *digest;
    double start;
    pj_bytes built;
    char **problem;
} search;

typedef enum { ABSENT, OUTDATED, FOUND, FAILED, UNANSWERED } outcome;

static pj_job_digest digest_of_build(const search *s, uint64_t number) {
    char text[sizeof *s->digest + 32];
    pj_job_digest digest;
    pj_digest_of(text, sprintf(text, "%s %llu", s->digest->hex, (unsigned long long)number),
                 &digest);
    return digest;
}

/* The stats show it as the generic code of its first function. */
static void count(const search *s, pj_arrival arrival) {
    pj_elements functions = pj_array(pj_field(s->built, "functions"));
    pj_bytes name = pj_contents(pj_field(pj_take(&functions), "name"));
    pj_counters *counters = pj_counters_named(name.data ? name : pj_bytes_of("module"));
    if (!counters) return;
    arrival.start = s->start, arrival.seconds = pj_clock() - s->start;
    arrival.target = s->order->target, arrival.candidate = "generic";
    arrival.effort = pj_effort_name(PJ_HIGH), arrival.constants = arrival.values = "";
    pj_profile_add(counters, &arrival);
    pj_trace_arrival(counters->name, &arrival);
    pj_timeline_announce();
}

static outcome consider(search *s, pj_arrival arrival) {
    pj_bytes built = pj_contents(pj_field(arrival.compiled, "binary"));
    if (arrival.was_stored && !pj_is_current(s->order, built)) return OUTDATED;
    void *copy = malloc(built.size);
    if (!copy) return FAILED;
    s->built = (pj_bytes){memcpy(copy, built.data, built.size), built.size};
    count(s, arrival);
    return FOUND;
}

static outcome from_disk(search *s, uint64_t number, bool no_worker) {
    pj_job job = job_for(s->order);
    pj_job_digest digest = digest_of_build(s, number);
    pj_stored found;
    pj_error error;
    if (!pj_cache_find(&job, &digest, no_worker, &found, &error))
        return pj_refuse(s->problem, "%s", error.text), FAILED;
    pj_arrival arrival = {found.value, pj_bytes_of(found.key.hex), .was_stored = true};
    outcome result = found.memory ? consider(s, arrival) : ABSENT;
    free(found.memory);
    return result;
}

static outcome from_worker(search *s, uint64_t number) {
    pj_writer packed = {0};
    put_order(&packed, s->order, false);
    pj_job job = job_for(s->order);
    job.packed = (pj_bytes){packed.data, packed.size};
    pj_job_digest digest = digest_of_build(s, number);
    pj_bytes reply;
    pj_error error;
    bool is_answered = packed.failed ? pj_fail(&error, "out of memory")
                                     : pj_worker_ask(&job, &digest, &reply, &error);
    free(packed.data);
    if (!is_answered) return pj_refuse(s->problem, "%s", error.text), UNANSWERED;
    pj_bytes warning = pj_contents(pj_field(reply, "warning"));
    pj_bytes failure = pj_contents(pj_field(reply, "error"));
    if (warning.data) pj_warn("%.*s", PJ_TEXT(warning));
    if (failure.data) pj_refuse(s->problem, "%.*s", PJ_TEXT(failure));
    pj_arrival arrival = {pj_field(reply, "compiled"), pj_contents(pj_field(reply, "key")),
                          .was_stored = pj_integer(pj_field(reply, "from_disk"), false)};
    outcome result = failure.data ? FAILED : consider(s, arrival);
    free((void *)reply.data);
    return result;
}

static outcome from_latest(search *s, uint64_t latest, bool no_worker) {
    outcome first = from_disk(s, latest, no_worker), last = first;
    for (uint64_t back = 1; last < FOUND && back <= latest && back < BUILDS_TRIED; back++)
        last = from_disk(s, latest - back, no_worker);
    return last < FOUND ? first : last;
}

pj_bytes pj_module_build(const pj_module_order *order, const pj_job_digest *digest,
                         char **problem) {
    search s = {order, digest, pj_clock(), {0}, problem};
    pj_job job = job_for(order);
    uint64_t latest = 0;
    pj_stored note = pj_cache_find_result(&job, digest);
    if (note.value.size == sizeof latest) memcpy(&latest, note.value.data, sizeof latest);
    free(note.memory);

    outcome result = from_latest(&s, latest, false);
    if (result >= FOUND) return s.built;
    /* Another process may have built under a number meanwhile, from files that differ. */
    uint64_t number = latest + (result == OUTDATED);
    while ((result = from_worker(&s, number)) == OUTDATED) number++;
    if (result == UNANSWERED) from_latest(&s, latest, true);
    if (result == FOUND && number != latest)
        pj_cache_store_result(&job, digest, (pj_bytes){(const uint8_t *)&number, sizeof number});
    return s.built;
}
