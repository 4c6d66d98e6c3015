/* Runs Python code on a borrowed stack. */
#include "binding.h"

/* From 3.14 on, Python compares the stack pointer with the limits of the thread's own stack. */
#pragma GCC visibility push(default)
extern int PyUnstable_ThreadState_SetStackProtection(PyThreadState *, void *, size_t)
    __attribute__((weak));
extern void PyUnstable_ThreadState_ResetStackProtection(PyThreadState *) __attribute__((weak));
#pragma GCC visibility pop

static PyObject *call_with_limits(void (*function)(void), const void *const *arguments) {
    bool has_limits = PyUnstable_ThreadState_SetStackProtection && pj_current_stack.low;
    if (has_limits &&
        PyUnstable_ThreadState_SetStackProtection(PyThreadState_Get(), (void *)pj_current_stack.low,
                                                  pj_current_stack.size) < 0)
        return NULL;
    PyObject *result = pj_call_words(function, arguments);
    if (has_limits) PyUnstable_ThreadState_ResetStackProtection(PyThreadState_Get());
    return result;
}

PyObject *pj_call_python_on_large_stack(void (*function)(void), const void *const arguments[8]) {
    /* The first release of 3.14 has such limits, and no way to move them. */
    if (PY_VERSION_HEX >= 0x030E0000 && !PyUnstable_ThreadState_SetStackProtection)
        return pj_call_words(function, arguments);
    return PJ_ON_LARGE_STACK(call_with_limits, function, arguments);
}

static PyObject *call_first(PyObject *const *args, PyObject *const *end) {
    return PyObject_Vectorcall(args[0], args + 1, end - args - 1, NULL);
}

PyObject *pj_with_stack(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (!count) return PyErr_Format(PyExc_TypeError, "expected a function");
    return WITH_STACK(call_first, args, args + count);
}
