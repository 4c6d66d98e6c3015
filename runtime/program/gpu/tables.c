#include "tables.h"

#include <stdlib.h>

#include "../process/process.h"

enum { MOST_ARRAYS = 64 }; /* of one kernel, whose contents are kept */
enum { MOST_CHANGES = 2 };

typedef struct pj_prediction {
    struct pj_prediction *next;
    pj_piece array;
    pj_readback readback;
    bool is_known, is_outdated; /* the latter is of a readback under way */
    uint8_t data[];
} prediction;

/* A stream that is idle answers within microseconds. */
static bool start(pj_placement *placement, pj_readback *readback, const pj_piece *pieces,
                  size_t count, void *stream, bool may_wait) {
    may_wait = may_wait || pj_stream_is_idle(stream);
    if (!pj_readback_start(readback, placement->workspace, pieces, count, stream)) return false;
    if (may_wait) pj_await_stream(&placement->reads, stream);
    return true;
}

static pj_fetched read_now(pj_placement *placement, void *to, pj_piece array, void *stream) {
    int mode = pj_cuda_relax_capture();
    /* The queued work may be waiting for a later launch, so the wait for it has a limit. */
    bool copied = pj_await_stream(&placement->reads, stream) == PJ_DONE &&
                  pj_driver.cuMemcpyAsync((uintptr_t)to, array.address, array.size, stream) == 0 &&
                  pj_driver.cuStreamSynchronize(stream) == 0;
    pj_cuda_restore_capture(mode);
    return copied ? PJ_FETCHED : PJ_NOT_NOW;
}

/* The latest comes first, and the oldest goes unless the GPU is still to answer for it. */
static prediction *prediction_of(pj_placement *placement, pj_piece array) {
    prediction **link = &placement->predictions, *found;
    for (int n = 1; (found = *link) && memcmp(&found->array, &array, sizeof array); n++)
        if (n < MOST_ARRAYS || found->readback.data) link = &found->next;
        else *link = found->next, free(found);
    if (found) *link = found->next;
    else if ((found = calloc(1, sizeof *found + array.size))) found->array = array;
    else return NULL;
    found->next = placement->predictions;
    return placement->predictions = found;
}

static void take_answer(pj_placement *placement, prediction *p) {
    pj_progress progress = p->readback.data ? pj_readback_poll(&p->readback) : PJ_BUSY;
    if (progress == PJ_BUSY) return;
    p->is_known = progress == PJ_DONE && !p->is_outdated;
    memcpy(p->data, p->readback.data, p->array.size);
    pj_readback_end(&p->readback, placement->workspace);
}

/* With `may_start`, one that is neither known nor under way is asked for. */
static pj_fetched look_up(pj_placement *placement, void *to, pj_piece array, void *stream,
                          bool may_start) {
    pj_lock();
    prediction *p = prediction_of(placement, array);
    if (p) take_answer(placement, p);
    bool is_known = p && p->is_known;
    if (is_known) memcpy(to, p->data, array.size);
    if (p && may_start && !is_known && !p->readback.data) {
        p->is_outdated = false;
        pj_readback_start(&p->readback, placement->workspace, &array, 1, stream);
    }
    pj_unlock();
    return is_known ? PJ_FETCHED : PJ_NOT_NOW;
}

pj_fetched pj_predict_array(pj_placement *placement, void *to, pj_piece array, void *stream,
                            bool may_wait) {
    if (pj_cuda_is_hip()) return read_now(placement, to, array, stream);
    if (look_up(placement, to, array, stream, false) == PJ_FETCHED) return PJ_FETCHED;
    pj_caller caller = pj_enter();
    pj_fetched result = PJ_NOT_NOW;
    if (pj_placement_open_workspace(placement)) {
        may_wait = may_wait || pj_stream_is_idle(stream);
        result = look_up(placement, to, array, stream, true);
        if (result != PJ_FETCHED && may_wait) {
            pj_await_stream(&placement->reads, stream);
            result = look_up(placement, to, array, stream, false);
        }
    }
    pj_leave(caller);
    return result;
}

void pj_forget_arrays(pj_placement *placement) {
    pj_lock();
    for (prediction *each = placement->predictions; each; each = each->next)
        each->is_known = false, each->is_outdated = true;
    pj_unlock();
}

/* Its size is 0 if it cannot be read, or is no small buffer. */
static pj_piece piece_of(const pj_placement *placement, const pj_memory_table *table,
                         void *const *arguments) {
    pj_piece piece = {pj_address_at(placement, table->pointer, arguments) + table->start,
                      table->size};
    pj_extent allocation;
    if (table->pointer.argument == PJ_VARIABLE) return piece;
    if (piece.address % table->unit || !pj_find_allocation(piece.address, &allocation))
        return (pj_piece){0};
    size_t room = (allocation.high - piece.address) / table->unit * table->unit;
    if (table->is_open && room > piece.size) return (pj_piece){0};
    return (pj_piece){piece.address, room < piece.size ? room : piece.size};
}

static void clear_holes(const pj_memory_table *table, uint8_t *data, size_t size) {
    for (pj_elements holes = table->holes; holes.count;) {
        pj_elements hole = pj_array(pj_take(&holes));
        size_t start = pj_integer(pj_take(&hole), 0), end = start + pj_integer(pj_take(&hole), 0);
        if (start < size) memset(data + start, 0, (end < size ? end : size) - start);
    }
}

/* Packs them as the `tables` of a Job. A table that differs from its last reading is left out if
   that came just before, or if it keeps doing so. Returns how many there are. */
static size_t pack(pj_table_reading *r, const pj_behaviour *behaviour, pj_writer *writer) {
    size_t count = 0;
    uint8_t *data = r->readback.data;
    for (size_t i = 0; i < behaviour->table_count; data += r->sizes[i++]) {
        clear_holes(&behaviour->tables[i], data, r->sizes[i]);
        uint64_t fingerprint = pj_fingerprint(data, r->sizes[i]);
        if (r->readings && fingerprint != r->fingerprints[i])
            r->changes[i] += r->contents.data ? 1 : MOST_CHANGES;
        r->fingerprints[i] = fingerprint;
        count += r->sizes[i] && r->changes[i] < MOST_CHANGES;
    }
    pj_put_array(writer, count);
    data = r->readback.data;
    for (size_t i = 0; i < behaviour->table_count; data += r->sizes[i++]) {
        if (!r->sizes[i] || r->changes[i] >= MOST_CHANGES) continue;
        pj_put_array(writer, 2);
        pj_put_raw(writer, behaviour->tables[i].packed.data, behaviour->tables[i].packed.size);
        pj_put_binary(writer, (pj_bytes){data, r->sizes[i]});
    }
    return count;
}

static pj_step advance(pj_placement *placement, pj_table_reading *r, const pj_behaviour *behaviour,
                       void *const *arguments, void *stream, pj_table_trust trust) {
    if (!r->readback.data) {
        pj_piece pieces[PJ_MOST_TABLES];
        size_t total = 0;
        for (size_t i = 0; i < behaviour->table_count; i++) {
            pieces[i] = piece_of(placement, &behaviour->tables[i], arguments);
            if (r->changes[i] >= MOST_CHANGES) pieces[i].size = 0;
            total += r->sizes[i] = pieces[i].size;
        }
        if (!total) return PJ_STEP_FAILED;
        if (!pj_placement_open_workspace(placement) ||
            !start(placement, &r->readback, pieces, behaviour->table_count, stream,
                   trust == PJ_AWAITED))
            return PJ_STEP_LATER;
    }
    pj_progress progress = pj_readback_poll(&r->readback);
    if (progress == PJ_BUSY) return PJ_STEP_LATER;
    pj_writer writer = {0};
    bool has_any = progress == PJ_DONE && pack(r, behaviour, &writer) && !writer.failed;
    pj_readback_end(&r->readback, placement->workspace);
    if (!has_any || (!r->readings++ && trust == PJ_READ_TWICE))
        return free(writer.data), has_any ? PJ_STEP_LATER : PJ_STEP_FAILED;
    r->contents = (pj_bytes){writer.data, writer.size}; /* a compile may still hold the last */
    return PJ_STEP_DONE;
}

pj_step pj_read_tables(pj_placement *placement, pj_table_reading *reading,
                       const pj_behaviour *behaviour, void *const *arguments, void *stream,
                       pj_table_trust trust) {
    if (atomic_exchange(&reading->is_taken, true)) return PJ_STEP_LATER;
    pj_step step = advance(placement, reading, behaviour, arguments, stream, trust);
    reading->is_taken = false;
    return step;
}
