/* Copies a GPU's memory to the host. Each step of a solver may wait for such a copy, and through
   Python's bindings the calls around it take longer than a launch. */
#include "read_back.h"

static int (*copy)(void *, uintptr_t, size_t, void *), (*wait_for)(void *);

static bool read_in_context(void *to, uintptr_t from, size_t size, void *stream, pj_error *error) {
    int mode = pj_cuda_relax_capture();
    bool read =
        (!size || pj_cuda_check(copy(to, from, size, stream), "cuMemcpyDtoHAsync", error)) &&
        pj_cuda_check(wait_for(stream), "cuStreamSynchronize", error);
    pj_cuda_restore_capture(mode);
    return read;
}

static bool find_functions(pj_error *error) {
    const char *name = pj_cuda_is_hip() ? "cuMemcpyDtoHAsync" : "cuMemcpyDtoHAsync_v2";
    return (copy = pj_cuda_function(name, error)) &&
           (wait_for = pj_cuda_function("cuStreamSynchronize", error));
}

PyObject *pj_read_back(PyObject *Py_UNUSED(module), PyObject *args) {
    pj_cuda_kernel place = {0};
    unsigned long long address, stream;
    PyArrayObject *host;
    if (!PyArg_ParseTuple(args, "iKO!K", &place.device, &address, &PyArray_Type, &host, &stream))
        return NULL;
    if (!PyArray_IS_C_CONTIGUOUS(host) || !PyArray_ISWRITEABLE(host))
        return PyErr_Format(PyExc_TypeError, "expected a contiguous array that can be written");
    pj_error error;
    bool pushed, read = pj_cuda_context(place.device, &place.context, &error) &&
                        (wait_for || find_functions(&error)) &&
                        pj_cuda_enter(&place, &pushed, &error);
    if (read) {
        void *to = PyArray_DATA(host);
        size_t size = PyArray_NBYTES(host);
        Py_BEGIN_ALLOW_THREADS
        read = read_in_context(to, address, size, (void *)stream, &error);
        pj_cuda_leave(pushed);
        Py_END_ALLOW_THREADS
    }
    return read ? Py_NewRef(Py_None) : pj_raise("%s", error.text);
}
