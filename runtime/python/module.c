/* The module proteus_py._runtime. proteus_py/_runtime.pyi describes it. */
#define PJ_IMPORTS_NUMPY
#include "binding.h"
#include "read_back.h"
#include "snapshot.h"

#include "../devices/nvtx.h"
#include "../devices/pool.h"
#include "../devices/processor.h"
#include "../engine/autotuner/tuning_result.h"

struct pj_hooks pj_hooks;
struct pj_names pj_names;
uint64_t pj_epoch;

PyObject *pj_raise(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    PyErr_FormatV(pj_hooks.launch_error, format, arguments);
    va_end(arguments);
    return NULL;
}

PyObject *pj_raise_for(Dispatcher *kernel, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    PyObject *text = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    PyObject *name = text ? PyObject_GetAttrString((PyObject *)kernel, "__name__") : NULL;
    if (name) pj_raise("%S: %U", name, text);
    Py_XDECREF(text);
    Py_XDECREF(name);
    return NULL;
}

/* Only reading a launch's values needs these and NumPy. A worker or proteus-cc never does. */
static PyObject *set_hooks(PyObject *Py_UNUSED(module), PyObject *args) {
    import_array();
    if (!PyArg_ParseTuple(args, "OOOO", &pj_hooks.classify, &pj_hooks.global_names,
                          &pj_hooks.stream_handle, &pj_hooks.retain))
        return NULL;
    Py_INCREF(args); /* keeps the hooks alive */
    Py_RETURN_NONE;
}

static PyObject *drop_plans(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    pj_epoch++;
    Py_RETURN_NONE;
}

static PyObject *limit_threads(PyObject *Py_UNUSED(module), PyObject *args) {
    int threads;
    if (!PyArg_ParseTuple(args, "i", &threads)) return NULL;
    pj_pool_set_limit(threads);
    Py_RETURN_NONE;
}

static PyObject *device_count(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    pj_error error;
    int count;
    return pj_cuda_device_count(&count, &error) ? PyLong_FromLong(count)
                                                : pj_raise("%s", error.text);
}

static PyObject *current_device(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    pj_error error;
    int device;
    return pj_cuda_current_device(&device, &error) ? PyLong_FromLong(device)
                                                   : pj_raise("%s", error.text);
}

static PyObject *device_of(PyObject *Py_UNUSED(module), PyObject *args) {
    pj_error error;
    unsigned long long address;
    int device;
    if (!PyArg_ParseTuple(args, "K", &address)) return NULL;
    return pj_cuda_device_of(address, &device, &error) ? PyLong_FromLong(device)
                                                       : pj_raise("%s", error.text);
}

static PyObject *target(PyObject *Py_UNUSED(module), PyObject *args) {
    pj_error error;
    int device;
    char name[PJ_TARGET_BYTES];
    if (!PyArg_ParseTuple(args, "i", &device)) return NULL;
    return pj_cuda_target(device, name, &error) ? PyUnicode_FromString(name)
                                                : pj_raise("%s", error.text);
}

static PyObject *is_hip(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    pj_error ignored;
    return PyBool_FromLong(pj_cuda_open(&ignored) && pj_cuda_is_hip());
}

static PyObject *driver_function(PyObject *Py_UNUSED(module), PyObject *args) {
    pj_error error;
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name)) return NULL;
    void *function = pj_cuda_open(&error) ? pj_cuda_function(name, &error) : NULL;
    return function ? PyLong_FromVoidPtr(function) : pj_raise("%s", error.text);
}

static PyObject *check_result(PyObject *Py_UNUSED(module), PyObject *args) {
    pj_error error;
    const char *name;
    int result;
    if (!PyArg_ParseTuple(args, "is", &result, &name)) return NULL;
    if (pj_cuda_open(&error) && pj_cuda_check(result, name, &error)) Py_RETURN_NONE;
    return pj_raise("%s", error.text);
}

static PyObject *context(PyObject *Py_UNUSED(module), PyObject *args) {
    pj_error error;
    int device;
    void *handle;
    if (!PyArg_ParseTuple(args, "i", &device)) return NULL;
    return pj_cuda_context(device, &handle, &error) ? PyLong_FromVoidPtr(handle)
                                                    : pj_raise("%s", error.text);
}

static PyObject *driver_version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    pj_error error;
    return pj_cuda_open(&error) ? PyLong_FromLong(pj_cuda_version()) : pj_raise("%s", error.text);
}

static PyObject *processor(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    pj_processor identity = pj_this_processor();
    return PyBytes_FromStringAndSize((const char *)&identity, sizeof identity);
}

static PyObject *push_range(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *what;
    PyObject *kernel;
    if (!PyArg_ParseTuple(args, "sS", &what, &kernel)) return NULL;
    pj_range_push(what, PyBytes_AS_STRING(kernel));
    Py_RETURN_NONE;
}

static PyObject *pop_range(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    pj_range_pop();
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"push_range", push_range, METH_VARARGS, NULL},
    {"pop_range", pop_range, METH_NOARGS, NULL},
    {"set_hooks", set_hooks, METH_VARARGS, NULL},
    {"drop_plans", drop_plans, METH_NOARGS, NULL},
    {"limit_threads", limit_threads, METH_VARARGS, NULL},
    {"device_count", device_count, METH_NOARGS, NULL},
    {"current_device", current_device, METH_NOARGS, NULL},
    {"device_of", device_of, METH_VARARGS, NULL},
    {"target", target, METH_VARARGS, NULL},
    {"is_hip", is_hip, METH_NOARGS, NULL},
    {"driver_function", driver_function, METH_VARARGS, NULL},
    {"check_result", check_result, METH_VARARGS, NULL},
    {"context", context, METH_VARARGS, NULL},
    {"driver_version", driver_version, METH_NOARGS, NULL},
    {"processor", processor, METH_NOARGS, NULL},
    {"size_class", pj_class_of_size, METH_VARARGS, NULL},
    {"machine_model", pj_machine_model, METH_VARARGS, NULL},
    {"load_cpu", pj_load_cpu, METH_VARARGS, NULL},
    {"load_cuda", pj_load_cuda, METH_VARARGS, NULL},
    {"open_dlpack", pj_open_dlpack, METH_O, NULL},
    {"placeholders", pj_placeholders, METH_O,
     "placeholders(value, /)\n--\n\n"
     "The distinct placeholders that a launch would meet in `value`, in the order of "
     "`substitute`."},
    {"device_in", pj_device_in, METH_O,
     "device_in(value, /)\n--\n\n"
     "The GPU of the first device array that a launch would meet in `value`, or None."},
    {"is_capturing", pj_is_capturing, METH_VARARGS,
     "is_capturing(value, stream=None, /)\n--\n\n"
     "Whether a launch with `value` and `stream` would be recorded in a CUDA graph."},
    {"with_stack", _PyCFunction_CAST(pj_with_stack), METH_FASTCALL, NULL},
    {"read_back", pj_read_back, METH_VARARGS, NULL},
    {"gather", pj_gather, METH_VARARGS, NULL},
    {0},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "proteus_py._runtime",
                                        .m_size = -1, .m_methods = functions};

static bool intern_names(void) {
#define INTERN(member, text) (pj_names.member = PyUnicode_InternFromString(text))
    return INTERN(data, "data") && INTERN(ptr, "ptr") && INTERN(device_id, "device_id") &&
           INTERN(shape, "shape") && INTERN(strides, "strides") && INTERN(dtype, "dtype") &&
           INTERN(value, "_value_") && INTERN(address, "address") && INTERN(close, "close") &&
           INTERN(ndim, "ndim") && INTERN(size, "size") && INTERN(c_contiguous, "_c_contiguous");
}

PyMODINIT_FUNC PyInit__runtime(void) {
    PyObject *errors = PyImport_ImportModule("proteus_py.core.errors");
    if (errors) pj_hooks.launch_error = PyObject_GetAttrString(errors, "LaunchError");
    Py_XDECREF(errors);
    if (!pj_hooks.launch_error || !intern_names()) return NULL;

    PyObject *module = PyModule_Create(&definition);
    PyTypeObject *types[] = {&DispatcherType, &LauncherType,  &PlanType, &EntryType,
                             &ExecutableType, &AutotunerType, &WatchType};
    for (size_t i = 0; module && i < sizeof types / sizeof *types; i++)
        if (PyModule_AddType(module, types[i]) < 0) Py_CLEAR(module);
    if (module && PyModule_AddStringConstant(module, "RESULT_FORMAT", PJ_RESULT_FORMAT) < 0)
        Py_CLEAR(module);
    if (module && (PyModule_AddFunctions(module, pj_settings_functions) < 0 ||
                   PyModule_AddFunctions(module, pj_cache_functions) < 0 ||
                   PyModule_AddFunctions(module, pj_tracing_functions) < 0 ||
                   PyModule_AddFunctions(module, pj_xla_functions) < 0 ||
                   PyModule_AddFunctions(module, pj_stamp_functions) < 0 ||
                   PyModule_AddFunctions(module, pj_worker_functions) < 0))
        Py_CLEAR(module);
    if (module && !pj_add_stats(module)) Py_CLEAR(module);
    if (module && !pj_add_queues(module)) Py_CLEAR(module);
    return module;
}
