/* Binds the engine's stats, which the GIL guards. Texts arrive as bytes. */
#include "autotuner.h"
#include "observer.h"

#include "../engine/stats/stats_files.h"
#include "../engine/stats/trace.h"

static pj_stats stats;

static int as_text(PyObject *bytes, const char **text) {
    return bytes == Py_None ? (*text = NULL, true) : (*text = PyBytes_AsString(bytes)) != NULL;
}

static PyObject *as_bytes(char *text) {
    PyObject *bytes = text ? PyBytes_FromString(text) : PyErr_NoMemory();
    free(text);
    return bytes;
}

static PyObject *take_events(void) {
    PyObject *events = PyList_New(0);
    for (pj_timeline_event *each; events && (each = pj_timeline_take(&stats)); free(each)) {
        PyObject *event = Py_BuildValue("yyyddKy", each->kind, each->kernel, each->key, each->start,
                                        each->seconds, each->thread, each->text);
        if (!event || PyList_Append(events, event) < 0) Py_CLEAR(events);
        Py_XDECREF(event);
    }
    return events;
}

static PyObject *counters_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    const char *name;
    if (!PyArg_ParseTuple(args, "O&", as_text, &name)) return NULL;
    Counters *self = (Counters *)type->tp_alloc(type, 0);
    if (!self || (self->counters = pj_kernel_counters(&stats, pj_bytes_of(name))))
        return (PyObject *)self;
    Py_DECREF(self);
    return PyErr_NoMemory();
}

static void counters_dealloc(Counters *self) {
    if (self->profile) pj_profile_release(self->profile);
    else if (self->counters) pj_counters_release(self->counters);
    PyObject_Free(self);
}

static PyObject *add_event(Counters *kernel, PyObject *args) {
    const char *name, *key, *text;
    double start;
    if (!PyArg_ParseTuple(args, "szdO&", &name, &key, &start, as_text, &text)) return NULL;
    pj_timeline_add(pj_event_named(name), kernel->counters, key, start, "%s", text);
    return take_events();
}

static PyObject *add_profile(Counters *kernel, PyObject *args) {
    pj_arrival a;
    int was_stored;
    if (!PyArg_ParseTuple(args, "y#s#y#pddsss(O&s)(LLL)(LLL)", &a.compiled.data, &a.compiled.size,
                          &a.key.data, &a.key.size, &a.why.data, &a.why.size, &was_stored, &a.start,
                          &a.seconds, &a.target, &a.candidate, &a.effort, as_text, &a.constants,
                          &a.values, a.block, a.block + 1, a.block + 2, a.grid, a.grid + 1,
                          a.grid + 2))
        return NULL;
    a.was_stored = was_stored;
    Counters *made = (Counters *)CountersType.tp_alloc(&CountersType, 0);
    if (!made || !(made->profile = pj_profile_add(kernel->counters, &a))) {
        Py_XDECREF(made);
        return PyErr_NoMemory();
    }
    made->counters = made->profile->counters;
    return Py_BuildValue("NN", made, take_events());
}

static PyObject *loaded(Counters *self, PyObject *args) {
    double start;
    if (!PyArg_ParseTuple(args, "d", &start)) return NULL;
    pj_profile_loaded(self->profile, self->counters, start);
    Py_RETURN_NONE;
}

static PyObject *launches(Counters *self, PyObject *Py_UNUSED(none)) {
    return PyLong_FromUnsignedLongLong(pj_launches(self->counters, false));
}

static PyObject *load_seconds(Counters *self, PyObject *Py_UNUSED(none)) {
    return PyFloat_FromDouble(self->profile ? self->profile->load_seconds : 0);
}

PyTypeObject CountersType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "proteus_py._runtime.Counters",
    .tp_basicsize = sizeof(Counters),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = counters_new,
    .tp_dealloc = (destructor)counters_dealloc,
    .tp_methods = (PyMethodDef[]){{"add_event", (PyCFunction)add_event, METH_VARARGS, NULL},
                                  {"add_profile", (PyCFunction)add_profile, METH_VARARGS, NULL},
                                  {"loaded", (PyCFunction)loaded, METH_VARARGS, NULL},
                                  {"launches", (PyCFunction)launches, METH_NOARGS, NULL},
                                  {"load_seconds", (PyCFunction)load_seconds, METH_NOARGS, NULL},
                                  {0}},
};

/* Of several builds of one candidate, the last counts. */
static bool read_choice(PyObject *item, pj_choice_stats *choice) {
    Autotuner *tuner;
    const char *kernel;
    PyObject *builds;
    if (!PyArg_ParseTuple(item, "O!O&(O&s)O!", &AutotunerType, &tuner, as_text, &kernel, as_text,
                          &choice->constants, &choice->values, &PyList_Type, &builds))
        return false;
    choice->kernel = pj_counters_find(&stats, kernel);
    choice->search = &tuner->engine.search;
    for (int i = 0; i < choice->search->result.count; i++) {
        char name[PJ_CANDIDATE_NAME_BYTES];
        pj_candidate_name(choice->search->result.entries[i].candidate, name);
        for (Py_ssize_t j = 0; j < PyList_GET_SIZE(builds); j++) {
            pj_profile *profile = ((Counters *)PyList_GET_ITEM(builds, j))->profile;
            if (strcmp(profile->candidate, name) == 0) choice->profiles[i] = profile;
        }
    }
    return true;
}

static PyObject *on_problem; /* None, or while files are written a function that warns */

static void warn(const char *problem) {
    if (!PyErr_Occurred()) Py_XDECREF(PyObject_CallFunction(on_problem, "y", problem));
}

static PyObject *stats_json(PyObject *Py_UNUSED(module), PyObject *args) {
    pj_stats_source source = {&stats, &pj_python_settings, .runtime = "python"};
    PyObject *listed, *result = NULL;
    if (!PyArg_ParseTuple(args, "O&O!zO", as_text, &source.program, &PyList_Type, &listed,
                          &source.merges, &on_problem))
        return NULL;
    bool to_files = on_problem != Py_None;
    size_t count = PyList_GET_SIZE(listed), *read = &source.choice_count;
    pj_choice_stats *choices = calloc(count + 1, sizeof *choices);
    if (!(source.choices = choices)) return PyErr_NoMemory();
    while (*read < count && read_choice(PyList_GET_ITEM(listed, *read), &choices[*read])) ++*read;
    if (*read == count && to_files) pj_stats_write_files(&source, warn);
    if (!PyErr_Occurred()) result = as_bytes(to_files ? strdup("") : pj_stats_json(&source));
    free(choices);
    return result;
}

static PyObject *trace_json(PyObject *Py_UNUSED(module), PyObject *args) {
    pj_trace trace = {0};
    PyObject *listed;
    if (!PyArg_ParseTuple(args, "O&O&O&lldO!", as_text, &trace.runtime, as_text, &trace.id, as_text,
                          &trace.host, &trace.pid, &trace.rank, &trace.started, &PyList_Type,
                          &listed))
        return NULL;
    size_t count = PyList_GET_SIZE(listed);
    pj_timeline_event *events = calloc(count + 1, sizeof *events), *next = events;
    if (!(trace.events = events)) return PyErr_NoMemory();
    while (trace.event_count < count &&
           PyArg_ParseTuple(PyList_GET_ITEM(listed, trace.event_count), "O&O&O&ddKO&", as_text,
                            &next->kind, as_text, &next->kernel, as_text, &next->key, &next->start,
                            &next->seconds, &next->thread, as_text, &next->text))
        trace.event_count++, next++;
    PyObject *result = trace.event_count == count ? as_bytes(pj_trace_json(&trace)) : NULL;
    free(events);
    return result;
}

static PyObject *reset_stats(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    pj_stats_reset(&stats);
    Py_RETURN_NONE;
}

bool pj_add_stats(PyObject *module) {
    static PyMethodDef functions[] = {{"stats_json", stats_json, METH_VARARGS, NULL},
                                      {"trace_json", trace_json, METH_VARARGS, NULL},
                                      {"reset_stats", reset_stats, METH_NOARGS, NULL},
                                      {0}};
    if (!stats.pid) pj_stats_start(&stats, NULL);
    return PyModule_AddType(module, &CountersType) == 0 && pj_add_observer(module) &&
           PyModule_AddFunctions(module, functions) == 0;
}
