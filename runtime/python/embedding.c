/* What a layer above asks about a value before it launches: answered by the code that would pass
   the value, so that the two cannot disagree. */
#include "binding.h"

static __attribute__((noinline)) PyObject *placeholders(PyObject *value) {
    call c;
    PyObject *found = pj_read_alone(&c, value, true) ? PyTuple_New(c.placeholder_count) : NULL;
    for (int i = 0; found && i < c.placeholder_count; i++)
        PyTuple_SET_ITEM(found, i, Py_NewRef(c.placeholders[i]));
    pj_release_call(&c);
    return found;
}

static __attribute__((noinline)) PyObject *device_in(PyObject *value) {
    call c;
    bool read = pj_read_alone(&c, value, false);
    pj_release_call(&c);
    return !read ? NULL : c.device == HOST ? Py_NewRef(Py_None) : PyLong_FromLong(c.device);
}

static __attribute__((noinline)) PyObject *is_capturing(PyObject *args) {
    PyObject *value, *named = NULL;
    if (!PyArg_UnpackTuple(args, "is_capturing", 1, 2, &value, &named)) return NULL;
    call c;
    bool read = pj_read_alone(&c, value, false) && pj_read_stream(named, &c.stream);
    pj_release_call(&c);
    if (!read) return NULL;
    void *stream = pj_choose_stream(&c);
    if (stream == PJ_LEGACY_STREAM) Py_RETURN_FALSE;
    pj_cuda_kernel place = {.device = c.device};
    pj_error ignored; /* the launch says what is wrong where there is no GPU */
    return PyBool_FromLong((c.device != HOST || pj_cuda_current_device(&place.device, &ignored)) &&
                           pj_cuda_context(place.device, &place.context, &ignored) &&
                           pj_cuda_is_capturing(&place, stream));
}

PyObject *pj_placeholders(PyObject *Py_UNUSED(module), PyObject *value) {
    return WITH_STACK(placeholders, value);
}

PyObject *pj_device_in(PyObject *Py_UNUSED(module), PyObject *value) {
    return WITH_STACK(device_in, value);
}

PyObject *pj_is_capturing(PyObject *Py_UNUSED(module), PyObject *args) {
    return WITH_STACK(is_capturing, args);
}
