#pragma once

#include "binding.h"

/* For a plan whose `bypass` is not None. False if that is a function which runs the call. */
bool pj_observe(Plan *plan, const call *c, bool is_launch);

bool pj_add_observer(PyObject *module);
