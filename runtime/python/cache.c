/* engine/cache/cache.h, for proteus_py/cache. A file system may be slow, so the GIL is released. */
#include "binding.h"

#include "../engine/cache/cache.h"
#include "../engine/cache/cache_entry.h"

/* Taking the GIL back leaves errno as it is. */
#define WITHOUT_GIL(result, call)                                                                  \
    PyThreadState *thread = PyEval_SaveThread();                                                   \
    bool result = call;                                                                            \
    PyEval_RestoreThread(thread)

static void warn(void *callable, const char *text) {
    PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred())
        Py_XDECREF(PyObject_CallFunction(callable, "N", PyUnicode_DecodeFSDefault(text)));
    PyGILState_Release(state);
}

/* These two borrow from the tuples that proteus_py/_runtime.pyi describes. */
static int to_cache(PyObject *tuple, pj_cache *cache) {
    *cache = (pj_cache){.warn = warn};
    PyObject *layers;
    if (!PyArg_ParseTuple(tuple, "yO!K(yp)O", &cache->folder, &PyTuple_Type, &layers,
                          &cache->max_bytes, &cache->trust.uids, &cache->trust.is_shared,
                          &cache->context))
        return 0;
    if (!*cache->folder) cache->folder = NULL;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(layers) && i < PJ_MOST_LAYERS; i++)
        if (!(cache->layers[i] = PyBytes_AsString(PyTuple_GET_ITEM(layers, i)))) return 0;
    return 1;
}

static int to_folder(PyObject *tuple, pj_folder *folder) {
    const char *path;
    return PyArg_ParseTuple(tuple, "y(yp)iI", &path, &folder->trust.uids, &folder->trust.is_shared,
                            &folder->descriptor.number, &folder->group) &&
           snprintf(folder->path, sizeof folder->path, "%s", path);
}

static PyObject *fail(const pj_error *unsafe) {
    return *unsafe->text ? pj_raise_as("CacheError", unsafe->text)
                         : PyErr_SetFromErrno(PyExc_OSError);
}

static PyObject *read_entry(PyObject *Py_UNUSED(module), PyObject *args) {
    pj_cache cache;
    const char *key, *suffix;
    pj_entry found;
    pj_error unsafe;
    if (!PyArg_ParseTuple(args, "O&ss", to_cache, &cache, &key, &suffix)) return NULL;
    WITHOUT_GIL(is_safe, pj_cache_read(&cache, key, suffix, &found, &unsafe));
    PyObject *payload = PyErr_Occurred() ? NULL
                        : is_safe ? Py_BuildValue("y#", found.payload.data, found.payload.size)
                                  : fail(&unsafe);
    free(found.memory);
    return payload;
}

static PyObject *write_entry(PyObject *Py_UNUSED(module), PyObject *args) {
    pj_cache cache;
    const char *key, *suffix;
    pj_bytes payload;
    size_t stored;
    pj_error unsafe;
    if (!PyArg_ParseTuple(args, "O&ssy#", to_cache, &cache, &key, &suffix, &payload.data,
                          &payload.size))
        return NULL;
    WITHOUT_GIL(is_safe, pj_cache_write(&cache, key, suffix, payload, &stored, &unsafe));
    return PyErr_Occurred() ? NULL : is_safe ? PyLong_FromSize_t(stored) : fail(&unsafe);
}

static PyObject *entry_payload(PyObject *Py_UNUSED(module), PyObject *args) {
    pj_bytes file;
    const char *key;
    if (!PyArg_ParseTuple(args, "y#s", &file.data, &file.size, &key)) return NULL;
    pj_bytes payload = pj_entry_payload(file, key);
    return Py_BuildValue("y#", payload.data, payload.size);
}

static PyObject *open_folder(PyObject *Py_UNUSED(module), PyObject *args) {
    pj_folder parent, opened;
    const char *name;
    int make;
    pj_error unsafe;
    if (!PyArg_ParseTuple(args, "O&yp", to_folder, &parent, &name, &make)) return NULL;
    WITHOUT_GIL(is_open, parent.descriptor.number < 0
                             ? pj_folder_open(name, parent.trust, make, &opened, &unsafe)
                             : pj_folder_open_below(&parent, name, make, &opened, &unsafe));
    return is_open ? Py_BuildValue("iI", opened.descriptor.number, opened.group) : fail(&unsafe);
}

static PyObject *read_in_folder(PyObject *Py_UNUSED(module), PyObject *args) {
    pj_folder folder;
    const char *name;
    pj_bytes file;
    pj_error unsafe;
    if (!PyArg_ParseTuple(args, "O&s", to_folder, &folder, &name)) return NULL;
    WITHOUT_GIL(is_read, pj_folder_read(&folder, name, false, &file, &unsafe));
    PyObject *data =
        is_read ? PyBytes_FromStringAndSize((const char *)file.data, file.size) : fail(&unsafe);
    free((void *)file.data);
    return data;
}

static PyObject *write_in_folder(PyObject *Py_UNUSED(module), PyObject *args) {
    pj_folder folder;
    const char *name;
    pj_bytes file;
    int replaces;
    if (!PyArg_ParseTuple(args, "O&sy#p", to_folder, &folder, &name, &file.data, &file.size,
                          &replaces))
        return NULL;
    WITHOUT_GIL(is_written, (replaces ? pj_folder_write : pj_folder_create)(&folder, name, file));
    return is_written ? Py_NewRef(Py_None) : PyErr_SetFromErrno(PyExc_OSError);
}

PyMethodDef pj_cache_functions[] = {
    {"read_entry", read_entry, METH_VARARGS, NULL},
    {"write_entry", write_entry, METH_VARARGS, NULL},
    {"entry_payload", entry_payload, METH_VARARGS, NULL},
    {"open_folder", open_folder, METH_VARARGS, NULL},
    {"read_in_folder", read_in_folder, METH_VARARGS, NULL},
    {"write_in_folder", write_in_folder, METH_VARARGS, NULL},
    {0},
};
