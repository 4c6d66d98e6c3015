/* runtime/engine/watch.h, for dispatch/watching.py. */
#include "binding.h"

typedef struct {
    PyObject_HEAD
    pj_watch watch;
} Watch;

static PyObject *watch_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    unsigned count;
    int is_guessing;
    if (!PyArg_ParseTuple(args, "Ip", &count, &is_guessing)) return NULL;
    Watch *self = (Watch *)type->tp_alloc(type, 0);
    if (!self || pj_watch_start(&self->watch, count, is_guessing)) return (PyObject *)self;
    Py_DECREF(self);
    return PyErr_NoMemory();
}

static PyObject *admit(Watch *self, PyObject *values) {
    size_t count = self->watch.count;
    if (!PyList_Check(values) || (size_t)PyList_GET_SIZE(values) != count)
        return PyErr_Format(PyExc_TypeError, "expected a list of %zu values", count);
    uint64_t fingerprints[count + 1];
    fingerprints[count] = 0;
    for (size_t i = 0; i < count; i++) {
        char *bytes;
        Py_ssize_t size;
        if (PyBytes_AsStringAndSize(PyList_GET_ITEM(values, i), &bytes, &size) < 0) return NULL;
        fingerprints[i] = pj_fingerprint(bytes, size);
    }
    pj_admission admission = pj_watch_admit(&self->watch, fingerprints);
    char changing[count + 1];
    for (size_t i = 0; i < count; i++) changing[i] = self->watch.values[i].is_changing;
    static const char *const names[] = {[PJ_EAGER_KEY] = "eager",
                                        [PJ_NEW_KEY] = "new",
                                        [PJ_CHANGING] = "changing",
                                        [PJ_NO_ROOM] = "no room"};
    return Py_BuildValue("sy#", names[admission], changing, (Py_ssize_t)count);
}

static void watch_dealloc(Watch *self) {
    pj_watch_release(&self->watch);
    PyObject_Free(self);
}

PyTypeObject WatchType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "proteus_py._runtime.Watch",
    .tp_basicsize = sizeof(Watch),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = watch_new,
    .tp_methods = (PyMethodDef[]){{"admit", (PyCFunction)admit, METH_O, NULL}, {0}},
    .tp_dealloc = (destructor)watch_dealloc,
};
