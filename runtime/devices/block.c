#include "block.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { WARP = 32, MAX_THREADS = 1024, DONE = -2 };

typedef struct {
    int32_t state;
    pj_meeting meeting;
    uint32_t mask, source, result;
    uint64_t value;
} lane;

/* Sets of lanes. A live lane that is in neither set waits at the block's barrier. */
typedef struct {
    uint32_t live, ready, exchanging;
} warp;

struct pj_block {
    struct {
        void *start; /* only touched pages are ever backed */
        size_t bytes;
    } pieces[PJ_PIECES];
    int running, warp_count; /* `running` is -1 before the first turn */
    uint32_t votes, tally;
    warp warps[MAX_THREADS / WARP];
    lane lanes[MAX_THREADS];
};

#define EACH_LANE(i, set)                                                                          \
    for (uint32_t rest = (set), i; rest && (i = __builtin_ctz(rest), 1); rest &= rest - 1)

static pthread_key_t spare_block;

static void release(void *data) {
    pj_block *block = data;
    for (int i = 0; i < PJ_PIECES; i++)
        if (block->pieces[i].start) munmap(block->pieces[i].start, block->pieces[i].bytes);
    free(block);
}

__attribute__((constructor)) static void create_key(void) {
    pthread_key_create(&spare_block, release);
}

static _Noreturn void stop(pj_cpu_context *context, const char *fault) {
    if (!atomic_exchange(&context->log->stopped, true)) context->log->fault = fault;
    if (context->block) release(context->block); /* no later launch may find its pending updates */
    context->block = NULL;
    _longjmp(context->escape, 1);
}

void *pj_block_memory(pj_cpu_context *context, uint32_t piece, uint64_t bytes) {
    static const char *const lack = "there is no memory for the threads of a block";
    if (!context->block) {
        context->block = pthread_getspecific(spare_block);
        pthread_setspecific(spare_block, NULL);
    }
    if (!context->block && !(context->block = calloc(1, sizeof(pj_block)))) stop(context, lack);
    __auto_type own = &context->block->pieces[piece];
    if (own->bytes > bytes) return own->start;
    void *start = mmap(NULL, bytes + 1, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) stop(context, lack);
    if (own->start) munmap(own->start, own->bytes);
    own->bytes = bytes + 1;
    return own->start = start;
}

void pj_block_release(pj_cpu_context *context) {
    if (!context->block) return;
    if (pthread_getspecific(spare_block) || pthread_setspecific(spare_block, context->block))
        release(context->block);
}

void pj_block_start(pj_cpu_context *context, int64_t x, int64_t y, int64_t z) {
    pj_block *block = context->block;
    const int64_t *size = context->shape.block;
    block->warp_count = (size[0] * size[1] * size[2] + WARP - 1) / WARP;
    block->running = -1;
    block->votes = 0;
    for (int w = 0; w < block->warp_count; w++) block->warps[w] = (warp){0};
    for (int plane = 0; plane < z; plane++)
        for (int row = 0; row < y; row++)
            for (int t = (plane * size[1] + row) * size[0], end = t + x; t < end; t++) {
                warp *own = &block->warps[t / WARP];
                own->ready = own->live |= 1u << t % WARP;
                block->lanes[t].state = 0;
            }
}

void pj_block_arrive(pj_cpu_context *context, pj_meeting meeting, uint32_t mask, uint64_t value,
                     uint32_t source) {
    pj_block *block = context->block;
    unsigned number = block->running;
    uint32_t bit = 1u << number % WARP;
    block->lanes[number] =
        (lane){.meeting = meeting, .mask = mask | bit, .source = source, .value = value};
    if (meeting == PJ_BARRIER) block->votes += value;
    else block->warps[number / WARP].exchanging |= bit;
}

uint32_t pj_block_outcome(const pj_cpu_context *context) {
    const lane *self = &context->block->lanes[context->block->running];
    return self->meeting == PJ_BARRIER ? context->block->tally : self->result;
}

static uint32_t lanes_holding(const lane *lanes, uint32_t group, uint64_t value) {
    uint32_t found = 0;
    EACH_LANE (i, group) found |= (uint32_t)(lanes[i].value == value) << i;
    return found;
}

static void deliver(lane *lanes, uint32_t group) {
    uint32_t ballot = lanes_holding(lanes, group, 1);
    EACH_LANE (i, group) {
        lane *self = &lanes[i];
        if (self->meeting == PJ_BALLOT) self->result = ballot;
        else if (self->meeting == PJ_MATCH) self->result = lanes_holding(lanes, group, self->value);
        else self->result = lanes[group >> self->source & 1 ? self->source : i].value;
    }
}

/* Completes the exchanges that all their live lanes have reached. */
static void complete_exchanges(warp *own, lane *lanes) {
    for (uint32_t unseen = own->exchanging; unseen;) {
        uint32_t mask = lanes[__builtin_ctz(unseen)].mask, arrived = 0;
        EACH_LANE (i, unseen) arrived |= (uint32_t)(lanes[i].mask == mask) << i;
        unseen &= ~arrived;
        if (arrived != (mask & own->live)) continue;
        deliver(lanes, arrived);
        own->exchanging &= ~arrived;
        own->ready |= arrived;
    }
}

/* Lets all threads past the barrier. Returns whether there are any. */
static bool open_barrier(pj_block *block) {
    uint32_t live = 0;
    for (int w = 0; w < block->warp_count; w++)
        live |= block->warps[w].ready = block->warps[w].live;
    block->tally = block->votes;
    block->votes = 0;
    return live;
}

int64_t pj_block_next_turn(pj_cpu_context *context, int32_t state) {
    pj_block *block = context->block;
    int w = 0;
    if (block->running >= 0) {
        unsigned last = block->running;
        w = last / WARP;
        block->lanes[last].state = state;
        if (state == DONE) block->warps[w].live &= ~(1u << last % WARP);
    }
    for (;;) {
        warp *own = &block->warps[w];
        if (!own->ready) complete_exchanges(own, &block->lanes[w * WARP]);
        if (own->ready) {
            block->running = w * WARP + __builtin_ctz(own->ready);
            own->ready &= own->ready - 1;
            return (int64_t)block->lanes[block->running].state << 32 | block->running;
        }
        if (own->exchanging)
            stop(context, "a warp operation waits for lanes that never reach it; "
                          "pass the lanes that do as its `mask`");
        if (++w < block->warp_count) continue;
        if (atomic_load(&context->log->stopped) || !open_barrier(block)) return -1;
        w = 0;
    }
}
