#include "job.h"

#include <pthread.h>
#include <stdlib.h>

#include "../../devices/processor.h"
#include "../../engine/candidate.h"

static pj_processor processor;

static void identify_processor(void) { processor = pj_this_processor(); }

static bool is_for_cpu(const pj_job *job) { return strcmp(job->target, "cpu") == 0; }

static void put_axes(pj_writer *writer, const uint32_t *sizes) {
    pj_put_array(writer, 3);
    for (int axis = 0; axis < 3; axis++)
        if (sizes[axis]) pj_put_number(writer, sizes[axis]);
        else pj_put_nil(writer);
}

void pj_put_class(pj_writer *writer, const char *name, size_t field_count) {
    pj_put_map(writer, 1 + field_count);
    pj_put_text(writer, "");
    pj_put_text(writer, name);
}

static void put_tuning(pj_writer *writer, const pj_job *job) {
    char text[2 * PJ_CANDIDATE_NAME_BYTES], *end = stpcpy(text, job->tuning ?: "");
    pj_switches off = is_for_cpu(job) ? (pj_switches){0} : job->off;
    if (job->code->calls_own_libm) end = stpcpy(end, "+own_libm");
    if (off.no_values) end = stpcpy(end, "+no_values");
    if (off.no_dims) end = stpcpy(end, "+no_dims");
    if (off.no_bounds) end = stpcpy(end, "+no_bounds");
    if (job->effort > PJ_HIGH) sprintf(end, "+effort=%s", pj_effort_name(job->effort));
    pj_put_text(writer, text + (*text == '+'));
}

/* proteus_py/cache/native_keys.py has to write the same bytes as this does with `for_digest`. */
static void put_job(pj_writer *writer, const pj_job *job, bool for_digest) {
    const pj_code *code = job->code;
    pj_put_class(writer, "Job", 7);
    pj_put_text(writer, "code");
    if (for_digest) pj_put_binary(writer, (pj_bytes){code->digest, PJ_DIGEST_BYTES});
    else pj_put_raw(writer, code->item.data, code->item.size);
    pj_put_text(writer, "facts");
    pj_put_array(writer, code->fold_count);
    const uint64_t *words = job->key->words;
    for (size_t i = 0; i < code->fold_count; i++) {
        pj_bytes value = pj_key_value(&words, &code->folds[i]);
        pj_put_class(writer, "Fact", 1);
        pj_put_text(writer, "constant");
        pj_put_binary(writer, job->omitted[i] ? (pj_bytes){0} : value);
    }
    pj_sizes sizes = {0};
    if (!is_for_cpu(job)) memcpy(&sizes, words, sizeof sizes);
    if (job->grid[0]) memcpy(sizes.grid, job->grid, sizeof sizes.grid);
    pj_put_text(writer, "shape");
    pj_put_class(writer, "Shape", 2);
    pj_put_text(writer, "block");
    if (!sizes.block[0]) pj_put_nil(writer);
    else put_axes(writer, sizes.block);
    pj_put_text(writer, "grid");
    put_axes(writer, sizes.grid);
    pj_put_text(writer, "target");
    pj_put_text(writer, job->target);
    pj_put_text(writer, "tuning");
    put_tuning(writer, job);
    pj_put_text(writer, "link");
    if (job->links) pj_links_put(writer, job->links);
    else pj_put_array(writer, 0);
    pj_put_text(writer, "tables");
    if (job->tables.data) pj_put_raw(writer, job->tables.data, job->tables.size);
    else pj_put_array(writer, 0);
}

pj_bytes pj_job_processor(const pj_job *job) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!is_for_cpu(job)) return pj_bytes_of("");
    pthread_once(&once, identify_processor);
    return (pj_bytes){(const uint8_t *)&processor, sizeof processor};
}

void pj_job_put(pj_writer *writer, const pj_job *job) { put_job(writer, job, false); }

void pj_digest_of(const void *data, size_t size, pj_job_digest *digest) {
    uint8_t bytes[PJ_DIGEST_BYTES];
    pj_sha256(data, size, bytes);
    for (int i = 0; i < PJ_DIGEST_BYTES; i++) sprintf(digest->hex + 2 * i, "%02x", bytes[i]);
}

bool pj_job_digest_of(const pj_job *job, pj_job_digest *digest) {
    pj_writer writer = {0};
    pj_put_array(&writer, 3);
    pj_put_text(&writer, PJ_VERSION);
    pj_put_binary(&writer, pj_job_processor(job));
    put_job(&writer, job, true);
    if (!writer.failed) pj_digest_of(writer.data, writer.size, digest);
    free(writer.data);
    return !writer.failed;
}
