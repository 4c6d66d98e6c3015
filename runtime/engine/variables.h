/* Finds the variables of the environment that look like ours and are not. */
#pragma once

/* Calls `found` for each that starts with PROTEUS_, has a value and means nothing to us. `nearest`
   is the one that does, and that takes the fewest edits. */
void pj_unknown_variables(void (*found)(const char *name, const char *nearest, void *data),
                          void *data);

/* As printf's format, with the two names. */
#define PJ_UNKNOWN_VARIABLE "%s is not a setting, and is ignored; the nearest is %s"
