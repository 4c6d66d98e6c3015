/* Values that are read now and launched later, for proteus_py/deferred. */
#pragma once

#include "binding.h"

extern PyTypeObject SnapshotType;
bool pj_add_snapshots(PyObject *module);

/* Puts into a call what reading the value put there when the snapshot was taken. */
bool pj_read_snapshot(call *c, PyObject *snapshot);

/* Runs what a layer has put off in this context. False with an exception if that fails. */
bool pj_run_deferred(void);
