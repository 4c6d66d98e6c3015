/* The threads that CPU launches run on. */
#pragma once

enum { PJ_POOL_LIMIT = 512 };

/* The CPUs that the calling thread may use, or fewer if a limit is set. */
int pj_pool_width(void);

/* 0 lifts the limit. */
void pj_pool_set_limit(int threads);

/* Calls work(data, 0) here, and work(data, seat) on those of `width - 1` other threads that wake
   in time. Any one call must therefore be able to do all the work. Returns when all have. */
void pj_pool_run(int width, void (*work)(void *data, int seat), void *data);
