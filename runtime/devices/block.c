#include "block.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "fiber.h"

enum { WARP = 32, MAX_THREADS = 1024 };

/* Room for spills and libm. The odd part keeps the stacks' tops in different cache sets. */
enum { STACK_MARGIN = (256 << 10) + 320 };

typedef enum { SHUFFLE, BALLOT, MATCH } exchange;

typedef struct {
    pj_fiber fiber;
    int64_t number; /* in the launch */
    exchange operation;
    uint32_t mask, source, result;
    uint64_t value;
} lane;

/* Sets of lanes. A live lane that is in neither set waits at the block's barrier. */
typedef struct {
    uint32_t live, ready, exchanging;
} warp;

struct pj_block {
    pj_fiber scheduler;
    pj_cpu_entry entry;
    const void *parameters;
    pj_cpu_context *context;
    int running;
    uint32_t votes, tally;
    char *memory; /* shared memory, then the stacks; only touched pages are ever backed */
    size_t memory_bytes;
    warp warps[MAX_THREADS / WARP];
    lane lanes[MAX_THREADS];
};

#define EACH_LANE(i, set)                                                                          \
    for (uint32_t rest = (set), i; rest && (i = __builtin_ctz(rest), 1); rest &= rest - 1)

static pthread_key_t own_block;

static void release(void *data) {
    pj_block *block = data;
    if (block->memory) munmap(block->memory, block->memory_bytes);
    free(block);
}

__attribute__((constructor)) static void create_key(void) {
    pthread_key_create(&own_block, release);
}

static pj_block *reserve(size_t bytes) {
    pj_block *block = pthread_getspecific(own_block);
    if (block && block->memory_bytes >= bytes) return block;
    if (block) release(block);
    block = calloc(1, sizeof *block);
    pthread_setspecific(own_block, block);
    if (!block) return NULL;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED) return NULL;
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    block->memory = memory;
    block->memory_bytes = bytes;
    return block;
}

/* Passes straight to the warp's next ready lane, which halves the number of switches. */
static void pass_turn(pj_block *block) {
    lane *self = &block->lanes[block->running];
    warp *own = &block->warps[block->running / WARP];
    own->ready &= ~(1u << block->running % WARP);
    if (!own->ready) {
        pj_fiber_switch(&self->fiber, &block->scheduler);
        return;
    }
    block->running = block->running / WARP * WARP + __builtin_ctz(own->ready);
    pj_fiber_switch(&self->fiber, &block->lanes[block->running].fiber);
}

void pj_block_exit(pj_block *block) {
    block->warps[block->running / WARP].live &= ~(1u << block->running % WARP);
    pass_turn(block);
    __builtin_unreachable();
}

static void run_lane(void *data) {
    pj_block *block = data;
    int64_t number = block->lanes[block->running].number;
    block->entry(block->parameters, block->context, number, number + 1);
    pj_block_exit(block);
}

uint32_t pj_block_barrier(pj_cpu_context *context, uint32_t vote) {
    pj_block *block = context->block;
    block->votes += vote != 0;
    pass_turn(block);
    return block->tally;
}

static uint32_t join_exchange(pj_block *block, exchange operation, uint32_t mask, uint64_t value,
                              uint32_t source) {
    lane *self = &block->lanes[block->running];
    uint32_t bit = 1u << block->running % WARP;
    self->operation = operation;
    self->mask = mask | bit;
    self->value = value;
    self->source = source % WARP;
    block->warps[block->running / WARP].exchanging |= bit;
    pass_turn(block);
    return self->result;
}

uint32_t pj_warp_shuffle(pj_cpu_context *context, uint32_t mask, uint32_t value, uint32_t source) {
    return join_exchange(context->block, SHUFFLE, mask, value, source);
}

uint32_t pj_warp_ballot(pj_cpu_context *context, uint32_t mask, uint32_t vote) {
    return join_exchange(context->block, BALLOT, mask, vote != 0, 0);
}

uint32_t pj_warp_match(pj_cpu_context *context, uint32_t mask, uint64_t value) {
    return join_exchange(context->block, MATCH, mask, value, 0);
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
        if (self->operation == BALLOT) self->result = ballot;
        else if (self->operation == MATCH) self->result = lanes_holding(lanes, group, self->value);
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

static const char *schedule(pj_block *block, int warps) {
    for (bool live = true; live;) {
        live = false;
        block->tally = block->votes;
        block->votes = 0;
        for (int w = 0; w < warps; w++) {
            warp *own = &block->warps[w];
            for (own->ready = own->live; own->ready;
                 complete_exchanges(own, &block->lanes[w * WARP])) {
                block->running = w * WARP + __builtin_ctz(own->ready);
                pj_fiber_switch(&block->scheduler, &block->lanes[block->running].fiber);
            }
            if (atomic_load(&block->context->log->stopped)) return NULL;
            if (own->exchanging)
                return "a warp operation waits for lanes that never reach it; "
                       "pass the lanes that do as its `mask`";
            live |= own->live != 0;
        }
    }
    return NULL;
}

const char *pj_block_run(const pj_cpu_kernel *kernel, const void *parameters,
                         pj_cpu_context *context, int64_t number) {
    const int64_t *size = context->shape.block, *grid = context->shape.grid;
    const int64_t *extent = context->shape.extent;
    int threads = size[0] * size[1] * size[2], warps = (threads + WARP - 1) / WARP;
    size_t shared_bytes = kernel->shared_bytes + context->shape.shared_bytes;
    size_t stack_bytes = kernel->stack_bytes + STACK_MARGIN;
    pj_block *block = reserve(shared_bytes + threads * stack_bytes);
    if (!block) return "there is no memory for the threads of a block";
    block->entry = kernel->entry;
    block->parameters = parameters;
    block->context = context;
    context->block = block;
    context->shared = block->memory;

    int64_t x0 = number % grid[0] * size[0], y0 = number / grid[0] % grid[1] * size[1];
    int64_t z0 = number / grid[0] / grid[1] * size[2];
    for (int w = 0; w < warps; w++) block->warps[w] = (warp){0};
    int t = 0;
    for (int64_t z = z0; z < z0 + size[2]; z++)
        for (int64_t y = y0; y < y0 + size[1]; y++)
            for (int64_t x = x0; x < x0 + size[0]; x++, t++) {
                if (x >= extent[0] || y >= extent[1] || z >= extent[2]) continue;
                block->lanes[t].number = (z * extent[1] + y) * extent[0] + x;
                block->warps[t / WARP].live |= 1u << t % WARP;
                char *top = block->memory + shared_bytes + (t + 1) * stack_bytes;
                pj_fiber_prepare(&block->lanes[t].fiber, top, run_lane, block);
            }
    return schedule(block, warps);
}
