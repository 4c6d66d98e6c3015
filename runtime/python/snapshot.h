/* Values that are read now and launched later, for proteus_py/deferred. */
#pragma once

#include "binding.h"

/* snapshot.c. Those that return an object give a new reference, or NULL with an exception. */
extern PyTypeObject SnapshotType;
PyObject *pj_take_snapshot(PyObject *value);
PyObject *pj_signature_of(PyObject *snapshot);
PyObject *pj_pooled(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* All that the footprints of some snapshots depend on, beside their signatures. */
PyObject *pj_layout_of(PyObject *snapshots, PyObject *roles);

/* Puts into a call what reading the value put there when the snapshot was taken. */
bool pj_read_snapshot(call *c, PyObject *snapshot);

/* queue.c */
bool pj_add_queues(PyObject *module);

/* Runs what a layer has queued in this context. False with an exception if that fails. */
bool pj_run_deferred(void);
