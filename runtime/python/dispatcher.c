/* The native base of kernels and functions: the whole of a launch that hits. */
#include "observer.h"
#include "snapshot.h"

const launch_request pj_plain_call = {.shape = {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}, 0}};

static Py_ssize_t position_of(const Dispatcher *kernel, PyObject *name) {
    for (Py_ssize_t i = kernel->positional_only; i < PyTuple_GET_SIZE(kernel->names); i++) {
        PyObject *own = PyTuple_GET_ITEM(kernel->names, i);
        if (own == name || PyUnicode_Compare(own, name) == 0) return i;
    }
    return -1;
}

/* Puts the arguments in the order of the parameters, as Python would. */
static bool bind(Dispatcher *kernel, PyObject **bound, PyObject *const *args, Py_ssize_t count,
                 PyObject *keywords) {
    Py_ssize_t total = PyTuple_GET_SIZE(kernel->names);
    if (count > kernel->positional)
        return pj_raise_for(kernel, "takes %zd positional arguments, but %zd were given",
                            kernel->positional, count) != NULL;
    for (Py_ssize_t i = 0; i < total; i++) bound[i] = i < count ? args[i] : NULL;
    for (Py_ssize_t k = 0; keywords && k < PyTuple_GET_SIZE(keywords); k++) {
        PyObject *name = PyTuple_GET_ITEM(keywords, k);
        Py_ssize_t i = position_of(kernel, name);
        if (i < 0) return pj_raise_for(kernel, "has no keyword parameter `%U`", name) != NULL;
        if (bound[i]) return pj_raise_for(kernel, "got two values for `%U`", name) != NULL;
        bound[i] = args[count + k];
    }
    for (Py_ssize_t i = count; i < total; i++) {
        PyObject *name = PyTuple_GET_ITEM(kernel->names, i);
        if (!bound[i] && !(bound[i] = PyDict_GetItem(kernel->defaults, name)))
            return pj_raise_for(kernel, "takes %zd arguments, and `%U` is missing", total, name) !=
                   NULL;
    }
    return true;
}

static PyObject *hand_over(Plan *plan, Dispatcher *kernel, PyObject *const *values,
                           const pj_shape *shape) {
    PyObject *arguments = pj_tuple_of_values(kernel, values);
    return PyObject_CallFunction(plan->bypass, "NNNNL", arguments, triple(shape->grid),
                                 triple(shape->block), triple(shape->extent), shape->shared_bytes);
}

static pj_span span_of_numpy(PyArrayObject *array) {
    int ndim = PyArray_NDIM(array);
    uint64_t words[1 + 2 * MAX_DIMS];
    words[0] = (uintptr_t)PyArray_DATA(array);
    for (int i = 0; i < ndim; i++) {
        words[1 + i] = PyArray_DIM(array, i);
        words[1 + ndim + i] = PyArray_STRIDE(array, i);
    }
    return pj_span_of(words, ndim, PyArray_ITEMSIZE(array));
}

/* A captured array is compiled in, so the kernel would not see its own writes to it. Where the
   bounds meet, Python looks at the elements. */
static bool check_captured(const Plan *plan, const call *c, const launch_request *request,
                           PyObject *captured) {
    pj_span own = span_of_numpy((PyArrayObject *)PyTuple_GET_ITEM(captured, 0));
    for (Py_ssize_t k = 0; k < int64_count(plan->written); k++) {
        int number = int64s(plan->written)[k];
        const array_place *array = &c->arrays[number];
        pj_span other = pj_span_of(&c->words[array->at], array->ndim, array->itemsize);
        if (own.low >= other.high || other.low >= own.high) continue;
        PyObject *done = PyObject_CallMethod(plan->recipe, "check_captured", "ONi", captured,
                                             pj_describe_call(c, request), number);
        if (!done) return false;
        Py_DECREF(done);
    }
    return true;
}

/* Autograd compares a tensor's version with the one that it saved, and raises if they differ. */
static bool tell_pytorch(const Plan *plan, const call *c) {
    const int64_t *first = int64s(plan->written), *end = first + int64_count(plan->written);
    Py_ssize_t count = 0;
    for (const int64_t *each = first; each < end; each++) count += c->arrays[*each].is_tensor;
    if (!count) return true;
    PyObject *tensors = PyTuple_New(count);
    if (!tensors) return false;
    for (const int64_t *each = first; each < end; each++)
        if (c->arrays[*each].is_tensor)
            PyTuple_SET_ITEM(tensors, --count, Py_NewRef(c->held[*each]));
    PyObject *done = PyObject_CallOneArg(c->increment_versions, tensors);
    Py_DECREF(tensors);
    Py_XDECREF(done);
    return done != NULL;
}

/* What a launch owes to others before its kernel writes to arrays. */
static bool prepare_writes(const Plan *plan, const call *c, const launch_request *request) {
    for (const guard *g = plan->guards; g < plan->guards + plan->guard_count; g++)
        if (g->kind == GUARD_TEST && g->name != Py_None &&
            !check_captured(plan, c, request, g->name))
            return false;
    return !c->increment_versions || tell_pytorch(plan, c);
}

static PyObject *look_up_and_run(Dispatcher *kernel, call *c, const launch_request *request,
                                 PyObject *const *values, PyObject *target) {
    const int64_t *extent = request->shape.extent;
    if (!target && !(extent[0] && extent[1] && extent[2])) Py_RETURN_NONE;
    Plan *plan = pj_find_plan(kernel, c, request, target);
    if (!plan) return NULL;
    PyObject *result;
    if (!target && int64_count(plan->written) && !prepare_writes(plan, c, request)) {
        result = NULL;
    } else if (plan->bypass != Py_None && !pj_observe(plan, c, !target)) {
        result = hand_over(plan, kernel, values, &request->shape);
    } else if (target) {
        result = pj_find_entry(kernel, plan, c, request, true);
    } else if ((result = pj_find_latest_entry(kernel, plan, c, request))) {
        Py_SETREF(result, pj_run(kernel, plan, (Entry *)result, c, request));
    }
    Py_DECREF(plan);
    return result;
}

static __attribute__((noinline)) PyObject *read_and_run(Dispatcher *kernel,
                                                        const launch_request *request,
                                                        PyObject *const *values, PyObject *target) {
    call c;
    bool is_read = pj_read_arguments(&c, kernel, values, request->stream, !target);
    if (!is_read && !PyErr_Occurred()) {
        pj_release_call(&c);
        PyObject *traced = pj_trace_launch(kernel, request, values);
        if (traced != Py_NotImplemented) return traced;
        Py_DECREF(traced);
        is_read = pj_read_arguments(&c, kernel, values, request->stream, false);
    }
    PyObject *result = is_read ? look_up_and_run(kernel, &c, request, values, target) : NULL;
    pj_release_call(&c);
    return result;
}

static __attribute__((noinline)) PyObject *
bind_and_dispatch(Dispatcher *kernel, const launch_request *request, PyObject *const *args,
                  Py_ssize_t count, PyObject *keywords, PyObject *target) {
    PyObject *bound[PyTuple_GET_SIZE(kernel->names) + 1];
    if (!bind(kernel, bound, args, count, keywords)) return NULL;
    return WITH_STACK(read_and_run, kernel, request, bound, target);
}

/* With a `target`, compiles for it and returns the specialization instead of running. */
PyObject *pj_dispatch(Dispatcher *kernel, const launch_request *request, PyObject *const *args,
                      Py_ssize_t count, PyObject *keywords, PyObject *target) {
    if (!kernel->names) return pj_raise("the kernel was not made by a decorator");
    if (!target && !pj_run_deferred()) return NULL;
    if (keywords || count != PyTuple_GET_SIZE(kernel->names) || count > kernel->positional)
        return bind_and_dispatch(kernel, request, args, count, keywords, target);
    return WITH_STACK(read_and_run, kernel, request, args, target);
}

static PyObject *dispatcher_call(PyObject *self, PyObject *const *args, size_t flags,
                                 PyObject *keywords) {
    Dispatcher *kernel = (Dispatcher *)self;
    if (kernel->is_kernel)
        return pj_raise_for(kernel, "a kernel needs a launch shape: write kernel[grid, block](...) "
                                    "or kernel.forall(count)(...)");
    return pj_dispatch(kernel, &pj_plain_call, args, PyVectorcall_NARGS(flags), keywords, NULL);
}

/* _compile(launcher or None, target, *arguments, **keywords) */
static PyObject *dispatcher_compile(PyObject *self, PyObject *const *args, Py_ssize_t count,
                                    PyObject *keywords) {
    if (count < 2 || (args[0] != Py_None && !Py_IS_TYPE(args[0], &LauncherType)))
        return PyErr_Format(PyExc_TypeError, "expected a launcher and a target");
    return pj_dispatch((Dispatcher *)self,
                       args[0] == Py_None ? &pj_plain_call : pj_request_of(args[0]), args + 2,
                       count - 2, keywords, args[1]);
}

static PyObject *dispatcher_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                                PyObject *Py_UNUSED(keywords)) {
    Dispatcher *kernel = (Dispatcher *)type->tp_alloc(type, 0);
    if (kernel) kernel->vectorcall = dispatcher_call;
    /* Python 3.11 does not pass this flag on to subclasses, and none of ours overrides __call__. */
    if (type->tp_call == PyVectorcall_Call) type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    return (PyObject *)kernel;
}

static int dispatcher_init(Dispatcher *kernel, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *names, *defaults;
    int is_kernel, needs_gpu = false;
    if (!PyArg_ParseTuple(args, "O!O!nnp|p", &PyTuple_Type, &names, &PyDict_Type, &defaults,
                          &kernel->positional_only, &kernel->positional, &is_kernel, &needs_gpu))
        return -1;
    Py_XSETREF(kernel->names, Py_NewRef(names));
    Py_XSETREF(kernel->defaults, Py_NewRef(defaults));
    kernel->is_kernel = is_kernel;
    kernel->needs_gpu = needs_gpu;
    return 0;
}

static int dispatcher_traverse(Dispatcher *kernel, visitproc visit, void *arg) {
    Py_VISIT(kernel->defaults);
    return pj_table_visit(&kernel->plans, (int (*)(void *, void *))visit, arg);
}

static int dispatcher_clear(Dispatcher *kernel) {
    pj_table_clear(&kernel->plans, release_object);
    Py_CLEAR(kernel->names);
    Py_CLEAR(kernel->defaults);
    return 0;
}

static void dispatcher_dealloc(Dispatcher *kernel) {
    PyObject_GC_UnTrack(kernel);
    dispatcher_clear(kernel);
    Py_TYPE(kernel)->tp_free(kernel);
}

static PyMethodDef dispatcher_methods[] = {
    {"forall", _PyCFunction_CAST(pj_forall), METH_FASTCALL | METH_KEYWORDS,
     "forall($self, count, block=None, stream=None, shared_bytes=0)\n--\n\n"
     "A launch of `count` threads, an int or a tuple of up to three. Threads past it do not run."},
    {"_compile", _PyCFunction_CAST(dispatcher_compile), METH_FASTCALL | METH_KEYWORDS, NULL},
    {0},
};

PyTypeObject DispatcherType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "proteus_py._runtime.Dispatcher",
    .tp_basicsize = sizeof(Dispatcher),
    .tp_flags =
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Dispatcher, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_as_mapping = &(PyMappingMethods){.mp_subscript = pj_subscript},
    .tp_methods = dispatcher_methods,
    .tp_new = dispatcher_new,
    .tp_init = (initproc)dispatcher_init,
    .tp_traverse = (traverseproc)dispatcher_traverse,
    .tp_clear = (inquiry)dispatcher_clear,
    .tp_dealloc = (destructor)dispatcher_dealloc,
};
