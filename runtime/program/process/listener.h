/* The program's listener, which hears of the timeline's events. */
#pragma once

#include "../../engine/stats/timeline.h"

/* Tells it of the new events. The caller must not hold the lock. */
void pj_timeline_announce(void);

/* This copy of the library is about to go, and the listener may have gone already. */
void pj_timeline_fall_silent(void);
