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

static PyObject *admit(Watch *self, PyObject *args) {
    size_t count = self->watch.count;
    PyObject *list;
    int folds_regardless;
    if (!PyArg_ParseTuple(args, "O!p", &PyList_Type, &list, &folds_regardless)) return NULL;
    pj_bytes values[count + 1];
    values[count] = (pj_bytes){0};
    for (size_t i = 0; i < count; i++) {
        PyObject *value = PyList_GetItem(list, i);
        if (!value || !PyArg_Parse(value, "y#", &values[i].data, &values[i].size)) return NULL;
    }
    self->watch.folds_regardless = folds_regardless;
    pj_admission admission = pj_watch_admit(&self->watch, values);
    char changing[count + 1];
    for (size_t i = 0; i < count; i++) changing[i] = self->watch.values[i].is_changing;
    return Py_BuildValue("iy#", admission, changing, (Py_ssize_t)count);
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
    .tp_methods = (PyMethodDef[]){{"admit", (PyCFunction)admit, METH_VARARGS, NULL}, {0}},
    .tp_dealloc = (destructor)watch_dealloc,
};
