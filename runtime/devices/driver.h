/* What cuda.c shares with the files that it builds on. */
#pragma once

#include "../support/error.h"

/* The legacy default stream. Callers spell it so, never as 0, so that streams can be compared. */
#define PJ_LEGACY_STREAM ((void *)1)

/* CU_LAUNCH_ATTRIBUTE_COOPERATIVE, of a launch or of a graph's node. */
enum { PJ_ATTRIBUTE_COOPERATIVE = 2 };

/* Finds a function of the open driver by its name in CUDA, or gives null. */
typedef void *pj_driver_lookup(const char *name, pj_error *error);
