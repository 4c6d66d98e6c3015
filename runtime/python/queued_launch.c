/* One launch of a queue's plan. Python may raise an interrupt between any two of its own steps, so
   only native code can start a kernel and note that it has done so. */
#include "snapshot.h"

#include <structmember.h>

#include "../support/clock.h"

enum { MOST_LEADING = 8, MOST_SNAPSHOTS = 256 };

_Thread_local bool pj_raised_after_launch;

typedef struct {
    PyObject_HEAD
    PyObject *launcher, *leading, *numbers, *roles, *lend, *note, *record, *runs, *divert;
    double due;
} Launch;

static bool pick(const Launch *launch, PyObject *snapshots, queued *own) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(launch->numbers); i++) {
        Py_ssize_t number = PyLong_AsSsize_t(PyTuple_GET_ITEM(launch->numbers, i));
        PyObject *snapshot = PyErr_Occurred() ? NULL : PyTuple_GetItem(snapshots, number);
        PyObject *roles = PyTuple_GET_ITEM(launch->roles, i);
        if (!snapshot || !pj_check_roles(snapshot, roles)) return false;
        own[i] = (queued){(Snapshot *)snapshot, roles, NULL};
    }
    return true;
}

/* An interrupt that came while the kernel ran is raised in the first Python after it. */
static bool tell(PyObject *note, PyObject *value) {
    PyObject *type, *error, *traceback, *done = NULL;
    if (!PyErr_Occurred() && (done = PyObject_CallOneArg(note, value)))
        return Py_DECREF(done), true;
    PyErr_Fetch(&type, &error, &traceback);
    Py_XDECREF(PyObject_CallOneArg(note, value));
    PyErr_Restore(type, error, traceback);
    return false;
}

/* `runs` is the descriptor of that attribute, which saves two searches of the class. */
static bool count_run(PyObject *record, PyObject *runs) {
    PyObject *before = Py_TYPE(runs)->tp_descr_get(runs, record, NULL);
    long long count = before ? PyLong_AsLongLong(before) : -1;
    PyObject *after = count == -1 && PyErr_Occurred() ? NULL : PyLong_FromLongLong(count + 1);
    bool counted = after && Py_TYPE(runs)->tp_descr_set(runs, record, after) == 0;
    Py_XDECREF(before);
    Py_XDECREF(after);
    return counted;
}

static bool run(const Launch *launch, PyObject *snapshots) {
    Py_ssize_t count = PyTuple_GET_SIZE(launch->numbers), given = 0;
    queued own[count];
    if (!pick(launch, snapshots, own)) return false;
    PyObject *value = count > 1 ? pj_pool(own, count) : Py_NewRef(own[0].snapshot);
    if (!value) return false;
    PyObject *args[MOST_LEADING + 2], *lent = NULL, *done = NULL;
    for (; given < PyTuple_GET_SIZE(launch->leading); given++)
        args[given] = PyTuple_GET_ITEM(launch->leading, given);
    args[given++] = value;
    if (launch->lend) args[given++] = lent = PyObject_CallOneArg(launch->lend, value);
    pj_raised_after_launch = false;
    if (lent || !launch->lend) done = PyObject_Vectorcall(launch->launcher, args, given, NULL);
    bool is_fine = done != NULL;
    if (done || pj_raised_after_launch) {
        for (Py_ssize_t i = 0; i < count; i++) own[i].snapshot->has_run = true;
        if (launch->note) is_fine = tell(launch->note, value);
    }
    Py_XDECREF(done);
    Py_XDECREF(lent);
    Py_DECREF(value);
    return is_fine && (!launch->record || count_run(launch->record, launch->runs));
}

bool pj_take_turn(PyObject *object, PyObject *snapshots) {
    if (!Py_IS_TYPE(object, &QueuedLaunchType))
        return PyErr_Format(PyExc_TypeError, "a plan holds launches, not %R", object) != NULL;
    Launch *launch = (Launch *)object;
    if (!launch->divert || launch->due == INFINITY || pj_clock() < launch->due)
        return run(launch, snapshots);
    PyObject *divert = Py_NewRef(launch->divert), *done = PyObject_CallOneArg(divert, snapshots);
    Py_DECREF(divert);
    Py_XDECREF(done);
    return done != NULL;
}

static PyObject *launch_run(Launch *launch, PyObject *snapshots) {
    if (!PyTuple_Check(snapshots))
        return PyErr_Format(PyExc_TypeError, "expected a tuple of snapshots");
    return run(launch, snapshots) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *unless_none(PyObject *value) { return value == Py_None ? NULL : Py_NewRef(value); }

static PyObject *launch_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    static char *names[] = {"", "", "", "", "lend", "note", "record", NULL};
    PyObject *launcher, *leading, *numbers, *roles;
    PyObject *lend = Py_None, *note = Py_None, *record = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OO!O!O!|OOO", names, &launcher, &PyTuple_Type,
                                     &leading, &PyTuple_Type, &numbers, &PyTuple_Type, &roles,
                                     &lend, &note, &record))
        return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(numbers);
    if (PyTuple_GET_SIZE(leading) > MOST_LEADING || !count || count > MOST_SNAPSHOTS ||
        count != PyTuple_GET_SIZE(roles))
        return pj_raise("a Launch takes up to %d leading arguments, and the numbers and roles of 1 "
                        "to %d snapshots",
                        MOST_LEADING, MOST_SNAPSHOTS);
    Launch *launch = (Launch *)type->tp_alloc(type, 0);
    if (!launch) return NULL;
    launch->launcher = Py_NewRef(launcher), launch->leading = Py_NewRef(leading);
    launch->numbers = Py_NewRef(numbers), launch->roles = Py_NewRef(roles);
    launch->lend = unless_none(lend), launch->note = unless_none(note);
    if (!(launch->record = unless_none(record))) return (PyObject *)launch;
    launch->runs = PyObject_GetAttrString((PyObject *)Py_TYPE(record), "runs");
    if (launch->runs && Py_IS_TYPE(launch->runs, &PyMemberDescr_Type)) return (PyObject *)launch;
    Py_DECREF(launch);
    return PyErr_Format(PyExc_TypeError, "a record comes from record_merge");
}

#define FIELDS(l)                                                                                  \
    {l->launcher, l->leading, l->numbers, l->roles, l->lend, l->note, l->record, l->runs, l->divert}

static int launch_traverse(Launch *launch, visitproc visit, void *arg) {
    PyObject *fields[] = FIELDS(launch);
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) Py_VISIT(fields[i]);
    return 0;
}

static int launch_clear(Launch *launch) {
    Py_CLEAR(launch->divert);
    return 0;
}

static void launch_dealloc(Launch *launch) {
    PyObject_GC_UnTrack(launch);
    PyObject *fields[] = FIELDS(launch);
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) Py_XDECREF(fields[i]);
    PyObject_GC_Del(launch);
}

PyTypeObject QueuedLaunchType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "proteus_py.deferred.Launch",
    .tp_doc = "Launch(launcher, leading, numbers, roles, /, lend=None, note=None, record=None)\n"
              "--\n\nRuns some of a queue's snapshots, and marks them.",
    .tp_basicsize = sizeof(Launch),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = launch_new,
    .tp_traverse = (traverseproc)launch_traverse,
    .tp_clear = (inquiry)launch_clear,
    .tp_dealloc = (destructor)launch_dealloc,
    .tp_methods = (PyMethodDef[]){{"run", (PyCFunction)launch_run, METH_O, NULL}, {0}},
    .tp_members = (PyMemberDef[]){{"due", T_DOUBLE, offsetof(Launch, due), 0, NULL},
                                  {"divert", T_OBJECT_EX, offsetof(Launch, divert), 0, NULL},
                                  {0}},
};
