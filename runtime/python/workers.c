/* Binds the client of the compile workers, for proteus_py/worker/client.py. */
#include "binding.h"

#include "../engine/stats/identity.h"
#include "../engine/workers.h"
#include "../support/clock.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed;
static pj_workers workers = {&mutex, &changed, .are_hidden = false};
static _Atomic bool is_ending;

/* A signal handler may ask during its thread's request, whose worker it cannot wait for. */
static _Thread_local int unfinished_requests;

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

static void start_afresh(void) {
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pj_init_condition(&changed);
    pj_workers_leave_to_parent(&workers);
}

__attribute__((constructor)) static void initialize(void) {
    start_afresh();
    pthread_atfork(lock, unlock, start_afresh);
}

typedef struct {
    PyThreadState *thread;
    PyObject *meanwhile; /* None once it has been called */
} waiter;

static bool goes_on(void *context, bool is_sent) {
    waiter *self = context;
    PyEval_RestoreThread(self->thread);
    if (PyErr_CheckSignals() == 0 && is_sent && self->meanwhile != Py_None) {
        Py_XDECREF(PyObject_CallNoArgs(self->meanwhile));
        self->meanwhile = Py_None;
    }
    bool has_raised = PyErr_Occurred();
    self->thread = PyEval_SaveThread();
    return !has_raised;
}

/* `words` is a tuple of bytes, which has to outlive the result. */
static char **command_of(PyObject *words) {
    char **command = calloc(PyTuple_GET_SIZE(words) + 1, sizeof *command);
    if (!command) return PyErr_NoMemory(), NULL;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(words); i++)
        if (!(command[i] = PyBytes_AsString(PyTuple_GET_ITEM(words, i))))
            return free(command), NULL;
    return command;
}

static PyObject *start_worker(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *words;
    char **command = PyArg_ParseTuple(args, "O!", &PyTuple_Type, &words) ? command_of(words) : NULL;
    if (!command) return NULL;
    pj_workers_prepare(&workers, command);
    free(command);
    Py_RETURN_NONE;
}

static PyObject *ask_worker(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *words;
    waiter self;
    int in_background;
    pj_request request = {.advice = "",
                          .most_workers = pj_python_settings.compile_threads,
                          .timeout_milliseconds = pj_python_settings.compile_milliseconds,
                          .goes_on = goes_on,
                          .context = &self};
    if (!PyArg_ParseTuple(args, "O!y#ypO", &PyTuple_Type, &words, &request.message.data,
                          &request.message.size, &request.subject, &in_background,
                          &self.meanwhile) ||
        !(request.command = command_of(words)))
        return NULL;
    request.is_cancelled = in_background ? &is_ending : NULL;
    pj_bytes reply;
    pj_error error;
    request.most_workers += unfinished_requests++;
    self.thread = PyEval_SaveThread();
    bool answered = pj_workers_ask(&workers, &request, &reply, &error);
    unfinished_requests--;
    PyEval_RestoreThread(self.thread);
    free((void *)request.command);
    if (!answered) return PyErr_Occurred() ? NULL : pj_raise_as("CompileError", error.text);
    PyObject *result = PyBytes_FromStringAndSize((const char *)reply.data, reply.size);
    free((void *)reply.data);
    return result;
}

static PyObject *busy_workers(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    lock();
    int count = pj_workers_busy(&workers);
    unlock();
    return PyLong_FromLong(count);
}

static PyObject *stop_workers(PyObject *Py_UNUSED(module), PyObject *is_for_good) {
    lock();
    if (is_for_good == Py_True) {
        is_ending = true;
        pj_workers_interrupt(&workers, &is_ending);
    }
    pj_workers_dismiss_idle(&workers);
    unlock();
    Py_RETURN_NONE;
}

static PyObject *rank(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return PyLong_FromLong(pj_identify().rank);
}

PyMethodDef pj_worker_functions[] = {
    {"rank", rank, METH_NOARGS, NULL},
    {"start_worker", start_worker, METH_VARARGS, NULL},
    {"ask_worker", ask_worker, METH_VARARGS, NULL},
    {"busy_workers", busy_workers, METH_NOARGS, NULL},
    {"stop_workers", stop_workers, METH_O, NULL},
    {0},
};
