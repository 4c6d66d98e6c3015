/* The base of a layer's queue of launches. Queueing a launch that it has met before, and running a
   sequence that it has met before, take no Python. */
#include "snapshot.h"

#include <structmember.h>
#include <sys/queue.h>

enum { LONGEST = 256 };

typedef struct Queue {
    PyObject_HEAD
    PyObject *layer, *known, *plans, *trait, *held;

    /* While it is open. Each task of asyncio has its own context. */
    PyObject *context;
    unsigned long thread;
    LIST_ENTRY(Queue) link;

    queued *items; /* NULL while there are none */
    int count;
} Queue;

/* Of one thread's, at most one has items. Generators and tasks open and close them in any order.
   The list holds a reference to each. */
static LIST_HEAD(, Queue) open_queues;
static queued *spare_items;
static PyObject *miss_name, *plan_name, *check_name, *recover_name;

static void release(queued *items, int count) {
    for (int i = 0; i < count; i++) {
        Py_DECREF(items[i].snapshot);
        Py_DECREF(items[i].roles);
        Py_DECREF(items[i].label);
    }
    if (spare_items) PyMem_Free(items);
    else spare_items = items;
}

static PyObject *column(const queued *items, int count, bool of_labels) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++)
        PyTuple_SET_ITEM(tuple, i,
                         Py_NewRef(of_labels ? items[i].label : (PyObject *)items[i].snapshot));
    return tuple;
}

static bool succeeded(PyObject *result) {
    Py_XDECREF(result);
    return result != NULL;
}

/* The recent equal of a layout, which knows its hash. Takes over the reference. */
static PyObject *hashed(PyObject *layout, int count) {
    static PyObject *recent[LONGEST + 1];
    Py_ssize_t size = PyBytes_GET_SIZE(layout);
    PyObject **last = &recent[count];
    if (*last && PyBytes_GET_SIZE(*last) == size &&
        !memcmp(PyBytes_AS_STRING(*last), PyBytes_AS_STRING(layout), size))
        Py_DECREF(layout);
    else Py_XSETREF(*last, layout);
    return Py_NewRef(*last);
}

/* A pair of the labels, whose addresses are in the key, and the launches. */
static PyObject *plan_for(Queue *queue, const queued *items, int count, PyObject *snapshots) {
    PyObject *key = pj_layout_of(items, count), *labels = NULL;
    if (key) key = hashed(key, count);
    PyObject *plan = key ? Py_XNewRef(PyDict_GetItem(queue->plans, key)) : NULL;
    if (key && !plan && (labels = column(items, count, true)))
        plan =
            PyObject_CallMethodObjArgs((PyObject *)queue, plan_name, key, labels, snapshots, NULL);
    Py_XDECREF(labels);
    Py_XDECREF(key);
    if (!plan || (PyTuple_Check(plan) && PyTuple_GET_SIZE(plan) == 2 &&
                  PyTuple_Check(PyTuple_GET_ITEM(plan, 1))))
        return plan;
    Py_DECREF(plan);
    return PyErr_Format(PyExc_TypeError, "a plan is a pair of the labels and a tuple of launches");
}

/* Has the layer run what an exception has left. That exception is the one that is raised. */
static void recover(Queue *queue, const queued *items, int count, PyObject *snapshots) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *labels = column(items, count, true), *self = (PyObject *)queue;
    for (int attempt = 0; labels && attempt < 2; attempt++) {
        if (succeeded(
                PyObject_CallMethodObjArgs(self, recover_name, error, labels, snapshots, NULL)))
            break;
        PyErr_Clear();
    }
    Py_XDECREF(labels);
    PyErr_Restore(type, error, traceback);
}

static bool run_pending(Queue *queue) {
    if (!queue->count) return true;
    queued *items = queue->items;
    int count = queue->count;
    PyObject *held = queue->held, *plan = NULL;
    queue->items = NULL, queue->count = 0, queue->held = NULL;
    Py_INCREF(queue);
    PyObject *snapshots = column(items, count, false);
    bool ran =
        snapshots &&
        (!held || succeeded(PyObject_CallMethodOneArg((PyObject *)queue, check_name, held))) &&
        (plan = plan_for(queue, items, count, snapshots));
    PyObject *launches = ran ? PyTuple_GET_ITEM(plan, 1) : NULL;
    for (Py_ssize_t i = 0; ran && i < PyTuple_GET_SIZE(launches); i++)
        ran = pj_take_turn(PyTuple_GET_ITEM(launches, i), snapshots);
    if (!ran && snapshots) recover(queue, items, count, snapshots);
    Py_XDECREF(plan);
    Py_XDECREF(snapshots);
    Py_XDECREF(held);
    release(items, count);
    Py_DECREF(queue);
    return ran;
}

static bool run_all_but(const Queue *spared) {
    Queue *queue;
    LIST_FOREACH(queue, &open_queues, link)
    if (queue != spared && queue->count && queue->thread == PyThread_get_thread_ident())
        return run_pending(queue);
    return true;
}

bool pj_run_deferred(void) { return run_all_but(NULL); }

static PyObject *queue_enter(Queue *queue, PyObject *Py_UNUSED(none)) {
    if (!pj_run_deferred()) return NULL;
    if (queue->context)
        return pj_raise("this block is already open; make a new one for each `with`");
    PyThreadState *state = PyThreadState_Get();
    if (!state->context && !succeeded(PyContext_CopyCurrent())) return NULL; /* which makes one */
    queue->context = Py_NewRef(state->context);
    queue->thread = PyThread_get_thread_ident();
    Py_INCREF(queue);
    LIST_INSERT_HEAD(&open_queues, queue, link);
    Py_RETURN_NONE;
}

/* It closes first, so that the loop of a signal handler or a finalizer is not left in it. */
static PyObject *queue_exit(Queue *queue, PyObject *const *Py_UNUSED(args),
                            Py_ssize_t Py_UNUSED(count)) {
    PyObject *context = queue->context;
    if (!context) Py_RETURN_NONE;
    LIST_REMOVE(queue, link);
    queue->context = NULL;
    bool ran = run_pending(queue);
    Py_DECREF(context);
    Py_DECREF(queue);
    return ran ? Py_NewRef(Py_None) : NULL;
}

static bool is_own(const Queue *queue) {
    return queue->context && queue->context == PyThreadState_Get()->context &&
           queue->thread == PyThread_get_thread_ident();
}

static PyObject *open_queue(PyObject *Py_UNUSED(module), PyObject *layer) {
    if (!PyUnicode_Check(layer)) return PyErr_Format(PyExc_TypeError, "expected a layer's name");
    Queue *queue;
    LIST_FOREACH(queue, &open_queues, link)
    if (is_own(queue) && (queue->layer == layer || !PyUnicode_Compare(queue->layer, layer)))
        return Py_NewRef(queue);
    Py_RETURN_NONE;
}

static PyObject *put(Queue *queue, PyObject *entry, PyObject *snapshot) {
    if (!PyTuple_Check(entry) || PyTuple_GET_SIZE(entry) != 2)
        return PyErr_Format(PyExc_TypeError, "an entry is a pair of a label and roles");
    PyObject *label = PyTuple_GET_ITEM(entry, 0), *roles = PyTuple_GET_ITEM(entry, 1);
    if (!pj_check_roles(snapshot, roles) || (!queue->count && !run_all_but(queue))) return NULL;
    if (!is_own(queue)) Py_RETURN_FALSE;
    if (!queue->items) {
        if (!(queue->items = spare_items ?: PyMem_New(queued, LONGEST))) return PyErr_NoMemory();
        spare_items = NULL;
    }
    queue->items[queue->count++] =
        (queued){(Snapshot *)Py_NewRef(snapshot), Py_NewRef(roles), Py_NewRef(label)};
    bool ran = queue->count < LONGEST || run_pending(queue); /* it keeps arrays alive */
    return ran ? Py_NewRef(Py_True) : NULL;
}

static PyObject *queue_put(Queue *queue, PyObject *const *args, Py_ssize_t count) {
    if (count != 2) return PyErr_Format(PyExc_TypeError, "put takes an entry and a snapshot");
    return put(queue, args[0], args[1]);
}

/* The key of a launch: its names, its signature, and the trait of each placeholder. */
typedef struct {
    PyObject *const *names;
    Py_ssize_t name_count, own_count;
    PyObject *own[1 + MAX_PLACEHOLDERS];
} key_parts;

static bool read_key(key_parts *parts, const Queue *queue, Snapshot *s) {
    if (!(parts->own[0] = pj_signature_of((PyObject *)s))) return false;
    for (parts->own_count = 1; parts->own_count <= PyTuple_GET_SIZE(s->placeholders);) {
        PyObject *placeholder = PyTuple_GET_ITEM(s->placeholders, parts->own_count - 1);
        PyObject *trait = PyObject_GetAttr(placeholder, queue->trait);
        if (!trait && !PyErr_ExceptionMatches(PyExc_AttributeError)) return false;
        if (!trait) PyErr_Clear();
        parts->own[parts->own_count++] = trait ?: Py_NewRef(Py_None);
    }
    return true;
}

static PyObject *part(const key_parts *parts, Py_ssize_t i) {
    return i < parts->name_count ? parts->names[i] : parts->own[i - parts->name_count];
}

static bool is_key(PyObject *key, const key_parts *parts) {
    bool is_same = PyTuple_GET_SIZE(key) == parts->name_count + parts->own_count;
    for (Py_ssize_t i = 0; is_same && i < PyTuple_GET_SIZE(key); i++) {
        PyObject *a = PyTuple_GET_ITEM(key, i), *b = part(parts, i);
        is_same = a == b || (PyRange_Check(a) && PyRange_Check(b) &&
                             PyObject_RichCompareBool(a, b, Py_EQ) == 1);
    }
    return is_same;
}

/* Blocks repeat, and to make and hash a key takes as long as a snapshot. So each signature at each
   place in a queue remembers what was found for it: a table, a key and an entry. */
static PyObject **guess_for(const Queue *queue, PyObject *signature) {
    static PyObject *guesses[2 * LONGEST];
    return &guesses[((uintptr_t)signature / 16 * 37 + queue->count) % (2 * LONGEST)];
}

/* Any other stream may be captured, or destroyed, and only the layer knows what to do about it. */
static bool has_default_stream(const Snapshot *s) {
    return !s->stream_count || (s->stream_count == 1 && s->streams[0] == PJ_LEGACY_STREAM);
}

static PyObject *look_up_and_put(Queue *queue, const key_parts *parts, PyObject *value,
                                 PyObject *snapshot) {
    bool is_plain = has_default_stream((Snapshot *)snapshot);
    PyObject **guess = guess_for(queue, parts->own[0]), *found = *guess, *key, *result = NULL;
    if (is_plain && found && PyTuple_GET_ITEM(found, 0) == queue->known &&
        is_key(PyTuple_GET_ITEM(found, 1), parts)) {
        Py_INCREF(found);
        key = Py_NewRef(PyTuple_GET_ITEM(found, 1));
    } else {
        if (!(key = PyTuple_New(parts->name_count + parts->own_count))) return NULL;
        for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(key); i++)
            PyTuple_SET_ITEM(key, i, Py_NewRef(part(parts, i)));
        /* A name may lack a hash. */
        PyObject *entry = is_plain ? Py_XNewRef(PyDict_GetItem(queue->known, key)) : NULL;
        if ((found = entry ? PyTuple_Pack(3, queue->known, key, entry) : NULL))
            Py_XSETREF(*guess, Py_NewRef(found));
        Py_XDECREF(entry);
    }
    if (found) result = put(queue, PyTuple_GET_ITEM(found, 2), snapshot);
    else if (!PyErr_Occurred())
        result =
            PyObject_CallMethodObjArgs((PyObject *)queue, miss_name, key, value, snapshot, NULL);
    Py_XDECREF(found);
    Py_DECREF(key);
    return result;
}

/* add(*names, value) */
static PyObject *queue_add(Queue *queue, PyObject *const *args, Py_ssize_t count) {
    if (!count) return PyErr_Format(PyExc_TypeError, "add takes a value");
    if (!is_own(queue)) Py_RETURN_FALSE;
    PyObject *value = args[count - 1], *snapshot = pj_take_snapshot(value), *result = NULL;
    if (!snapshot) { /* the launch itself says what is wrong with the value */
        if (!PyErr_ExceptionMatches(PyExc_Exception)) return NULL;
        PyErr_Clear();
        Py_RETURN_FALSE;
    }
    key_parts parts;
    parts.names = args, parts.name_count = count - 1, parts.own_count = 0;
    if (read_key(&parts, queue, (Snapshot *)snapshot))
        result = look_up_and_put(queue, &parts, value, snapshot);
    for (Py_ssize_t i = 0; i < parts.own_count; i++) Py_DECREF(parts.own[i]);
    Py_DECREF(snapshot);
    return result;
}

static PyObject *queue_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject **given = &PyTuple_GET_ITEM(args, 0);
    if (PyTuple_GET_SIZE(args) != 4 || !PyUnicode_Check(given[0]) || !PyDict_Check(given[1]) ||
        !PyDict_Check(given[2]) || !PyUnicode_Check(given[3]))
        return PyErr_Format(PyExc_TypeError, "a Queue takes a name, two dicts and a name");
    Queue *queue = (Queue *)type->tp_alloc(type, 0);
    if (!queue) return NULL;
    queue->layer = Py_NewRef(given[0]), queue->known = Py_NewRef(given[1]);
    queue->plans = Py_NewRef(given[2]), queue->trait = Py_NewRef(given[3]);
    return (PyObject *)queue;
}

static int queue_traverse(Queue *queue, visitproc visit, void *arg) {
    Py_VISIT(queue->known);
    Py_VISIT(queue->plans);
    Py_VISIT(queue->held);
    return 0;
}

static void queue_dealloc(Queue *queue) {
    PyObject_GC_UnTrack(queue);
    PyObject *fields[] = {queue->layer, queue->known, queue->plans, queue->trait, queue->held};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) Py_XDECREF(fields[i]);
    Py_TYPE(queue)->tp_free(queue);
}

static PyTypeObject QueueType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "proteus_py.deferred.Queue",
    .tp_doc = "Queue(layer, known, plans, trait)\n--\n\n"
              "A subclass defines `miss`, `plan`, `check` and `recover`.",
    .tp_basicsize = sizeof(Queue),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = queue_new,
    .tp_traverse = (traverseproc)queue_traverse,
    .tp_dealloc = (destructor)queue_dealloc,
    .tp_methods = (PyMethodDef[]){{"__enter__", (PyCFunction)queue_enter, METH_NOARGS, NULL},
                                  {"__exit__", _PyCFunction_CAST(queue_exit), METH_FASTCALL, NULL},
                                  {"add", _PyCFunction_CAST(queue_add), METH_FASTCALL, NULL},
                                  {"put", _PyCFunction_CAST(queue_put), METH_FASTCALL, NULL},
                                  {0}},
    .tp_members = (PyMemberDef[]){{"held", T_OBJECT, offsetof(Queue, held), 0, NULL}, {0}},
};

static bool holds(const Queue *queue, PyObject *placeholder) {
    for (int i = queue->count - 1; i >= 0; i--) {
        PyObject *own = queue->items[i].snapshot->placeholders;
        for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(own); k++)
            if (PyTuple_GET_ITEM(own, k) == placeholder) return true;
    }
    return false;
}

static PyObject *run_queued(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (count > 1) return PyErr_Format(PyExc_TypeError, "run_queued takes one placeholder or none");
    if (!count) return pj_run_deferred() ? Py_NewRef(Py_None) : NULL;
    Queue *queue, *own = NULL;
    LIST_FOREACH(queue, &open_queues, link) {
        if (!holds(queue, args[0])) continue;
        if (queue->thread != PyThread_get_thread_ident())
            return pj_raise("another thread has queued a loop with %R", args[0]);
        own = queue;
    }
    return !own || run_pending(own) ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef functions[] = {
    {"pooled", _PyCFunction_CAST(pj_pooled), METH_FASTCALL,
     "pooled(snapshots, roles, /)\n--\n\n"
     "One snapshot of a pair, of which `substitute` makes the tuple of all the values."},
    {"open_queue", open_queue, METH_O,
     "open_queue(layer, /)\n--\n\nThe layer's innermost one of this thread and task, or None."},
    {"run_queued", _PyCFunction_CAST(run_queued), METH_FASTCALL,
     "Runs what this thread has queued; given a placeholder, only if that is in it."},
    {0},
};

bool pj_add_queues(PyObject *module) {
    return (miss_name = PyUnicode_InternFromString("miss")) &&
           (plan_name = PyUnicode_InternFromString("plan")) &&
           (check_name = PyUnicode_InternFromString("check")) &&
           (recover_name = PyUnicode_InternFromString("recover")) &&
           PyModule_AddType(module, &SnapshotType) == 0 &&
           PyModule_AddType(module, &QueuedLaunchType) == 0 &&
           PyModule_AddType(module, &QueueType) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
