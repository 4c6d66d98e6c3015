/* Runs an entry: on the GPU, on the CPU's threads, or as a plain call. */
#include "binding.h"

enum { MAX_RESULT_WORDS = 512 }; /* frontend/entry.py refuses a larger result */

static void count_launch(Entry *entry) {
    entry->executable->launches++;
    entry->executable->hits += !entry->fresh;
    entry->fresh = false;
}

/* The stream that the user named; else the first among the arrays' that is not the default. */
static void *choose_stream(const call *c) {
    if (c->stream) return c->stream;
    for (int i = 0; i < c->stream_count; i++)
        if (c->streams[i] != PJ_LEGACY_STREAM) return c->streams[i];
    return PJ_LEGACY_STREAM;
}

static bool launch_on_gpu(Dispatcher *kernel, Entry *entry, call *c, const pj_shape *shape,
                          void *stream) {
    pj_cuda_kernel *function = &entry->executable->cuda;
    const int64_t *patch = int64s(entry->patches), *end = patch + int64_count(entry->patches);
    if (patch < end && !entry->captured && pj_cuda_is_capturing(function, stream)) {
        entry->captured = true;
        Py_INCREF(entry->keep); /* the graph may read these tables at any later time */
    }
    for (; patch < end; patch += 2) c->words[patch[0]] = patch[1];

    PyObject *adapt = entry->executable->adapt, *adapted = NULL;
    Py_ssize_t size = 8 * (c->word_count + 4);
    if (adapt && !(adapted = PyObject_CallFunction(adapt, "y#", c->words, size))) return false;
    void *words = adapted ? PyBytes_AS_STRING(adapted) : (void *)c->words;

    pj_error error;
    bool launched;
    Py_BEGIN_ALLOW_THREADS /* the driver blocks when its queue is full */
    launched =
        pj_cuda_launch(function, words, shape, stream, c->streams, c->stream_count, NULL, &error);
    Py_END_ALLOW_THREADS
    Py_XDECREF(adapted);
    if (!launched) return pj_raise_for(kernel, "%s", error.text) != NULL;
    count_launch(entry);
    if (!c->borrowed) return true;
    PyObject *done = PyObject_CallFunction(pj_hooks.retain, "OiK", c->borrowed, function->device,
                                           (uintptr_t)stream);
    Py_XDECREF(done);
    return done != NULL;
}

static PyObject *run_on_gpu(Dispatcher *kernel, Entry *entry, call *c, const pj_shape *shape) {
    void *stream = choose_stream(c);
    if (entry->open_log == Py_None)
        return launch_on_gpu(kernel, entry, c, shape, stream) ? Py_NewRef(Py_None) : NULL;

    PyObject *log = PyObject_CallFunction(entry->open_log, "K", (uintptr_t)stream);
    PyObject *address = log ? PyObject_GetAttr(log, pj_names.address) : NULL, *result = NULL;
    if (address) {
        c->words[c->word_count + 3] = PyLong_AsUnsignedLongLongMask(address);
        if (launch_on_gpu(kernel, entry, c, shape, stream))
            result = PyObject_CallMethodNoArgs(log, pj_names.close);
    }
    Py_XDECREF(address);
    Py_XDECREF(log);
    return result;
}

/* Python prints the records, or raises the failure among them. */
static bool report(Entry *entry, pj_log *log) {
    if (!log->words) return true;
    PyObject *done =
        PyObject_CallFunction(entry->report, "y#", log->words, (Py_ssize_t)(8 * log->count));
    free(log->words);
    Py_XDECREF(done);
    return done != NULL;
}

static PyObject *run_on_cpu(Dispatcher *kernel, Entry *entry, call *c, const pj_shape *shape) {
    pj_log log = {0};
    pj_error error;
    bool ran;
    Py_BEGIN_ALLOW_THREADS
    ran = pj_cpu_launch(&entry->executable->cpu, c->words, shape, &log, &error);
    Py_END_ALLOW_THREADS
    count_launch(entry);
    if (!report(entry, &log)) return NULL;
    return ran ? Py_NewRef(Py_None) : pj_raise_for(kernel, "%s", error.text);
}

/* `how` is None, a Python number type, a dtype, or a pair of a size and a function of bytes. */
static PyObject *make_result(PyObject *how, void *bits) {
    if (how == (PyObject *)&PyFloat_Type) return PyFloat_FromDouble(*(double *)bits);
    if (how == (PyObject *)&PyLong_Type) return PyLong_FromLongLong(*(int64_t *)bits);
    if (how == (PyObject *)&PyBool_Type) return PyBool_FromLong(*(char *)bits);
    if (how == Py_None) Py_RETURN_NONE;
    if (!PyTuple_Check(how)) return PyArray_Scalar(bits, (PyArray_Descr *)how, NULL);
    return PyObject_CallFunction(PyTuple_GET_ITEM(how, 1), "y#", bits,
                                 PyLong_AsSsize_t(PyTuple_GET_ITEM(how, 0)));
}

static PyObject *call_function(Entry *entry, call *c) {
    _Alignas(16) char result[8 * MAX_RESULT_WORDS];
    pj_log log = {0};
    c->words[c->word_count + 3] = (uint64_t)result;
    PyThreadState *state = entry->executable->brief ? NULL : PyEval_SaveThread();
    pj_cpu_call(&entry->executable->cpu, c->words, &log);
    if (state) PyEval_RestoreThread(state);
    count_launch(entry);
    return report(entry, &log) ? make_result(entry->result, result) : NULL;
}

PyObject *pj_run(Dispatcher *kernel, Entry *entry, call *c, const launch_request *request) {
    if (!kernel->is_kernel) return call_function(entry, c);
    memcpy(&c->words[c->word_count], request->shape.extent, sizeof request->shape.extent);
    c->words[c->word_count + 3] = 0;
    return entry->executable->on_gpu ? run_on_gpu(kernel, entry, c, &request->shape)
                                     : run_on_cpu(kernel, entry, c, &request->shape);
}
