/* The driver's launch functions. A specialization is launched by the one that the program called.
 */
#include "../program/gpu/issuing.h"
#include "hooks.h"
#include "meeting.h"

enum { MOST_BUFFERED_ARGUMENTS = 256, SHORT_INTERVAL = 16, LONGEST_INTERVAL = 1 << 16 };
static const double WATCHFUL_SECONDS = 0.005;
enum { END_OF_EXTRAS, EXTRA_BUFFER, EXTRA_BUFFER_SIZE };

#define SHAPE                                                                                      \
    unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared, \
        void *stream

/* What the program called. Its configuration comes first, so that `issue` can find the rest. */
typedef struct {
    pj_launch_config config;
    enum { PLAIN, COOPERATIVE, EXTENDED } form;
    void *real, **extra;
} request;

static int issue(const pj_launch_config *c, const void *function, void **arguments) {
    const request *r = (const request *)c;
    pj_driver_config own = {{c->grid.x, c->grid.y, c->grid.z},
                            {c->block.x, c->block.y, c->block.z},
                            c->shared_bytes,
                            c->stream,
                            c->attributes,
                            c->attribute_count};
    int (*extended)(const pj_driver_config *, const void *, void **, void **) = r->real;
    if (r->form == EXTENDED) return extended(&own, function, arguments, r->extra);
    int (*cooperative)(const void *, SHAPE, void **) = r->real;
    int (*plain)(const void *, SHAPE, void **, void **) = r->real;
#define GIVEN c->grid.x, c->grid.y, c->grid.z, c->block.x, c->block.y, c->block.z, c->shared_bytes
    return r->form == PLAIN ? plain(function, GIVEN, c->stream, arguments, r->extra)
                            : cooperative(function, GIVEN, c->stream, arguments);
}

/* Points to each argument within the one buffer that `extra` names. False if it says more. */
static bool find_arguments(const pj_met_kernel *met, void *const *extra, void **arguments) {
    char *buffer = NULL;
    size_t size = 0;
    for (; *extra != (void *)END_OF_EXTRAS; extra += 2)
        if (*extra == (void *)EXTRA_BUFFER) buffer = extra[1];
        else if (*extra == (void *)EXTRA_BUFFER_SIZE && extra[1]) size = *(size_t *)extra[1];
        else return false;
    if (!buffer || size < met->argument_bytes || met->argument_count > MOST_BUFFERED_ARGUMENTS)
        return false;
    for (size_t i = 0; i < met->argument_count; i++) arguments[i] = buffer + met->offsets[i];
    return true;
}

static void start_timing(pj_met_kernel *met, void *stream) {
    pj_caller caller = pj_enter();
    pj_cost_collect(&met->cost);
    pj_cost_start(&met->cost, stream);
    pj_leave(caller);
}

/* `config` has its stream spelled out. */
static int specialize(pj_met_kernel *met, const request *r, const pj_launch_config *config,
                      const void *function, void **arguments, bool has_cost) {
    request special = *r;
    special.extra = NULL;
    pj_launch_kind kind =
        r->form == COOPERATIVE ? PJ_COOPERATIVE_LAUNCH : pj_launch_kind_of(config);
    pj_choice choice = pj_launch_choose(&met->kernel, config, kind, arguments, &special.config);
    if (has_cost && !choice.sample) start_timing(met, config->stream);
    return pj_issue_choice(&met->kernel, &choice, function,
                           (pj_call){NULL, issue, &r->config, r->extra ? NULL : arguments},
                           (pj_call){NULL, issue, &special.config, arguments}, config->stream,
                           NULL);
}

__attribute__((noinline)) static int specialize_buffered(pj_met_kernel *met, const request *r,
                                                         const pj_launch_config *config,
                                                         const void *function, bool has_cost) {
    void *arguments[MOST_BUFFERED_ARGUMENTS];
    if (find_arguments(met, r->extra, arguments))
        return specialize(met, r, config, function, arguments, has_cost);
    return pj_issue((pj_call){NULL, issue, &r->config, NULL}, function);
}

/* Until it is extracted, its times decide when that starts, and keep the host from running ahead.
 */
static uint64_t interval_for(const pj_met_kernel *met) {
    if (met->extraction.state == PJ_EXTRACTED || !pj_this->specializing) return LONGEST_INTERVAL;
    return SHORT_INTERVAL + (met->cost.latest > 0 ? WATCHFUL_SECONDS / met->cost.latest : 0);
}

static int launch(const request *r, void *default_stream, const void *function, void **arguments) {
    pj_call generic = {NULL, issue, &r->config, arguments};
    pj_met_kernel *met = r->extra && arguments ? NULL : pj_meet(function);
    if (!met && pj_this && pj_this->kernels.rows) return issue(&r->config, function, arguments);
    if (!met) return pj_issue(generic, function);
    pj_launch_config config = r->config;
    if (!config.stream) config.stream = default_stream;
    bool has_cost = pj_cost_is_due(&met->cost);
    if (!met->is_ready) pj_advance(met, has_cost);
    int result;
    if (!met->is_ready) {
        if (has_cost) start_timing(met, config.stream);
        result = pj_issue(generic, function);
    } else if (r->extra) result = specialize_buffered(met, r, &config, function, has_cost);
    else result = specialize(met, r, &config, function, arguments, has_cost);
    if (has_cost) pj_cost_release(&met->cost, config.stream, !result, interval_for(met));
    return result;
}

#define CONFIG {{gx, gy, gz}, {bx, by, bz}, shared, stream, NULL, 0}

#define LAUNCHERS(plain, cooperative, extended, default_stream)                                    \
    PJ_HOOK(plain, const void *function, SHAPE, void **arguments, void **extra) {                  \
        request r = {CONFIG, PLAIN, PJ_REAL(plain), extra};                                        \
        return launch(&r, default_stream, function, arguments);                                    \
    }                                                                                              \
    PJ_HOOK(cooperative, const void *function, SHAPE, void **arguments) {                          \
        request r = {CONFIG, COOPERATIVE, PJ_REAL(cooperative), NULL};                             \
        return launch(&r, default_stream, function, arguments);                                    \
    }                                                                                              \
    PJ_HOOK(extended, const pj_driver_config *c, const void *function, void **arguments,           \
            void **extra) {                                                                        \
        if (!c) return PJ_REAL(extended)(c, function, arguments, extra);                           \
        request r = {{{c->grid[0], c->grid[1], c->grid[2]},                                        \
                      {c->block[0], c->block[1], c->block[2]},                                     \
                      c->shared_bytes,                                                             \
                      c->stream,                                                                   \
                      c->attributes,                                                               \
                      c->attribute_count},                                                         \
                     EXTENDED,                                                                     \
                     PJ_REAL(extended),                                                            \
                     extra};                                                                       \
        return launch(&r, default_stream, function, arguments);                                    \
    }

LAUNCHERS(cuLaunchKernel, cuLaunchCooperativeKernel, cuLaunchKernelEx, PJ_LEGACY_STREAM)
LAUNCHERS(cuLaunchKernel_ptsz, cuLaunchCooperativeKernel_ptsz, cuLaunchKernelEx_ptsz,
          PJ_PER_THREAD_STREAM)
