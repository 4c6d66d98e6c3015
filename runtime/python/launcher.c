/* A kernel with a launch shape: what kernel[...] and kernel.forall(...) return. The limits are
   CUDA's on every target, so that what runs on a CPU also runs on a GPU. */
#include "binding.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    Dispatcher *kernel;
    PyObject *stream; /* kept alive for as long as its handle is */
    launch_request request;
} Launcher;

static const int64_t MAX_GRID[3] = {INT32_MAX, 65535, 65535}, MAX_BLOCK[3] = {1024, 1024, 64};
static const int64_t FORALL_BLOCKS[3][3] = {{256, 1, 1}, {32, 8, 1}, {32, 4, 2}};

const launch_request *pj_request_of(PyObject *launcher) { return &((Launcher *)launcher)->request; }

Dispatcher *pj_kernel_of(PyObject *launcher) { return ((Launcher *)launcher)->kernel; }

bool pj_is_narrow(const pj_shape *shape) {
    for (int axis = 0; axis < 3; axis++)
        if (shape->grid[axis] * shape->block[axis] >= NARROW_LIMIT) return false;
    return true;
}

/* Returns -1, with no error set, for anything but an integer from 0 to 2^62. */
static int64_t natural(PyObject *number) {
    if (!PyLong_CheckExact(number) && (PyBool_Check(number) || pj_is_symbolic(number))) return -1;
    long long value = PyLong_AsLongLong(number);
    if (value == -1) PyErr_Clear();
    return value < 0 || value >> 62 ? -1 : value;
}

/* Returns how many axes were given, or 0 with an error set. */
static int read_sizes(Dispatcher *kernel, const char *what, PyObject *given, int64_t *sizes) {
    bool several = PyTuple_Check(given) || PyList_Check(given);
    Py_ssize_t count = several ? PySequence_Fast_GET_SIZE(given) : 1;
    bool valid = count >= 1 && count <= 3;
    sizes[1] = sizes[2] = 1;
    for (Py_ssize_t i = 0; valid && i < count; i++)
        valid = (sizes[i] = natural(several ? PySequence_Fast_GET_ITEM(given, i) : given)) >= 0;
    if (valid) return count;
    pj_raise_for(kernel, "the %s must be one to three integers, none negative, not %R", what,
                 given);
    return 0;
}

static bool check_block(Dispatcher *kernel, const int64_t *block) {
    bool valid = true;
    for (int axis = 0; axis < 3; axis++)
        valid &= block[axis] >= 1 && block[axis] <= MAX_BLOCK[axis];
    return (valid && block[0] * block[1] * block[2] <= 1024) ||
           pj_raise_for(kernel,
                        "a block of (%lld, %lld, %lld) is impossible: it must have 1 to 1024 "
                        "threads, and 64 at most along z",
                        block[0], block[1], block[2]);
}

static bool check_grid(Dispatcher *kernel, const int64_t *grid) {
    return (grid[0] <= MAX_GRID[0] && grid[1] <= MAX_GRID[1] && grid[2] <= MAX_GRID[2]) ||
           pj_raise_for(kernel,
                        "a grid of (%lld, %lld, %lld) is impossible: the most is 2147483647 "
                        "blocks along x and 65535 along y and z",
                        grid[0], grid[1], grid[2]);
}

/* None and 0 leave the choice to the arrays. */
bool pj_read_stream(PyObject *stream, void **handle) {
    *handle = NULL;
    if (!stream || stream == Py_None || (PyLong_CheckExact(stream) && !PyObject_IsTrue(stream)))
        return true;
    PyObject *number = PyObject_CallOneArg(pj_hooks.stream_handle, stream);
    if (number) *handle = PyLong_AsVoidPtr(number);
    Py_XDECREF(number);
    return !PyErr_Occurred();
}

static PyObject *launcher_call(PyObject *self, PyObject *const *args, size_t flags,
                               PyObject *keywords) {
    Launcher *launcher = (Launcher *)self;
    return pj_dispatch(launcher->kernel, &launcher->request, args, PyVectorcall_NARGS(flags),
                       keywords, NULL);
}

static PyObject *make_launcher(Dispatcher *kernel, launch_request *request, PyObject *stream,
                               PyObject *shared) {
    pj_shape *shape = &request->shape;
    if (!kernel->is_kernel)
        return pj_raise_for(kernel,
                            "a function is called with no launch shape; use @kernel for one");
    if (!check_grid(kernel, shape->grid) || !pj_read_stream(stream, &request->stream)) return NULL;
    shape->shared_bytes = shared ? natural(shared) : 0;
    if (shape->shared_bytes < 0 || shape->shared_bytes > 1 << 30)
        return pj_raise_for(kernel, "shared_bytes must be from 0 to 2**30, not %R", shared);
    if (!request->counted)
        for (int axis = 0; axis < 3; axis++)
            shape->extent[axis] = shape->grid[axis] * shape->block[axis];

    Launcher *launcher = PyObject_GC_New(Launcher, &LauncherType);
    if (!launcher) return NULL;
    launcher->vectorcall = launcher_call;
    launcher->kernel = (Dispatcher *)Py_NewRef(kernel);
    launcher->stream = Py_XNewRef(stream);
    launcher->request = *request;
    PyObject_GC_Track(launcher);
    return (PyObject *)launcher;
}

PyObject *pj_subscript(PyObject *self, PyObject *configuration) {
    Dispatcher *kernel = (Dispatcher *)self;
    Py_ssize_t count = PyTuple_Check(configuration) ? PyTuple_GET_SIZE(configuration) : 1;
    if (count < 2 || count > 4)
        return pj_raise_for(kernel,
                            "a launch shape is [grid, block], then optionally a stream and "
                            "shared_bytes; got [%R]",
                            configuration);
    PyObject *given[4] = {NULL}, *launcher = NULL;
    for (Py_ssize_t i = 0; i < count; i++) given[i] = PyTuple_GET_ITEM(configuration, i);
    launch_request request = {.counted = false};
    if (read_sizes(kernel, "grid", given[0], request.shape.grid) &&
        read_sizes(kernel, "block", given[1], request.shape.block) &&
        check_block(kernel, request.shape.block))
        launcher = make_launcher(kernel, &request, given[2], given[3]);
    return launcher ?: pj_symbolic_launcher(kernel, false, given);
}

enum { COUNT, BLOCK, STREAM, SHARED, FORALL_PARAMETERS };

static bool bind_forall(PyObject **given, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords) {
    static const char *const names[] = {"count", "block", "stream", "shared_bytes"};
    if (count > FORALL_PARAMETERS) return false;
    for (Py_ssize_t i = 0; i < count; i++) given[i] = args[i];
    for (Py_ssize_t k = 0; keywords && k < PyTuple_GET_SIZE(keywords); k++) {
        int i = 0;
        while (i < FORALL_PARAMETERS &&
               PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, k), names[i]) != 0)
            i++;
        if (i == FORALL_PARAMETERS || given[i]) return false;
        given[i] = args[count + k];
    }
    return given[COUNT] != NULL;
}

static PyObject *counted_launcher(Dispatcher *kernel, PyObject *const *given) {
    launch_request request = {.counted = true};
    pj_shape *shape = &request.shape;
    int axes = read_sizes(kernel, "count", given[COUNT], shape->extent);
    if (!axes) return NULL;
    memcpy(shape->block, FORALL_BLOCKS[axes - 1], sizeof shape->block);
    if (given[BLOCK] && given[BLOCK] != Py_None &&
        !(read_sizes(kernel, "block", given[BLOCK], shape->block) &&
          check_block(kernel, shape->block)))
        return NULL;
    for (int axis = 0; axis < 3; axis++)
        shape->grid[axis] = (shape->extent[axis] + shape->block[axis] - 1) / shape->block[axis];
    return make_launcher(kernel, &request, given[STREAM], given[SHARED]);
}

PyObject *pj_forall(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    Dispatcher *kernel = (Dispatcher *)self;
    PyObject *given[FORALL_PARAMETERS] = {NULL};
    if (!bind_forall(given, args, count, keywords))
        return pj_raise_for(kernel, "write forall(count, block=None, stream=None, shared_bytes=0)");
    return counted_launcher(kernel, given) ?: pj_symbolic_launcher(kernel, true, given);
}

static PyObject *launcher_bind(PyObject *self, PyObject *const *args, Py_ssize_t count,
                               PyObject *keywords) {
    Launcher *launcher = (Launcher *)self;
    PyObject *target = PyUnicode_New(0, 0); /* that of the arrays */
    PyObject *code =
        pj_dispatch(launcher->kernel, &launcher->request, args, count, keywords, target);
    Py_DECREF(target);
    if (!code) return NULL;
    Py_DECREF(code);

    Py_ssize_t total = count + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    PyObject *all[total + 2], *functools = PyImport_ImportModule("functools"), *bound = NULL;
    PyObject *name = functools ? PyUnicode_FromString("partial") : NULL;
    all[0] = functools;
    all[1] = self;
    for (Py_ssize_t i = 0; i < total; i++) all[2 + i] = args[i];
    if (name) bound = PyObject_VectorcallMethod(name, all, count + 2, keywords);
    Py_XDECREF(name);
    Py_XDECREF(functools);
    return bound;
}

static PyMethodDef launcher_methods[] = {
    {"bind", _PyCFunction_CAST(launcher_bind), METH_FASTCALL | METH_KEYWORDS,
     "bind($self, /, *arguments, **keywords)\n--\n\n"
     "Checks the arguments and compiles now. Returns a function of no arguments that launches."},
    {0},
};

static int launcher_traverse(Launcher *launcher, visitproc visit, void *arg) {
    Py_VISIT(launcher->kernel);
    Py_VISIT(launcher->stream);
    return 0;
}

static void launcher_dealloc(Launcher *launcher) {
    PyObject_GC_UnTrack(launcher);
    Py_DECREF(launcher->kernel);
    Py_XDECREF(launcher->stream);
    PyObject_GC_Del(launcher);
}

PyTypeObject LauncherType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "proteus_py._runtime.Launcher",
    .tp_doc =
        "A kernel with a launch shape. Call it with the kernel's arguments, any number of times.",
    .tp_basicsize = sizeof(Launcher),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Launcher, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_methods = launcher_methods,
    .tp_traverse = (traverseproc)launcher_traverse,
    .tp_dealloc = (destructor)launcher_dealloc,
};
