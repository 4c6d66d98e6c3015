#include "rehearsal.h"

/* A kernel that strays a little beyond an allocation works under nvcc, and has to work here. */
enum { MARGIN = 1 << 20, KEPT_ALIGNMENT = 4096 };
enum { SHARE_OF_FREE_MEMORY = 4 };
enum { COMPARING_THREADS = 256, MOST_COMPARING_BLOCKS = 2048, ANSWER_BYTES = 2 * sizeof(double) };

/* Sums whose order is not fixed may differ by this share of the largest. */
static const double FLOAT32_TOLERANCE = 0x1p-12, FLOAT64_TOLERANCE = 0x1p-36;

static size_t lay_out(pj_copies *copies, const pj_stage *stage) {
    size_t end = 0;
    for (int i = 0; i < stage->count; i++) {
        const pj_region *region = &stage->regions[i];
        if (!i || region->low != region[-1].high)
            end += MARGIN + (region->low - end) % KEPT_ALIGNMENT;
        copies->shifts[i] = end - region->low;
        end += region->high - region->low;
    }
    return end + MARGIN + -end % KEPT_ALIGNMENT;
}

bool pj_copies_make(pj_copies *copies, const pj_stage *stage, int sets) {
    pj_workspace *workspace = stage->workspace;
    size_t free, total, size = sets * (copies->size = lay_out(copies, stage)) + KEPT_ALIGNMENT;
    if (!pj_workspace_is_open(workspace) || !workspace->pool) return false;
    int mode = pj_cuda_relax_capture();
    bool is_made =
        !pj_memory.cuMemGetInfo_v2(&free, &total) && size <= free / SHARE_OF_FREE_MEMORY &&
        !pj_memory.cuMemAllocFromPoolAsync(&copies->memory, size, workspace->pool, stage->stream);
    pj_cuda_restore_capture(mode);
    if (is_made) workspace->has_lent = true;
    uintptr_t start = copies->memory + -copies->memory % KEPT_ALIGNMENT;
    for (int i = 0; is_made && i < stage->count; i++) copies->shifts[i] += start;
    return is_made;
}

void pj_copies_free(const pj_copies *copies, const pj_stage *stage) {
    int mode = pj_cuda_relax_capture();
    pj_memory.cuMemFreeAsync(copies->memory, stage->stream);
    pj_cuda_restore_capture(mode);
}

static bool copy(uintptr_t to, uintptr_t from, size_t size, const pj_stage *stage) {
    return !pj_memory.cuMemcpyAsync(to, from, size, stage->stream);
}

static bool fill(const pj_copies *copies, const pj_stage *stage) {
    for (int i = 0; i < stage->count; i++) {
        const pj_region *region = &stage->regions[i];
        if (!copy(region->low + copies->shifts[i], region->low, region->high - region->low, stage))
            return false;
    }
    return true;
}

/* A copy over the bus, into the first margin, keeps the GPU busy while the host queues the launch
   and its events. Or else the host's time would count as the kernel's. */
bool pj_rehearse(pj_stage *stage, const pj_copies *copies, void *code, pj_cuda_sample *sample) {
    bool is_fine = fill(copies, stage);
    for (int i = 0; sample && i < 2; i++)
        copy(copies->memory, (uintptr_t)stage->workspace->mailbox, PJ_MAILBOX_BYTES, stage);
    if (sample) pj_cuda_sample_start(sample, stage->stream);
    is_fine = is_fine && stage->launch(stage, code, copies->shifts);
    if (sample) pj_cuda_sample_stop(sample, stage->stream, is_fine);
    return is_fine;
}

/* The copy of a region, in whole words. */
static pj_piece words_of(const pj_copies *copies, const pj_stage *stage, int i) {
    uintptr_t low = (stage->regions[i].low + copies->shifts[i]) / 8 * 8;
    return (pj_piece){low, (stage->regions[i].high + copies->shifts[i] - low + 7) / 8 * 8};
}

static bool compare_sets(const pj_copies *copies, const pj_stage *stage, uintptr_t answers) {
    bool is_fine =
        !pj_memory.cuMemsetD8Async(answers, 0, stage->count * ANSWER_BYTES, stage->stream);
    for (int i = 0; is_fine && i < stage->count; i++, answers += ANSWER_BYTES) {
        pj_piece own = words_of(copies, stage, i);
        uint64_t kept = own.address + copies->size, words = own.size / 8;
        uint64_t floats = stage->regions[i].float_bytes, blocks = words / COMPARING_THREADS + 1;
        pj_shape shape = {
            .grid = {blocks < MOST_COMPARING_BLOCKS ? blocks : MOST_COMPARING_BLOCKS, 1, 1},
            .block = {COMPARING_THREADS, 1, 1}};
        void *arguments[] = {&kept, &own.address, &words, &floats, &answers};
        is_fine = !pj_cuda_launch_with(stage->workspace->comparer, &shape, stage->stream, arguments,
                                       NULL, NULL, 0);
    }
    return is_fine;
}

/* Both run at the same addresses, since a kernel may store a pointer. */
static bool queue(pj_comparison *c, pj_stage *stage, const pj_copies *copies, void *reference,
                  void *code) {
    if (!pj_rehearse(stage, copies, reference, NULL)) return false;
    for (int i = 0; i < stage->count; i++) {
        pj_piece own = words_of(copies, stage, i);
        c->float_bytes[i] = stage->regions[i].float_bytes;
        if (!copy(own.address + copies->size, own.address, own.size, stage)) return false;
    }
    if (!pj_rehearse(stage, copies, code, NULL)) return false;
    uintptr_t answers = copies->memory; /* in the first margin */
    return compare_sets(copies, stage, answers) &&
           copy((uintptr_t)c->answers, answers, c->count * ANSWER_BYTES, stage);
}

bool pj_compare(pj_comparison *c, pj_stage *stage, void *reference, void *code) {
    pj_copies copies;
    *c = (pj_comparison){stage->workspace, .count = stage->count};
    if (!c->count) return true; /* this launch writes nothing */
    bool has_started = false;
    c->answers = pj_mailbox_take(c->workspace, c->count * ANSWER_BYTES);
    if (c->answers && c->workspace->comparer && pj_copies_make(&copies, stage, 2)) {
        int mode = pj_cuda_relax_capture();
        has_started = queue(c, stage, &copies, reference, code);
        pj_cuda_restore_capture(mode);
        pj_copies_free(&copies, stage);
    }
    if (!has_started) pj_comparison_end(c);
    return has_started;
}

bool pj_comparison_agrees(const pj_comparison *c) {
    for (int i = 0; i < c->count; i++) {
        double gap = c->answers[2 * i], largest = c->answers[2 * i + 1];
        double share = c->float_bytes[i] == 4 ? FLOAT32_TOLERANCE : FLOAT64_TOLERANCE;
        if (!(gap <= share * largest && __builtin_isfinite(gap))) return false;
    }
    return true;
}

void pj_comparison_end(pj_comparison *c) {
    if (c->answers) pj_mailbox_return(c->workspace, c->answers, c->count * ANSWER_BYTES);
    *c = (pj_comparison){0};
}
