/* Notes the arguments of a plan's first launches, for dispatch/observing.py. It stands in the
   plan's `bypass` and then leaves it, so that later launches have nothing more to test. */
#include "observer.h"

#include "../engine/stats/arguments.h"

static const uint64_t NO_MEMORY = 1ull << 60; /* as in dispatch/signature.py */

typedef struct {
    pj_argument *argument;
    int word, size;
    int array; /* a table's number among the call's arrays */
} place;

typedef struct {
    PyObject_HEAD
    Counters *kernel; /* which owns the arguments */
    int launches, count;
    place *places;
} Observer;

static void note_table(pj_argument *argument, const call *c, const array_place *array) {
    char contents[PJ_LARGEST_OBSERVED_TABLE];
    const uint64_t *words = &c->words[array->at];
    int64_t size = pj_array_bytes(words, array->ndim, array->itemsize);
    bool is_read = array->device == HOST && words[0] < NO_MEMORY &&
                   (uint64_t)size <= sizeof contents && !argument->values.is_changing;
    pj_span span = pj_span_of(words, array->ndim, array->itemsize);
    const void *value = span.high - span.low == (uint64_t)size ? (void *)span.low : contents;
    if (is_read && value == contents) pj_copy_array(contents, words, array->ndim, array->itemsize);
    pj_argument_note(argument, is_read ? value : NULL, size);
}

static PyTypeObject ObserverType;

bool pj_observe(Plan *plan, const call *c, bool is_launch) {
    if (!Py_IS_TYPE(plan->bypass, &ObserverType)) return false;
    Observer *self = (Observer *)plan->bypass;
    for (const place *each = self->places; is_launch && each < self->places + self->count; each++)
        if (each->argument->kind == PJ_TABLE)
            note_table(each->argument, c, &c->arrays[each->array]);
        else pj_argument_note(each->argument, &c->words[each->word], each->size);
    if (++self->launches == PJ_OBSERVED_LAUNCHES) Py_SETREF(plan->bypass, Py_NewRef(Py_None));
    return true;
}

static PyObject *observer_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    Counters *kernel;
    const char *language, *name, *folded_by;
    PyObject *listed;
    if (!PyArg_ParseTuple(args, "O!sO!", &CountersType, &kernel, &language, &PyList_Type, &listed))
        return NULL;
    Observer *self = (Observer *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->kernel = (Counters *)Py_NewRef(kernel);
    snprintf(kernel->counters->language, sizeof kernel->counters->language, "%s", language);
    if (!(self->places = calloc(PyList_GET_SIZE(listed) + 1, sizeof(place)))) PyErr_NoMemory();
    for (Py_ssize_t i = 0; !PyErr_Occurred() && i < PyList_GET_SIZE(listed); i++) {
        place *next = &self->places[self->count];
        int kind;
        if (PyArg_ParseTuple(PyList_GET_ITEM(listed, i), "sziiii", &name, &folded_by, &kind,
                             &next->word, &next->size, &next->array))
            next->argument = pj_argument_named(&kernel->counters->arguments, name, kind, folded_by);
        self->count += next->argument != NULL;
    }
    if (PyErr_Occurred()) Py_CLEAR(self);
    return (PyObject *)self;
}

static void observer_dealloc(Observer *self) {
    free(self->places);
    Py_XDECREF(self->kernel);
    PyObject_Free(self);
}

static PyTypeObject ObserverType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "proteus_py._runtime.Observer",
    .tp_basicsize = sizeof(Observer),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = observer_new,
    .tp_dealloc = (destructor)observer_dealloc,
};

bool pj_add_observer(PyObject *module) { return PyModule_AddType(module, &ObserverType) == 0; }
