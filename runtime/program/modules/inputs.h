/* Tells whether a build of a module would read now what it read then. */
#pragma once

#include "../../support/msgpack.h"

/* `inputs` is a packed ModuleInputs (proteus_py/core/module.py). */
bool pj_inputs_are_current(pj_bytes inputs);
