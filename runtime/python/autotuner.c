/* The native half of an autotuner (dispatch/autotuner.py): which candidate a launch runs. The
   policy is in runtime/engine, and the GIL is its lock. */
#include "binding.h"

#include <structmember.h>

#include "../engine/ranking.h"
#include "../engine/verdict.h"

static bool needs_python(Autotuner *self) {
    for (int index; (index = pj_search_wanted(&self->state)) >= 0;) self->wishes |= 1u << index;
    return self->wishes || self->has_news;
}

static bool called(PyObject *result) {
    Py_XDECREF(result);
    return result != NULL;
}

static Entry *any_entry(const Autotuner *self) {
    for (int i = 0; i < PJ_MOST_CANDIDATES; i++)
        if (self->entries[i]) return self->entries[i];
    return self->stand_in;
}

Entry *pj_take_turn(Autotuner *self, void *stream, pj_turn *turn) {
    pj_stopwatch_collect(&self->stopwatch, &self->state);
    self->has_news |= self->has_pending_loads && pj_backoff_is_due(&pj_load_backoff);
    while (needs_python(self) || !any_entry(self))
        if (!called(PyObject_CallMethod((PyObject *)self, "_attend", "K", (uintptr_t)stream)))
            return NULL;
    const Executable *any = any_entry(self)->executable;
    *turn = pj_search_next(&self->state, !any->on_gpu || !pj_cuda_is_capturing(&any->cuda, stream));
    if (self->has_pending_loads) pj_search_wake(&self->state);
    if (pj_search_should_store(&self->state, false) &&
        !called(PyObject_CallMethod((PyObject *)self, "_settle", NULL))) {
        if (turn->purpose != PJ_UNTIMED) pj_search_report(&self->state, *turn, -1);
        return NULL;
    }
    return turn->index < 0 ? self->stand_in : self->entries[turn->index];
}

static int tuner_init(Autotuner *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"has_integers",  "has_floats", "eager",      "thorough",
                            "block_threads", "stored",     "has_tables", NULL};
    int has_integers, has_floats, eager, thorough, block_threads, has_tables;
    const char *bytes;
    Py_ssize_t size;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "ppppiy#p", names, &has_integers, &has_floats,
                                     &eager, &thorough, &block_threads, &bytes, &size, &has_tables))
        return -1;
    pj_traits traits = {.has_integers = has_integers,
                        .has_floats = has_floats,
                        .has_tables = has_tables,
                        .eager = eager,
                        .thorough = thorough,
                        .block_threads = block_threads};
    pj_tuning_result stored;
    pj_search_start(&self->state, &traits, pj_result_read(&stored, bytes, size) ? &stored : NULL);
    return 0;
}

static PyObject *name_of(const Autotuner *self, int index) {
    char name[PJ_CANDIDATE_NAME_BYTES];
    pj_candidate_name(self->state.result.entries[index].candidate, name);
    return PyUnicode_FromString(name);
}

static PyObject *take_wishes(Autotuner *self, PyObject *Py_UNUSED(none)) {
    needs_python(self);
    PyObject *wishes = PyList_New(0);
    for (int index = 0; wishes && index < PJ_MOST_CANDIDATES; index++) {
        if (!(self->wishes >> index & 1)) continue;
        PyObject *wish = Py_BuildValue("iN", index, name_of(self, index));
        if (!wish || PyList_Append(wishes, wish) < 0) Py_CLEAR(wishes);
        Py_XDECREF(wish);
    }
    if (wishes) self->wishes = self->has_news = 0;
    return wishes;
}

static bool is_entered(const Autotuner *self, int index) {
    return (index >= 0 && index < self->state.result.count) ||
           PyErr_Format(PyExc_IndexError, "there is no candidate %d", index);
}

static PyObject *built(Autotuner *self, PyObject *args) {
    int index, has_loops;
    Entry *entry;
    pj_build build = {0};
    const char *binary;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "iO!dipy#", &index, &EntryType, &entry, &build.seconds,
                          &build.registers, &has_loops, &binary, &size) ||
        !is_entered(self, index))
        return NULL;
    if (self->entries[index] || !entry->executable) Py_RETURN_NONE;
    build.has_no_loop = !has_loops;
    build.fingerprint = pj_fingerprint(binary, size);
    self->entries[index] = (Entry *)Py_NewRef(entry);
    pj_search_built(&self->state, index, &build);
    Py_RETURN_NONE;
}

static PyObject *stand_in(Autotuner *self, PyObject *args) {
    Entry *entry;
    if (!PyArg_ParseTuple(args, "O!", &EntryType, &entry)) return NULL;
    if (!self->stand_in && entry->executable) self->stand_in = (Entry *)Py_NewRef(entry);
    Py_RETURN_NONE;
}

static PyObject *failed(Autotuner *self, PyObject *args) {
    int index;
    if (!PyArg_ParseTuple(args, "i", &index) || !is_entered(self, index)) return NULL;
    if (!self->entries[index]) pj_search_failed(&self->state, index);
    Py_RETURN_NONE;
}

static PyObject *exclude(Autotuner *self, PyObject *args) {
    int index;
    if (!PyArg_ParseTuple(args, "i", &index) || !is_entered(self, index)) return NULL;
    self->state.result.entries[index].is_out |= index != self->state.result.best;
    return failed(self, args);
}

static PyObject *trust_fold(Autotuner *self, PyObject *Py_UNUSED(none)) {
    pj_search_trust_fold(&self->state);
    Py_RETURN_NONE;
}

static PyObject *has_met(Autotuner *self, PyObject *args) {
    int index;
    if (!PyArg_ParseTuple(args, "i", &index) || !is_entered(self, index)) return NULL;
    const pj_result_entry *entry = &self->state.result.entries[index];
    return PyBool_FromLong(entry->was_built || entry->is_out);
}

static PyObject *wake(Autotuner *self, PyObject *Py_UNUSED(none)) {
    self->has_news = true;
    pj_search_wake(&self->state);
    Py_RETURN_NONE;
}

static PyObject *abandon_samples(Autotuner *self, PyObject *Py_UNUSED(none)) {
    pj_stopwatch_abandon(&self->stopwatch, &self->state);
    Py_RETURN_NONE;
}

static PyObject *grace(Autotuner *self, PyObject *args) {
    double lifetime;
    if (!PyArg_ParseTuple(args, "d", &lifetime)) return NULL;
    return PyFloat_FromDouble(pj_search_grace(&self->state, lifetime));
}

static PyObject *conclude(Autotuner *self, PyObject *Py_UNUSED(none)) {
    pj_stopwatch_collect(&self->stopwatch, &self->state);
    return PyBool_FromLong(pj_search_should_store(&self->state, true));
}

static PyObject *result_over(Autotuner *self, PyObject *args) {
    const char *bytes;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &bytes, &size)) return NULL;
    const pj_tuning_result *ours = &self->state.result;
    pj_tuning_result stored;
    if (pj_result_read(&stored, bytes, size) && pj_result_outranks(&stored, ours)) Py_RETURN_NONE;
    return PyBytes_FromStringAndSize((const char *)ours, sizeof *ours);
}

static PyObject *standings(Autotuner *self, PyObject *reads_samples) {
    if (reads_samples == Py_True) pj_stopwatch_collect(&self->stopwatch, &self->state);
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    if (file) pj_ranking_print(file, &self->state);
    PyObject *result =
        file && fclose(file) == 0 ? PyUnicode_FromFormat("{%s}", text) : PyErr_NoMemory();
    free(text);
    return result;
}

static int tuner_traverse(Autotuner *self, visitproc visit, void *arg) {
    for (int i = 0; i < PJ_MOST_CANDIDATES; i++) Py_VISIT(self->entries[i]);
    Py_VISIT(self->stand_in);
    return 0;
}

static void tuner_dealloc(Autotuner *self) {
    PyObject_GC_UnTrack(self);
    pj_stopwatch_abandon(&self->stopwatch, &self->state);
    for (int i = 0; i < PJ_MOST_CANDIDATES; i++) Py_XDECREF(self->entries[i]);
    Py_XDECREF(self->stand_in);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef tuner_methods[] = {
    {"_take_wishes", (PyCFunction)take_wishes, METH_NOARGS, NULL},
    {"_built", (PyCFunction)built, METH_VARARGS, NULL},
    {"_stand_in", (PyCFunction)stand_in, METH_VARARGS, NULL},
    {"_failed", (PyCFunction)failed, METH_VARARGS, NULL},
    {"_exclude", (PyCFunction)exclude, METH_VARARGS, NULL},
    {"_trust_fold", (PyCFunction)trust_fold, METH_NOARGS, NULL},
    {"_has_met", (PyCFunction)has_met, METH_VARARGS, NULL},
    {"_wake", (PyCFunction)wake, METH_NOARGS, NULL},
    {"_abandon_samples", (PyCFunction)abandon_samples, METH_NOARGS, NULL},
    {"_grace", (PyCFunction)grace, METH_VARARGS, NULL},
    {"_conclude", (PyCFunction)conclude, METH_NOARGS, NULL},
    {"_result_over", (PyCFunction)result_over, METH_VARARGS, NULL},
    {"_standings", (PyCFunction)standings, METH_O, NULL},
    {0},
};

static PyMemberDef tuner_members[] = {
    {"_best", T_UBYTE, offsetof(Autotuner, state.result.best), READONLY, NULL},
    {"_has_pending_loads", T_BOOL, offsetof(Autotuner, has_pending_loads), 0, NULL},
    {0},
};

PyTypeObject SelectionType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "proteus_py._runtime.Autotuner",
    .tp_basicsize = sizeof(Autotuner),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)tuner_init,
    .tp_methods = tuner_methods,
    .tp_members = tuner_members,
    .tp_traverse = (traverseproc)tuner_traverse,
    .tp_dealloc = (destructor)tuner_dealloc,
};

PyObject *pj_machine_model(PyObject *Py_UNUSED(module), PyObject *args) {
    int device;
    char model[PJ_MODEL_BYTES];
    pj_error error;
    if (!PyArg_ParseTuple(args, "i", &device)) return NULL;
    if (device != HOST && !pj_cuda_model(device, model, &error)) return pj_raise("%s", error.text);
    return PyBytes_FromString(device == HOST ? pj_cpu_model() : model);
}
