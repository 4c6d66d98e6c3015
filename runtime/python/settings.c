/* engine/settings.h, for core/config.py. The GIL is the lock. */
#include "binding.h"

#include "../engine/candidate.h"
#include "../engine/variables.h"

pj_settings pj_python_settings;

PyObject *pj_raise_as(const char *name, const char *text) {
    PyObject *errors = PyImport_ImportModule("proteus_py.core.errors");
    PyObject *type = errors ? PyObject_GetAttrString(errors, name) : NULL;
    PyObject *message = type ? PyUnicode_DecodeFSDefault(text) : NULL;
    if (message) PyErr_SetObject(type, message);
    Py_XDECREF(message);
    Py_XDECREF(type);
    Py_XDECREF(errors);
    return NULL;
}

static void raise_first(const char *problem) {
    if (!PyErr_Occurred()) pj_raise_as("ConfigError", problem);
}

static PyObject *read_environment(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    pj_settings found = pj_settings_read(PJ_FOR_PYTHON, raise_first);
    if (PyErr_Occurred()) return NULL;
    pj_python_settings = found;
    Py_RETURN_NONE;
}

/* Takes over both references. */
static PyObject *appended(PyObject *list, PyObject *item) {
    if (list && (!item || PyList_Append(list, item) < 0)) Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

static PyObject *declared_settings(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    PyObject *rows = PyList_New(0);
    for (const pj_setting *s = NULL; rows && (s = pj_setting_next(PJ_FOR_PYTHON, s));)
        rows = appended(
            rows, Py_BuildValue("ssss", s->name, s->variable, s->type->name, s->type->wanted));
    return rows;
}

static void add_unknown(const char *name, const char *nearest, void *list) {
    PyObject **rows = list;
    if (!*rows) return;
    PyObject *warning = PyUnicode_FromFormat(PJ_UNKNOWN_VARIABLE, name, nearest);
    *rows = appended(*rows, Py_BuildValue("Ns", warning, nearest));
}

static PyObject *unknown_variables(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    PyObject *rows = PyList_New(0);
    pj_unknown_variables(add_unknown, &rows);
    return rows;
}

static PyObject *text_of(const pj_setting *which) {
    if (which->type->kept == PJ_AS_LAYERS) {
        PyObject *paths = PyList_New(0);
        for (const char **layer = pj_python_settings.cache_layers; paths && *layer; layer++)
            paths = appended(paths, PyUnicode_DecodeFSDefault(*layer));
        return paths;
    }
    size_t size = pj_setting_print(&pj_python_settings, which, NULL, 0) + 1;
    char *text = malloc(size);
    if (!text) return PyErr_NoMemory();
    pj_setting_print(&pj_python_settings, which, text, size);
    PyObject *decoded = PyUnicode_DecodeFSDefault(text);
    free(text);
    return decoded;
}

static PyObject *setting_texts(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    PyObject *texts = PyList_New(0);
    for (const pj_setting *s = NULL; texts && (s = pj_setting_next(PJ_FOR_PYTHON, s));)
        texts = appended(texts, text_of(s));
    return texts;
}

/* Null unless it is bytes without a zero. */
static const char *string_in(PyObject *value) {
    const char *text = PyBytes_Check(value) ? PyBytes_AS_STRING(value) : NULL;
    return text && (Py_ssize_t)strlen(text) == PyBytes_GET_SIZE(value) ? text : NULL;
}

static bool set(pj_settings *settings, const pj_setting *which, PyObject *value) {
    pj_error ignored;
    const char *text = string_in(value);
    bool is_list = PyList_Check(value),
         may_unset = !which->initial && (value == Py_None || is_list);
    bool fine = (text || may_unset) && pj_setting_set(settings, which, text, &ignored);
    for (Py_ssize_t i = 0; fine && is_list && i < PyList_GET_SIZE(value); i++)
        fine =
            (text = string_in(PyList_GET_ITEM(value, i))) && pj_settings_add_layer(settings, text);
    return fine;
}

static PyObject *change_settings(PyObject *Py_UNUSED(module), PyObject *changes) {
    pj_settings changed = pj_python_settings;
    PyObject *name, *value;
    for (Py_ssize_t at = 0; PyDict_Next(changes, &at, &name, &value);) {
        pj_error error;
        const char *text = PyUnicode_AsUTF8(name);
        const pj_setting *which = text ? pj_setting_named(PJ_FOR_PYTHON, text, &error) : NULL;
        if (!which) return raise_first(error.text), NULL;
        if (!set(&changed, which, value)) return Py_NewRef(name);
    }
    pj_python_settings = changed;
    Py_RETURN_NONE;
}

static PyObject *pinned_candidate(PyObject *Py_UNUSED(module), PyObject *kernel) {
    const char *text = PyUnicode_AsUTF8(kernel);
    if (!text) return NULL;
    bool is_pinned;
    pj_candidate candidate;
    pj_candidate_pinned(pj_python_settings.candidate, text, &is_pinned, &candidate);
    if (!is_pinned) Py_RETURN_NONE;
    char name[PJ_CANDIDATE_NAME_BYTES];
    pj_candidate_name(candidate, name);
    return PyUnicode_FromString(name);
}

static PyObject *needs_grid(PyObject *Py_UNUSED(module), PyObject *name) {
    const char *text = PyUnicode_AsUTF8(name);
    pj_candidate candidate;
    if (!text) return NULL;
    return PyBool_FromLong(pj_candidate_named(text, &candidate) &&
                           pj_candidate_needs_grid(candidate));
}

PyMethodDef pj_settings_functions[] = {
    {"needs_grid", needs_grid, METH_O, NULL},
    {"pinned_candidate", pinned_candidate, METH_O, NULL},
    {"declared_settings", declared_settings, METH_NOARGS, NULL},
    {"read_environment", read_environment, METH_NOARGS, NULL},
    {"unknown_variables", unknown_variables, METH_NOARGS, NULL},
    {"setting_texts", setting_texts, METH_NOARGS, NULL},
    {"change_settings", change_settings, METH_O, NULL},
    {0},
};
