/* The engine's autotuner as a Python object, whose subclass in dispatch/autotuner.py is its host.
 */
#pragma once

#include "binding.h"

#include "../engine/autotuner/picking.h"

typedef struct Autotuner {
    PyObject_HEAD
    pj_autotuner engine; /* its code is Entries, which it owns; the GIL is its lock */
    bool has_news;       /* a build has ended, and may have left a warning to show */
} Autotuner;

/* For a launch that does not find it at rest. False with an exception. */
bool pj_pick_entry(Entry *entry, const Plan *plan, const call *c, const pj_shape *shape,
                   pj_pick *pick);
