#include "costs.h"

double pj_cost_total(const pj_cost *cost) {
    return cost->seconds + cost->latest * (cost->launches - cost->priced);
}

bool pj_cost_collect(pj_cost *cost) {
    double seconds;
    if (!cost->is_timing) return true;
    if (!pj_cuda_sample_read(&cost->sample, &seconds)) return false;
    cost->is_timing = false;
    if (seconds < 0) return true;
    cost->latest = seconds;
    cost->seconds = pj_cost_total(cost);
    cost->priced = cost->launches;
    return true;
}

void pj_cost_start(pj_cost *cost, void *stream) {
    if (cost->is_timing) return;
    cost->sample = (pj_cuda_sample){0};
    cost->is_timing = true;
    cost->timed = cost->launches;
    pj_cuda_sample_start(&cost->sample, stream);
}

void pj_cost_release(pj_cost *cost, void *stream, bool launched, uint64_t interval) {
    if (cost->is_timing && !cost->sample.is_over)
        pj_cuda_sample_stop(&cost->sample, stream, launched);
    uint64_t usual = cost->launches / 2 | 1; /* odd steps keep clear of a cycle in the work */
    cost->next = cost->launches + (usual < interval ? usual : interval);
    cost->is_taken = false;
}
