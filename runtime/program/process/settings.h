/* The settings that are in force in a native program. */
#pragma once

#include "../../engine/settings.h"

/* The caller holds the lock. The first call reads the environment. */
const pj_settings *pj_settings_in_force(void);

/* The setting, or else the Python that proteus-cc recorded if it is still there, or else the one on
   PATH. The caller holds the lock. */
const char *pj_python_in_force(const char *recorded);
