#pragma once

#include <pthread.h>
#include <time.h>

/* In seconds. */
static inline double pj_clock(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

/* For pj_wait_for. */
static inline void pj_init_condition(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

/* The deadline is a time of pj_clock. */
static inline void pj_wait_for(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline) {
    struct timespec time = {deadline, (deadline - (time_t)deadline) * 1e9};
    pthread_cond_timedwait(condition, lock, &time);
}
