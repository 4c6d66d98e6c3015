/* Turns a call's arguments into a signature and parameter words. Nothing is judged here: a value
   that no kernel can take still gets a token, and Python refuses it by name on the miss. */
#include "binding.h"
#include "snapshot.h"

#include <numpy/arrayscalars.h>

enum { MAX_DEPTH = 32 };

/* What the hook `classify` answers, with up to two details, for a type it is shown once. */
enum {
    BY_IDENTITY,
    BY_EQUALITY,
    BY_FIELDS,
    BY_VALUE,
    AS_CUPY,
    AS_EXCHANGED,
    AS_EXPORTED,
    AS_BFLOAT16,
    AS_MARKED,
    AS_PLACEHOLDER
};

/* The items of what the hook `global_names` answers, and of a Usage of excerpts.py. */
enum { KEYWORD_NAMES, GLOBAL_NAMES, CELL_USAGES, GLOBAL_USAGES, RECEIVER_USAGE, IS_BUILT_IN };
enum { USAGE_KIND, USAGE_IS_KEYED, USAGE_PARTS, USAGE_FETCH };

static pj_table classes, names_of_globals;
static PyObject *interned;

/* The hook's answer for `subject`, which is kept alive with it so that its address stays unique. */
static PyObject *ask_once(pj_table *table, PyObject *hook, PyObject *subject) {
    PyObject *answer = pj_table_find(table, &subject, sizeof subject);
    if (answer) return answer;
    if (!(answer = PyObject_CallOneArg(hook, subject))) return NULL;
    if (!pj_table_find(table, &subject, sizeof subject) &&
        !pj_table_add(table, &subject, sizeof subject, answer)) {
        Py_DECREF(answer);
        return PyErr_NoMemory();
    }
    Py_INCREF(subject);
    return answer;
}

/* The first object seen that equals `value`, so that equal values share a signature. A string
   and the member of an enum may be equal, but are not the same to a kernel. */
static PyObject *intern(PyObject *value) {
    if (!interned && !(interned = PyDict_New())) return NULL;
    PyObject *first = PyDict_SetDefault(interned, value, value);
    return !first || Py_IS_TYPE(first, Py_TYPE(value)) ? first : value;
}

bool pj_make_room(const call *c, int words) {
    if (c->word_count + words <= MAX_WORDS && c->token_count + 2 <= MAX_WORDS &&
        c->object_count < MAX_OBJECTS && c->array_count < MAX_ARRAYS)
        return true;
    pj_raise("the arguments take more than %d bytes or hold more than %d arrays; "
             "put long sequences in an array",
             8 * MAX_WORDS, MAX_ARRAYS - 1);
    return false;
}

static bool put_object_token(call *c, uint64_t token, PyObject *object) {
    if (!object) return false;
    c->tokens[c->token_count++] = token;
    c->tokens[c->token_count++] = (uint64_t)object;
    c->objects[c->object_count++] = Py_NewRef(object);
    return true;
}

bool pj_put_static(call *c, PyObject *value) { return put_object_token(c, TAG_STATIC, value); }

bool pj_put_element_token(call *c, uint64_t token, PyArray_Descr *dtype) {
    if (dtype && !(PyTypeNum_ISNUMBER(dtype->type_num) && PyArray_ISNBO(dtype->byteorder)))
        return put_object_token(c, token | (uint64_t)ELEMENT_OTHER << AT_ELEMENT,
                                intern((PyObject *)dtype));
    c->tokens[c->token_count++] = token | (dtype ? (uint64_t)dtype->type_num << AT_ELEMENT : 0);
    return true;
}

static void put_bits(call *c, const void *bits, size_t size) {
    c->words[c->word_count] = 0;
    memcpy(&c->words[c->word_count], bits, size);
    c->word_count += (size + 7) / 8;
}

static bool put_int(call *c, PyObject *number) {
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow) {
        pj_raise("a Python int must fit in 64 bits with a sign; pass a larger one as numpy.uint64");
        return false;
    }
    c->words[c->word_count++] = value;
    return value != -1 || !PyErr_Occurred();
}

static inline bool read_int(call *c, PyObject *number) {
    if (!put_int(c, number)) return false;
    int64_t value = c->words[c->word_count - 1];
    c->tokens[c->token_count++] =
        TAG_INT | (value > -NARROW_NUMBER_LIMIT && value < NARROW_NUMBER_LIMIT ? IS_NARROW : 0);
    return true;
}

/* A Python float goes in both precisions, so that float32 code holds no float64 instruction. */
static bool read_float(call *c, double value) {
    float single = (float)value;
    c->tokens[c->token_count++] = TAG_FLOAT;
    put_bits(c, &value, 8);
    put_bits(c, &single, 4);
    return true;
}

static bool read_numpy_scalar(call *c, PyObject *scalar) {
    PyArray_Descr *dtype = PyArray_DescrFromScalar(scalar);
    if (!dtype) return false;
    _Alignas(16) char bits[32] = {0}; /* room for any number, even those that are refused */
    size_t size = PyDataType_ELSIZE(dtype);
    PyArray_ScalarAsCtype(scalar, bits);
    put_bits(c, bits, size < 16 ? size : 16);
    bool read = pj_put_element_token(c, TAG_SCALAR, dtype);
    Py_DECREF(dtype);
    return read;
}

static inline bool read_value(call *c, PyObject *value, int depth);

/* Takes over a new reference, which is NULL after an error. */
static bool read_new(call *c, PyObject *value, int depth) {
    bool read = value && read_value(c, value, depth);
    Py_XDECREF(value);
    return read;
}

/* Whether a launch would pass `value` only by its identity, though it has the parts asked for. */
static bool has_excerpt(PyObject *value, PyObject *usage) {
    if (PyTuple_GET_ITEM(usage, USAGE_IS_KEYED) == Py_True) return PyDict_Check(value);
    PyObject *answer = ask_once(&classes, pj_hooks.classify, (PyObject *)Py_TYPE(value));
    return answer && PyTuple_GET_ITEM(answer, 2) == Py_True;
}

/* Of a plain object or a dict, reads only the parts that `usage` names. */
static bool read_used(call *c, PyObject *value, PyObject *usage, int depth) {
    if (usage == Py_None) return read_value(c, value, depth);
    PyObject *fetch = PyTuple_GET_ITEM(usage, USAGE_FETCH);
    PyObject *parts = has_excerpt(value, usage) ? PyObject_CallOneArg(fetch, value) : NULL;
    if (!parts) {
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return false;
        PyErr_Clear(); /* the front end reports a missing part, at its line */
        return read_value(c, value, depth);
    }
    PyObject *usages = PyTuple_GET_ITEM(usage, USAGE_PARTS);
    uint64_t count = PyTuple_GET_SIZE(usages);
    bool read = pj_make_room(c, 0) && put_object_token(c, TAG_TUPLE | count << AT_COUNT,
                                                       PyTuple_GET_ITEM(usage, USAGE_KIND));
    for (uint64_t i = 0; read && i < count; i++)
        read = read_used(c, count == 1 ? parts : PyTuple_GET_ITEM(parts, i),
                         PyTuple_GET_ITEM(usages, i), depth);
    Py_DECREF(parts);
    return read;
}

/* NULL stands for a variable that has no value. */
static bool read_variable(call *c, PyObject *value, PyObject *usage, int depth) {
    if (!pj_make_room(c, 0)) return false;
    if (!value) c->tokens[c->token_count++] = TAG_UNBOUND;
    bool read = !value || read_used(c, Py_NewRef(value), usage, depth);
    Py_XDECREF(value);
    return read;
}

static bool read_items(call *c, PyObject *sequence, PyObject *kind, int depth) {
    bool is_tuple = PyTuple_Check(sequence);
    Py_ssize_t count = is_tuple ? PyTuple_GET_SIZE(sequence) : PySequence_Size(sequence);
    bool read = count >= 0 && put_object_token(c, TAG_TUPLE | (uint64_t)count << AT_COUNT, kind);
    for (Py_ssize_t i = 0; read && i < count; i++)
        read = is_tuple ? read_value(c, PyTuple_GET_ITEM(sequence, i), depth)
                        : read_new(c, PySequence_GetItem(sequence, i), depth);
    return read;
}

static bool read_fields(call *c, PyObject *object, PyObject *names, int depth) {
    uint64_t count = PyTuple_GET_SIZE(names);
    bool read = put_object_token(c, TAG_TUPLE | count << AT_COUNT, (PyObject *)Py_TYPE(object));
    for (uint64_t i = 0; read && i < count; i++)
        read = read_new(c, PyObject_GetAttr(object, PyTuple_GET_ITEM(names, i)), depth);
    return read;
}

/* A plain function is its code, and everything that the code reads from outside is an argument. */
static bool read_closure(call *c, PyObject *function, int depth) {
    PyObject *code = PyFunction_GET_CODE(function), *cells = PyFunction_GET_CLOSURE(function);
    PyObject *names = ask_once(&names_of_globals, pj_hooks.global_names, code);
    if (names && PyTuple_GET_ITEM(names, IS_BUILT_IN) == Py_True) return pj_put_static(c, function);
    if (!names || !put_object_token(c, TAG_CLOSURE, code)) return false;
    PyObject *keyword_names = PyTuple_GET_ITEM(names, KEYWORD_NAMES);
    PyObject *globals = PyTuple_GET_ITEM(names, GLOBAL_NAMES);
    PyObject *keyword_defaults = PyFunction_GET_KW_DEFAULTS(function);
    bool read = read_variable(c, PyFunction_GET_DEFAULTS(function), Py_None, depth);
    for (Py_ssize_t i = 0; read && i < PyTuple_GET_SIZE(keyword_names); i++)
        read = read_variable(
            c,
            keyword_defaults ? PyDict_GetItem(keyword_defaults, PyTuple_GET_ITEM(keyword_names, i))
                             : NULL,
            Py_None, depth);
    for (Py_ssize_t i = 0; read && cells && i < PyTuple_GET_SIZE(cells); i++)
        read = read_variable(c, PyCell_GET(PyTuple_GET_ITEM(cells, i)),
                             PyTuple_GET_ITEM(PyTuple_GET_ITEM(names, CELL_USAGES), i), depth);
    for (Py_ssize_t i = 0; read && i < PyTuple_GET_SIZE(globals); i++)
        read = read_variable(
            c, PyDict_GetItem(PyFunction_GET_GLOBALS(function), PyTuple_GET_ITEM(globals, i)),
            PyTuple_GET_ITEM(PyTuple_GET_ITEM(names, GLOBAL_USAGES), i), depth);
    return read;
}

static bool read_method(call *c, PyObject *method, int depth) {
    PyObject *function = PyMethod_GET_FUNCTION(method), *usage = Py_None;
    if (PyFunction_Check(function)) {
        PyObject *names =
            ask_once(&names_of_globals, pj_hooks.global_names, PyFunction_GET_CODE(function));
        if (!names) return false;
        usage = PyTuple_GET_ITEM(names, RECEIVER_USAGE);
    }
    c->tokens[c->token_count++] = TAG_METHOD;
    return read_value(c, function, depth) && read_used(c, PyMethod_GET_SELF(method), usage, depth);
}

static bool read_marked(call *c, PyObject *mark, int depth) {
    c->tokens[c->token_count++] = TAG_MARKED;
    return read_new(c, PyObject_GetAttr(mark, pj_names.value), depth);
}

static bool read_placeholder(call *c, PyObject *placeholder) {
    int number = 0;
    while (number < c->placeholder_count && c->placeholders[number] != placeholder) number++;
    if (number == MAX_PLACEHOLDERS) {
        pj_raise("it holds more than %d objects such as %R", MAX_PLACEHOLDERS, placeholder);
        return false;
    }
    if (number == c->placeholder_count)
        c->placeholders[c->placeholder_count++] = Py_NewRef(placeholder);
    return put_object_token(c, TAG_PLACEHOLDER | (uint64_t)number << AT_COUNT,
                            (PyObject *)Py_TYPE(placeholder));
}

static bool read_enum(call *c, PyObject *member) {
    PyObject *number = PyObject_GetAttr(member, pj_names.value);
    bool read =
        number && put_int(c, number) && put_object_token(c, TAG_ENUM, (PyObject *)Py_TYPE(member));
    Py_XDECREF(number);
    return read;
}

static bool read_bfloat16(call *c, PyObject *number) {
    float single = (float)PyFloat_AsDouble(number);
    c->tokens[c->token_count++] = TAG_SCALAR | (uint64_t)ELEMENT_BFLOAT16 << AT_ELEMENT;
    put_bits(c, (char *)&single + 2, 2);
    return !PyErr_Occurred();
}

static bool read_classified(call *c, PyObject *value, PyObject *answer, int depth) {
    PyObject *detail = PyTuple_GET_ITEM(answer, 1);
    long how = PyLong_AsLong(PyTuple_GET_ITEM(answer, 0));
    if (c->skips_arrays && how >= AS_CUPY && how <= AS_EXPORTED) return true;
    switch (how) {
    case AS_MARKED: return read_marked(c, value, depth);
    case AS_PLACEHOLDER: return read_placeholder(c, value);
    case AS_CUPY: return pj_read_cupy(c, value, detail);
    case AS_EXCHANGED: return pj_read_exchanged(c, value, detail, PyTuple_GET_ITEM(answer, 2));
    case AS_EXPORTED: return pj_read_exported(c, value, detail);
    case AS_BFLOAT16: return read_bfloat16(c, value);
    case BY_FIELDS: return read_fields(c, value, detail, depth);
    case BY_VALUE: return read_enum(c, value);
    case BY_EQUALITY: return pj_put_static(c, intern(value));
    }
    if (PyArray_IsScalar(value, Number) && !PyArray_IsScalar(value, Timedelta))
        return read_numpy_scalar(c, value);
    if (PyArray_IsScalar(value, Bool)) return read_numpy_scalar(c, value);
    if (PyArray_IsScalar(value, Void) && PyDataType_HASFIELDS(((PyVoidScalarObject *)value)->descr))
        return read_items(c, value, intern((PyObject *)((PyVoidScalarObject *)value)->descr),
                          depth);
    if (PyArray_Check(value) && detail != Py_False) return pj_read_numpy(c, (PyArrayObject *)value);
    if (PyTuple_Check(value)) return read_items(c, value, (PyObject *)Py_TYPE(value), depth);
    if (PyLong_Check(value)) return read_int(c, value);
    if (PyFloat_Check(value)) return read_float(c, PyFloat_AS_DOUBLE(value));
    return pj_put_static(c, value);
}

static __attribute__((noinline)) bool read_rarer_value(call *c, PyObject *value, int depth) {
    PyTypeObject *type = Py_TYPE(value);
    if (type == &PyBool_Type) {
        c->tokens[c->token_count++] = TAG_BOOL;
        c->words[c->word_count++] = value == Py_True;
        return true;
    }
    if (type == &PyComplex_Type) {
        c->tokens[c->token_count++] = TAG_COMPLEX;
        put_bits(c, &((PyComplexObject *)value)->cval, 16);
        return true;
    }
    if (type == &PyFloatArrType_Type) { /* the usual scalar of a GPU's kernel */
        c->tokens[c->token_count++] = TAG_SCALAR | (uint64_t)NPY_FLOAT << AT_ELEMENT;
        put_bits(c, &PyArrayScalar_VAL(value, Float), sizeof(float));
        return true;
    }
    if (value == Py_None) return pj_put_static(c, value);
    if (depth == MAX_DEPTH) {
        pj_raise("it nests more than %d deep, or holds a function that calls itself", MAX_DEPTH);
        return false;
    }
    if (type == &SnapshotType) return pj_read_snapshot(c, value);
    if (type == &PyTuple_Type) return read_items(c, value, (PyObject *)type, depth + 1);
    if (type == &PyFunction_Type) return read_closure(c, value, depth + 1);
    if (type == &PyMethod_Type) return read_method(c, value, depth + 1);
    if (type == &PyList_Type && depth)
        return read_items(c, value, (PyObject *)&PyTuple_Type, depth + 1);
    PyObject *answer = ask_once(&classes, pj_hooks.classify, (PyObject *)type);
    return answer && read_classified(c, value, answer, depth + 1);
}

static inline bool read_value(call *c, PyObject *value, int depth) {
    PyTypeObject *type = Py_TYPE(value);
    if (!pj_make_room(c, 2)) return false;
    if (type == &PyLong_Type) return read_int(c, value);
    if (type == &PyFloat_Type) return read_float(c, PyFloat_AS_DOUBLE(value));
    if (type == &PyArray_Type) return c->skips_arrays || pj_read_numpy(c, (PyArrayObject *)value);
    return read_rarer_value(c, value, depth);
}

/* Rewrites the pending error as a LaunchError that names the argument. */
static void blame(Dispatcher *kernel, PyObject *name) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    pj_raise_for(kernel, "cannot pass argument `%U`: %S", name, error);
    Py_DECREF(type);
    Py_DECREF(error);
    Py_XDECREF(traceback);
}

static void start_call(call *c, void *stream, bool skips_arrays) {
    c->placeholder_count = 0;
    c->skips_arrays = skips_arrays;
    c->stops_at_traced = false;
    c->word_count = c->array_count = c->object_count = c->held_count = c->stream_count = 0;
    c->token_count = 1;
    c->device = HOST;
    c->stream = stream;
    c->streams_of[0] = c->streams_of[1] = NULL;
    c->borrowed = c->increment_versions = NULL;
}

bool pj_read_alone(call *c, PyObject *value, bool skips_arrays) {
    start_call(c, NULL, skips_arrays);
    c->stops_at_traced = true;
    if (read_value(c, value, 0)) return true;
    if (PyErr_Occurred() || !pj_refuse_if_recorded()) return false;
    pj_release_call(c);
    start_call(c, NULL, skips_arrays);
    return read_value(c, value, 0);
}

bool pj_read_arguments(call *c, Dispatcher *kernel, PyObject *const *values, void *stream,
                       bool stops_at_traced) {
    start_call(c, stream, false);
    c->stops_at_traced = stops_at_traced;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(kernel->names); i++)
        if (!read_value(c, values[i], 0)) {
            blame(kernel, PyTuple_GET_ITEM(kernel->names, i));
            return false;
        }
    if ((stream || kernel->needs_gpu) && c->device == HOST) {
        pj_error ignored; /* the plan says what is wrong where there is no GPU */
        pj_cuda_current_device(&c->device, &ignored);
    }
    c->tokens[0] = c->device + 1;
    return true;
}

bool pj_read_tuple(call *c, Dispatcher *kernel, PyObject *values) {
    if (PyTuple_GET_SIZE(values) == PyTuple_GET_SIZE(kernel->names))
        return pj_read_arguments(c, kernel, &PyTuple_GET_ITEM(values, 0), NULL, false);
    start_call(c, NULL, false);
    return PyErr_Format(PyExc_TypeError, "expected a value for each parameter") != NULL;
}

PyObject *pj_tuple_of_values(const Dispatcher *kernel, PyObject *const *values) {
    PyObject *tuple = PyTuple_New(PyTuple_GET_SIZE(kernel->names));
    for (Py_ssize_t i = 0; tuple && i < PyTuple_GET_SIZE(tuple); i++)
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(values[i]));
    return tuple;
}

void pj_release_call(call *c) {
    for (int i = 0; i < c->object_count; i++) Py_DECREF(c->objects[i]);
    for (int i = 0; i < c->held_count; i++) Py_DECREF(c->held[i]);
    for (int i = 0; i < c->placeholder_count; i++) Py_DECREF(c->placeholders[i]);
    Py_XDECREF(c->borrowed);
}

PyObject *pj_describe_call(const call *c, const launch_request *request) {
    PyObject *objects = PyTuple_New(c->object_count);
    for (int i = 0; objects && i < c->object_count; i++)
        PyTuple_SET_ITEM(objects, i, Py_NewRef(c->objects[i]));
    const pj_shape *shape = &request->shape;
    return Py_BuildValue("y#Ny#NNNN", c->tokens, (Py_ssize_t)8 * c->token_count, objects, c->words,
                         (Py_ssize_t)8 * c->word_count, triple(shape->grid), triple(shape->block),
                         PyBool_FromLong(request->counted), PyBool_FromLong(pj_is_narrow(shape)));
}
