/* Hands a launch to Python while PyTorch traces it, and shows a launch to Python unrun. */
#include "binding.h"

#include <string.h>

/* As devices/tensors.py packs it. */
typedef struct {
    bool (*is_included)(uint16_t key); /* among this thread's dispatch keys */
    uint16_t keys[4];
} tracing_test;

bool pj_may_be_traced(PyObject *test, bool is_first_tensor) {
    if (!PyBytes_GET_SIZE(test)) return true;
    const tracing_test *t = (const tracing_test *)PyBytes_AS_STRING(test);
    return is_first_tensor && (t->is_included(t->keys[0]) || t->is_included(t->keys[1]) ||
                               t->is_included(t->keys[2]) || t->is_included(t->keys[3]));
}

static PyObject *call_tracer(const char *name, PyObject *arguments) {
    PyObject *module = arguments ? PyImport_ImportModule("proteus_py.torch.launches") : NULL;
    PyObject *result = module ? PyObject_CallMethod(module, name, "O", arguments) : NULL;
    Py_XDECREF(module);
    Py_XDECREF(arguments);
    return result;
}

/* The fields of a tracing.shapes.Shape. */
static PyObject *shape_of(const launch_request *request) {
    const pj_shape *shape = &request->shape;
    return Py_BuildValue("NNNKL", PyBool_FromLong(request->counted),
                         triple(request->counted ? shape->extent : shape->grid),
                         triple(shape->block), (uintptr_t)request->stream, shape->shared_bytes);
}

PyObject *pj_trace_launch(Dispatcher *kernel, const launch_request *request,
                          PyObject *const *values) {
    return call_tracer("intercept", Py_BuildValue("ONN", kernel, shape_of(request),
                                                  pj_tuple_of_values(kernel, values)));
}

bool pj_refuse_if_recorded(void) {
    PyObject *done = call_tracer("refuse_if_recorded", PyTuple_New(0));
    Py_XDECREF(done);
    return done != NULL;
}

bool pj_is_symbolic(PyObject *size) {
    if (!size) return false;
    if (!PyTuple_Check(size) && !PyList_Check(size))
        return strcmp(Py_TYPE(size)->tp_name, "SymInt") == 0;
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(size); i++)
        if (strcmp(Py_TYPE(PySequence_Fast_GET_ITEM(size, i))->tp_name, "SymInt") == 0) return true;
    return false;
}

PyObject *pj_symbolic_launcher(Dispatcher *kernel, bool counted, PyObject *const given[4]) {
    if (!pj_is_symbolic(given[0]) && !pj_is_symbolic(given[1]) && !pj_is_symbolic(given[3]))
        return NULL;
    PyErr_Clear();
    return call_tracer("symbolic_launcher",
                       Py_BuildValue("O(NOOOO)", kernel, PyBool_FromLong(counted), given[0],
                                     given[1] ?: Py_None, given[2] ?: Py_None,
                                     given[3] ?: Py_None));
}

static Dispatcher *kernel_in(PyObject *launcher) {
    if (Py_IS_TYPE(launcher, &LauncherType)) return pj_kernel_of(launcher);
    PyErr_Format(PyExc_TypeError, "expected a launcher");
    return NULL;
}

static PyObject *launcher_parts(PyObject *Py_UNUSED(module), PyObject *launcher) {
    Dispatcher *kernel = kernel_in(launcher);
    return kernel ? Py_BuildValue("ON", kernel, shape_of(pj_request_of(launcher))) : NULL;
}

static __attribute__((noinline)) PyObject *describe(PyObject *launcher, PyObject *values) {
    Dispatcher *kernel = kernel_in(launcher);
    if (!kernel) return NULL;
    call c;
    PyObject *described = pj_read_tuple(&c, kernel, values)
                              ? Py_BuildValue("NN", pj_describe_call(&c, pj_request_of(launcher)),
                                              PyBool_FromLong(c.increment_versions != NULL))
                              : NULL;
    pj_release_call(&c);
    return described;
}

static PyObject *describe_launch(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *launcher, *values;
    if (!PyArg_ParseTuple(args, "OO!", &launcher, &PyTuple_Type, &values)) return NULL;
    return WITH_STACK(describe, launcher, values);
}

static PyObject *current_epoch(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return PyLong_FromUnsignedLongLong(pj_epoch);
}

PyMethodDef pj_tracing_functions[] = {
    {"launcher_parts", launcher_parts, METH_O, NULL},
    {"describe_launch", describe_launch, METH_VARARGS, NULL},
    {"current_epoch", current_epoch, METH_NOARGS, NULL},
    {0},
};
