/* Values that are read now and launched later, for proteus_py/deferred. Functions that return an
   object give a new reference, or NULL with an exception. */
#pragma once

#include "binding.h"

/* snapshot.c */
typedef struct {
    PyObject_VAR_HEAD int token_count, word_count, array_count, object_count, stream_count, device;
    bool has_run; /* by a Launch */
    PyObject *placeholders, *borrowed, *increment_versions, *signature;
    uint64_t *words;
    array_place *arrays;
    void **streams;
    PyObject **held; /* the arrays, then the objects that tokens name */
    uint64_t tokens[];
} Snapshot;

/* A snapshot, with the bytes of its words' roles, and what its queue calls it. */
typedef struct {
    Snapshot *snapshot;
    PyObject *roles, *label;
} queued;

extern PyTypeObject SnapshotType;
PyObject *pj_take_snapshot(PyObject *value);
PyObject *pj_signature_of(PyObject *snapshot);

/* Whether these are a snapshot and its roles. Raises if not. */
bool pj_check_roles(PyObject *snapshot, PyObject *roles);

PyObject *pj_pool(const queued *items, Py_ssize_t count);
PyObject *pj_pooled(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* The labels, and all that the footprints depend on beside the signatures. */
PyObject *pj_layout_of(const queued *items, Py_ssize_t count);

/* Puts into a call what reading the value put there when the snapshot was taken. */
bool pj_read_snapshot(call *c, PyObject *snapshot);

/* queued_launch.c */
extern PyTypeObject QueuedLaunchType;

/* Runs a Launch, or its `divert` if that is due. */
bool pj_take_turn(PyObject *launch, PyObject *snapshots);

/* A launch sets this if it raises though its kernel has been started. */
extern _Thread_local bool pj_raised_after_launch;

/* queue.c */
bool pj_add_queues(PyObject *module);

/* Runs what layers have queued on this thread. False with an exception if that fails. */
bool pj_run_deferred(void);
