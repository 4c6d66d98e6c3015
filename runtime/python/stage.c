#include "stage.h"

static pj_span span_at(const call *c, int number) {
    const array_place *array = &c->arrays[number];
    if (array->device == HOST) return (pj_span){0};
    return pj_span_of(&c->words[array->at], array->ndim, array->itemsize);
}

static bool launch_on_copies(pj_stage *stage, void *code, const intptr_t *shifts) {
    const launch_in_hand *l = (launch_in_hand *)stage;
    const call *c = l->call;
    uint64_t words[c->word_count + TRAILER_WORDS];
    memcpy(words, c->words, sizeof words);
    for (int i = 0; i < c->array_count; i++) {
        pj_span span = span_at(c, i);
        for (int k = 0; span.low < span.high && k < stage->count; k++)
            if (span.low >= stage->regions[k].low && span.high <= stage->regions[k].high)
                words[c->arrays[i].at] += shifts[k];
    }
    pj_apply_patches(l->entry, words);
    pj_apply_patches(code, words);
    pj_error ignored;
    return pj_entry_serves(code, l->shape) &&
           pj_cuda_launch(&((Entry *)code)->executable->cuda, words, l->shape, stage->stream, NULL,
                          0, NULL, &ignored);
}

/* Keeps them in order, and joins those that meet. Returns 1 if they have grown, and -1 if there are
   too many. */
static int add_region(pj_stage *stage, pj_span span, bool is_written) {
    pj_region *regions = stage->regions;
    int first = 0, end;
    while (first < stage->count && regions[first].high <= span.low) first++;
    for (end = first; end < stage->count && regions[end].low < span.high;) end++;
    if (span.low >= span.high || (first == end && !is_written)) return 0;
    if (first < end && regions[first].low <= span.low && span.high <= regions[first].high) return 0;
    if (first == end && stage->count == PJ_MOST_REGIONS) return -1;
    if (first < end && regions[first].low < span.low) span.low = regions[first].low;
    if (first < end && regions[end - 1].high > span.high) span.high = regions[end - 1].high;
    memmove(&regions[first + 1], &regions[end], (stage->count - end) * sizeof *regions);
    regions[first] = (pj_region){span.low, span.high, 0};
    stage->count += first + 1 - end;
    return 1;
}

pj_stage *pj_set_stage(launch_in_hand *l, const Entry *code) {
    const call *c = l->call;
    void *stream = pj_choose_stream(c);
    for (int i = 0; i < c->stream_count; i++)
        if (c->streams[i] != stream) return NULL; /* its arrays may not be ready there */
    if (!code->executable->workspace || l->entry->open_log != Py_None) return NULL;
    l->stage = (pj_stage){code->executable->workspace, stream, .launch = launch_on_copies};
    for (Py_ssize_t k = 0; k < int64_count(l->plan->written); k++)
        if (add_region(&l->stage, span_at(c, int64s(l->plan->written)[k]), true) < 0) return NULL;
    for (int i = 0; i < c->array_count; i++)
        if (add_region(&l->stage, span_at(c, i), false)) i = -1;
    return &l->stage;
}
