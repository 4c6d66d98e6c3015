/* What a layer above asks about a value before it launches: answered by the code that would pass
   the value, so that the two cannot disagree. */
#include "binding.h"

PyObject *pj_placeholders(PyObject *Py_UNUSED(module), PyObject *value) {
    call c;
    PyObject *found = pj_read_alone(&c, value, true) ? PyTuple_New(c.placeholder_count) : NULL;
    for (int i = 0; found && i < c.placeholder_count; i++)
        PyTuple_SET_ITEM(found, i, Py_NewRef(c.placeholders[i]));
    pj_release_call(&c);
    return found;
}

PyObject *pj_device_in(PyObject *Py_UNUSED(module), PyObject *value) {
    call c;
    bool read = pj_read_alone(&c, value, false);
    pj_release_call(&c);
    return !read ? NULL : c.device == HOST ? Py_NewRef(Py_None) : PyLong_FromLong(c.device);
}
