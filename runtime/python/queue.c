/* The base of a layer's queue of launches. Queueing a launch that it has met before, and finding
   the key of all that are queued, take no Python. */
#include "snapshot.h"

enum { LONGEST = 256 };

typedef struct {
    PyObject_HEAD
    PyObject *variable, *known;
    PyObject *token;      /* NULL unless it is open */
    unsigned long thread; /* that opened it. Another may run in a copy of its context */
    PyObject *items;      /* a list, with a label, roles and a snapshot for each launch */
} Queue;

static PyTypeObject QueueType;
static PyObject *variables; /* a list of each layer's context variable */
static PyObject *run_name, *miss_name;

static bool is_own(const Queue *queue) {
    return queue->token && queue->thread == PyThread_get_thread_ident();
}

static Py_ssize_t queue_length(Queue *queue) { return PyList_GET_SIZE(queue->items) / 3; }

static bool run_pending(Queue *queue) {
    if (!queue_length(queue) || !is_own(queue)) return true;
    PyObject *done = PyObject_CallMethodNoArgs((PyObject *)queue, run_name);
    Py_XDECREF(done);
    return done != NULL;
}

bool pj_run_deferred(void) {
    bool ran = true;
    for (Py_ssize_t i = 0; ran && i < PyList_GET_SIZE(variables); i++) {
        PyObject *queue;
        if (PyContextVar_Get(PyList_GET_ITEM(variables, i), Py_None, &queue) < 0) return false;
        if (queue != Py_None && PyObject_TypeCheck(queue, &QueueType))
            ran = run_pending((Queue *)queue);
        Py_DECREF(queue);
    }
    return ran;
}

static PyObject *queue_enter(Queue *queue, PyObject *Py_UNUSED(none)) {
    if (queue->token) return pj_raise("this block is already open; make a new one for each `with`");
    if (!pj_run_deferred() ||
        !(queue->token = PyContextVar_Set(queue->variable, (PyObject *)queue)))
        return NULL;
    queue->thread = PyThread_get_thread_ident();
    Py_RETURN_NONE;
}

static PyObject *queue_exit(Queue *queue, PyObject *const *Py_UNUSED(args),
                            Py_ssize_t Py_UNUSED(count)) {
    if (!queue->token) Py_RETURN_NONE;
    queue->thread = PyThread_get_thread_ident(); /* a generator may be closed by any thread */
    bool ran = run_pending(queue);
    PyObject *type, *error, *traceback, *token = queue->token;
    queue->token = NULL;
    PyErr_Fetch(&type, &error, &traceback);
    /* That fails in another context, where the closed queue stays and takes nothing. */
    PyContextVar_Reset(queue->variable, token);
    Py_DECREF(token);
    PyErr_Restore(type, error, traceback);
    return ran ? Py_NewRef(Py_None) : NULL;
}

static PyObject *put(Queue *queue, PyObject *entry, PyObject *snapshot) {
    if (!PyTuple_Check(entry) || PyTuple_GET_SIZE(entry) != 2)
        return PyErr_Format(PyExc_TypeError, "an entry is a pair of a label and roles");
    PyObject *items[] = {PyTuple_GET_ITEM(entry, 0), PyTuple_GET_ITEM(entry, 1), snapshot};
    Py_ssize_t size = PyList_GET_SIZE(queue->items);
    for (int i = 0; i < 3; i++)
        if (PyList_Append(queue->items, items[i]) < 0) {
            PyList_SetSlice(queue->items, size, size + 3, NULL);
            return NULL;
        }
    bool ran = queue_length(queue) < LONGEST || run_pending(queue); /* it keeps arrays alive */
    return ran ? Py_NewRef(Py_True) : NULL;
}

static PyObject *queue_put(Queue *queue, PyObject *const *args, Py_ssize_t count) {
    if (count != 2) return PyErr_Format(PyExc_TypeError, "put takes an entry and a snapshot");
    return put(queue, args[0], args[1]);
}

/* add(*names, value) */
static PyObject *queue_add(Queue *queue, PyObject *const *args, Py_ssize_t count) {
    if (!count) return PyErr_Format(PyExc_TypeError, "add takes a value");
    if (!is_own(queue)) Py_RETURN_FALSE;
    PyObject *value = args[count - 1], *snapshot = pj_take_snapshot(value);
    if (!snapshot) { /* the launch itself says what is wrong with the value */
        if (!PyErr_ExceptionMatches(PyExc_Exception)) return NULL;
        PyErr_Clear();
        Py_RETURN_FALSE;
    }
    PyObject *signature = pj_signature_of(snapshot), *result = NULL;
    PyObject *key = signature ? PyTuple_New(count) : NULL;
    if (key) {
        for (Py_ssize_t i = 0; i < count; i++)
            PyTuple_SET_ITEM(key, i, Py_NewRef(i < count - 1 ? args[i] : signature));
        PyObject *entry =
            Py_XNewRef(PyDict_GetItem(queue->known, key)); /* a name may lack a hash */
        result = entry ? put(queue, entry, snapshot)
                       : PyObject_CallMethodObjArgs((PyObject *)queue, miss_name, key, value,
                                                    snapshot, NULL);
        Py_XDECREF(entry);
    }
    Py_XDECREF(key);
    Py_XDECREF(signature);
    Py_DECREF(snapshot);
    return result;
}

static PyObject *column(const Queue *queue, Py_ssize_t count, int number) {
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++)
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(PyList_GET_ITEM(queue->items, 3 * i + number)));
    return tuple;
}

static PyObject *queue_take(Queue *queue, PyObject *Py_UNUSED(none)) {
    Py_ssize_t count = is_own(queue) ? queue_length(queue) : 0;
    PyObject *labels = column(queue, count, 0), *roles = column(queue, count, 1);
    PyObject *snapshots = column(queue, count, 2), *layout = NULL, *result = NULL;
    if (labels && roles && snapshots && PyList_SetSlice(queue->items, 0, 3 * count, NULL) == 0 &&
        (layout = pj_layout_of(snapshots, roles)))
        result = PyTuple_Pack(3, labels, layout, snapshots);
    PyObject *made[] = {labels, roles, snapshots, layout};
    for (int i = 0; i < 4; i++) Py_XDECREF(made[i]);
    return result;
}

static PyObject *queue_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *variable, *known;
    if (!PyArg_ParseTuple(args, "O!O!", &PyContextVar_Type, &variable, &PyDict_Type, &known))
        return NULL;
    int is_listed = PySequence_Contains(variables, variable);
    if (is_listed < 0 || (!is_listed && PyList_Append(variables, variable) < 0)) return NULL;
    PyObject *items = PyList_New(0);
    Queue *queue = items ? (Queue *)type->tp_alloc(type, 0) : NULL;
    if (!queue) {
        Py_XDECREF(items);
        return NULL;
    }
    queue->variable = Py_NewRef(variable), queue->known = Py_NewRef(known), queue->items = items;
    return (PyObject *)queue;
}

static int queue_traverse(Queue *queue, visitproc visit, void *arg) {
    Py_VISIT(queue->known);
    Py_VISIT(queue->token);
    Py_VISIT(queue->items);
    return 0;
}

static void queue_dealloc(Queue *queue) {
    PyObject_GC_UnTrack(queue);
    Py_DECREF(queue->variable);
    Py_DECREF(queue->known);
    Py_XDECREF(queue->token);
    Py_DECREF(queue->items);
    Py_TYPE(queue)->tp_free(queue);
}

static PyTypeObject QueueType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "proteus_py.deferred.Queue",
    .tp_doc = "Queue(variable, known)\n--\n\nA subclass defines `miss` and `run`.",
    .tp_basicsize = sizeof(Queue),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = queue_new,
    .tp_traverse = (traverseproc)queue_traverse,
    .tp_dealloc = (destructor)queue_dealloc,
    .tp_as_sequence = &(PySequenceMethods){.sq_length = (lenfunc)queue_length},
    .tp_methods = (PyMethodDef[]){{"__enter__", (PyCFunction)queue_enter, METH_NOARGS, NULL},
                                  {"__exit__", _PyCFunction_CAST(queue_exit), METH_FASTCALL, NULL},
                                  {"add", _PyCFunction_CAST(queue_add), METH_FASTCALL, NULL},
                                  {"put", _PyCFunction_CAST(queue_put), METH_FASTCALL, NULL},
                                  {"take", (PyCFunction)queue_take, METH_NOARGS, NULL},
                                  {0}},
};

static PyObject *run_deferred(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return pj_run_deferred() ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef functions[] = {
    {"pooled", _PyCFunction_CAST(pj_pooled), METH_FASTCALL,
     "pooled(snapshots, roles, /)\n--\n\n"
     "One snapshot of a pair, of which `substitute` makes the tuple of all the values."},
    {"run_deferred", run_deferred, METH_NOARGS, NULL},
    {0},
};

bool pj_add_queues(PyObject *module) {
    return (variables = PyList_New(0)) && (run_name = PyUnicode_InternFromString("run")) &&
           (miss_name = PyUnicode_InternFromString("miss")) &&
           PyModule_AddType(module, &SnapshotType) == 0 &&
           PyModule_AddType(module, &QueueType) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
