#include "lap.h"

#include <sys/resource.h>

#include "clock.h"

static const double LONGEST_UNWRAPPED = 4000;

static double processor_clock(void) {
    struct timespec time = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

/* 0 where the system counts a thread's time only by ticks. */
static uint32_t microseconds(void) {
    double first = processor_clock(), second = processor_clock();
    return second > first ? (uint64_t)(1e6 * second) : 0;
}

static uint32_t waits(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* The clock is read innermost, so it is the smaller of the two unless the processor was lost. */
pj_lap pj_lap_start(void) {
    pj_lap lap = {.waits = waits(), .processor = microseconds()};
    lap.start = pj_clock();
    return lap;
}

double pj_lap_seconds(pj_lap lap) {
    double seconds = pj_clock() - lap.start;
    uint32_t now = microseconds();
    if (!lap.processor || !now || waits() != lap.waits || seconds > LONGEST_UNWRAPPED)
        return seconds;
    double worked = 1e-6 * (now - lap.processor + 1);
    return worked < seconds ? worked : seconds;
}
