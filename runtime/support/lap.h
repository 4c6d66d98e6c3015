/* Times work on the CPU as it would be on an idle machine. On a busy one long work loses the
   processor more often than short work, so the clock alone would overstate every gain. */
#pragma once

#include <stdint.h>

typedef struct {
    double start;
    uint32_t processor; /* in microseconds, which wrap; 0 if it is unknown */
    uint32_t waits;
} pj_lap;

pj_lap pj_lap_start(void);

/* On the thread that started it. A wait of the work's own counts, and one for a processor does not,
   unless there were both. */
double pj_lap_seconds(pj_lap lap);
