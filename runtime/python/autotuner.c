#include "autotuner.h"

#include <structmember.h>

#include "stage.h"

/* The host of one call. Each of its functions calls the method of the same name. */
typedef struct {
    pj_host host;
    Autotuner *self;
    launch_in_hand *in_hand; /* or NULL */
} launch;

#define CALL(host, method, ...)                                                                    \
    PyObject_CallMethod((PyObject *)((launch *)(host))->self, method, __VA_ARGS__)

/* A method answers None for "later", False for a failure, and otherwise with what it has made. */
static pj_step step_for(PyObject *answer) {
    if (!answer) return PJ_STEP_RAISED;
    return answer == Py_None ? PJ_STEP_LATER : answer == Py_False ? PJ_STEP_FAILED : PJ_STEP_DONE;
}

static pj_step called(PyObject *answer) {
    Py_XDECREF(answer);
    return answer ? PJ_STEP_DONE : PJ_STEP_RAISED;
}

static bool read_build(PyObject *summary, pj_build *build) {
    pj_bytes binary;
    int has_loops, has_spills, needs_check, can_be_checked;
    if (!PyArg_Parse(summary, "(diipy#piipp)", &build->seconds, &build->registers,
                     &build->max_threads, &has_loops, &binary.data, &binary.size, &has_spills,
                     &build->instructions, &build->hints, &needs_check, &can_be_checked))
        return false;
    build->has_spills = has_spills;
    build->safety = pj_safety_of(needs_check, can_be_checked);
    build->has_no_loop = !has_loops;
    build->fingerprint = pj_fingerprint(binary.data, binary.size);
    return true;
}

static pj_step build(pj_host *host, int index, pj_need need, pj_build *made) {
    Autotuner *self = ((launch *)host)->self;
    char name[PJ_CANDIDATE_NAME_BYTES];
    pj_candidate_name(self->engine.search.result.entries[index].candidate, name);
    PyObject *answer = CALL(host, "_build", "isi", index, name, need);
    pj_step step = step_for(answer);
    if (step == PJ_STEP_DONE && !read_build(answer, made)) step = PJ_STEP_RAISED;
    Py_XDECREF(answer);
    self->has_news = true;
    return step;
}

static pj_step wait_for_builds(pj_host *host) { return called(CALL(host, "_wait_for_builds", "")); }

static pj_step load(pj_host *host, int index, pj_need need, void **code) {
    PyObject *answer = CALL(host, "_load", "iiK", index, need, (uintptr_t)host->stream);
    pj_step step = step_for(answer);
    if (step == PJ_STEP_DONE) *code = answer;
    else Py_XDECREF(answer);
    ((launch *)host)->self->has_news |= step == PJ_STEP_FAILED;
    return step;
}

static void discard(pj_host *Py_UNUSED(host), void *entry) { release_object(entry); }

static pj_step read_result(pj_host *host, pj_tuning_result *result) {
    PyObject *answer = CALL(host, "_read_result", "");
    if (!answer) return PJ_STEP_RAISED;
    bool is_found = PyBytes_Check(answer) &&
                    pj_result_read(result, PyBytes_AS_STRING(answer), PyBytes_GET_SIZE(answer));
    Py_DECREF(answer);
    return is_found ? PJ_STEP_DONE : PJ_STEP_FAILED;
}

static pj_step write_result(pj_host *host, const pj_tuning_result *result) {
    return called(CALL(host, "_write_result", "y#", result, (Py_ssize_t)sizeof *result));
}

static pj_step note_settled(pj_host *host, const char *winner, const char *reason) {
    return called(CALL(host, "_note_settled", "ss", winner, reason));
}

static void pause_briefly(pj_host *Py_UNUSED(host)) {
    Py_BEGIN_ALLOW_THREADS
    nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
    Py_END_ALLOW_THREADS
}

static bool serves(pj_host *host, void *code) {
    return pj_entry_serves(code, ((launch *)host)->in_hand->shape);
}

static pj_stage *stage(pj_host *host, void *code) {
    return pj_set_stage(((launch *)host)->in_hand, code);
}

static pj_host host_on(void *stream) {
    return (pj_host){build,       wait_for_builds, load,         discard,
                     read_result, write_result,    note_settled, &pj_load_backoff,
                     stream,      pause_briefly,   serves,       stage,
                     NULL};
}

static bool show_news(launch *l) {
    if (!l->self->has_news) return true;
    l->self->has_news = false;
    return called(CALL(l, "_show_failures", "")) == PJ_STEP_DONE;
}

bool pj_pick_entry(Entry *entry, const Plan *plan, const call *c, const pj_shape *shape,
                   pj_pick *pick) {
    Autotuner *self = entry->tuner;
    launch_in_hand in_hand;
    in_hand.entry = entry, in_hand.plan = plan, in_hand.call = c, in_hand.shape = shape;
    launch l = {host_on(pj_choose_stream(c)), self, &in_hand};
    const Entry *any = pj_autotuner_loaded_code(&self->engine);
    const pj_cuda_kernel *kernel = any && any->executable->on_gpu ? &any->executable->cuda : NULL;
    pj_error ignored;
    bool pushed = false, can_time = any;
    if (kernel)
        can_time = pj_cuda_enter(kernel, &pushed, &ignored) &&
                   !pj_cuda_is_capturing(kernel, l.host.stream);
    bool is_picked = pj_autotuner_pick(&self->engine, &l.host, can_time, pick);
    pj_cuda_leave(pushed);
    if (is_picked && show_news(&l)) return true;
    pj_pick_report(pick, -1);
    return false;
}

static int autotuner_init(Autotuner *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {
        "admission",         "device",     "block",      "blocks",      "has_constants",
        "has_integers",      "has_floats", "has_tables", "is_thorough", "quick_effort",
        "has_spare_workers", NULL};
    int admission, device, block[3], constants, integers, floats, tables, thorough, spare;
    float blocks;
    const char *quick;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "ii(iii)fpppppsp", names, &admission, &device,
                                     block, block + 1, block + 2, &blocks, &constants, &integers,
                                     &floats, &tables, &thorough, &quick, &spare))
        return -1;
    pj_effort effort = PJ_LOW;
    while (effort && strcmp(quick, pj_effort_name(effort))) effort--;
    pj_traits traits = {integers, floats, tables, .thorough = thorough};
    pj_error error;
    if (device != HOST) {
        traits.block_threads = block[0] * block[1] * block[2];
        traits.block_width = block[0];
        traits.blocks = blocks;
        pj_load_backoff.is_patient = thorough;
        if (!pj_cuda_multiprocessors(device, &traits.multiprocessors, &error))
            return pj_raise("%s", error.text), -1;
    }
    pj_autotuner_init(&self->engine,
                      &(pj_autotuner_options){traits, admission, constants, device != HOST,
                                              .quick_effort = effort, .has_spare_workers = spare});
    return 0;
}

static PyObject *prepare(Autotuner *self, PyObject *stream) {
    launch l = {host_on(PyLong_AsVoidPtr(stream)), self, NULL};
    bool is_fine = !PyErr_Occurred() && (pj_autotuner_loaded_code(&self->engine) ||
                                         pj_autotuner_prepare(&self->engine, &l.host));
    return is_fine && show_news(&l) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *deliver(Autotuner *self, PyObject *args) {
    unsigned char index;
    PyObject *summary;
    pj_build made = {0};
    if (!PyArg_ParseTuple(args, "bO", &index, &summary) ||
        (summary != Py_False && !read_build(summary, &made)))
        return NULL;
    if (index >= self->engine.search.result.count)
        return PyErr_Format(PyExc_IndexError, "there is no candidate %d", index);
    pj_autotuner_deliver(&self->engine, index, summary == Py_False ? NULL : &made);
    pj_search_wake(&self->engine.search);
    self->has_news = true;
    Py_RETURN_NONE;
}

static PyObject *abandon(Autotuner *self, PyObject *Py_UNUSED(none)) {
    pj_autotuner_abandon(&self->engine);
    Py_RETURN_NONE;
}

static PyObject *grace(Autotuner *self, PyObject *args) {
    double lifetime;
    if (!PyArg_ParseTuple(args, "d", &lifetime)) return NULL;
    return PyFloat_FromDouble(pj_autotuner_grace(&self->engine, lifetime));
}

static PyObject *conclude(Autotuner *self, PyObject *Py_UNUSED(none)) {
    launch l = {host_on(NULL), self, NULL};
    pj_autotuner_collect(&self->engine);
    return pj_autotuner_conclude(&self->engine, &l.host) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *ranking(Autotuner *self, PyObject *Py_UNUSED(none)) {
    pj_autotuner_collect(&self->engine);
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    if (file) pj_ranking_print(file, &self->engine.search);
    PyObject *result =
        file && fclose(file) == 0 ? PyUnicode_FromFormat("{%s}", text) : PyErr_NoMemory();
    free(text);
    return result;
}

static int autotuner_traverse(Autotuner *self, visitproc visit, void *arg) {
    for (int i = 0; i < PJ_CODE_SLOTS; i++) Py_VISIT((PyObject *)self->engine.code[i]);
    return 0;
}

static void autotuner_dealloc(Autotuner *self) {
    PyObject_GC_UnTrack(self);
    pj_autotuner_abandon(&self->engine);
    for (int i = 0; i < PJ_CODE_SLOTS; i++) Py_XDECREF((PyObject *)self->engine.code[i]);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
    {"_prepare", (PyCFunction)prepare, METH_O, NULL},
    {"_deliver", (PyCFunction)deliver, METH_VARARGS, NULL},
    {"_abandon", (PyCFunction)abandon, METH_NOARGS, NULL},
    {"_grace", (PyCFunction)grace, METH_VARARGS, NULL},
    {"_conclude", (PyCFunction)conclude, METH_NOARGS, NULL},
    {"_ranking", (PyCFunction)ranking, METH_NOARGS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"_is_eager", T_BOOL, offsetof(Autotuner, engine.search.traits.eager), READONLY, NULL},
    {"_reopenings", T_UINT, offsetof(Autotuner, engine.search.result.reopenings), READONLY, NULL},
    {0},
};

PyTypeObject AutotunerType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "proteus_py._runtime.Autotuner",
    .tp_basicsize = sizeof(Autotuner),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)autotuner_init,
    .tp_methods = methods,
    .tp_members = members,
    .tp_traverse = (traverseproc)autotuner_traverse,
    .tp_dealloc = (destructor)autotuner_dealloc,
};

PyObject *pj_machine_model(PyObject *Py_UNUSED(module), PyObject *args) {
    int device;
    char model[PJ_MODEL_BYTES];
    pj_error error;
    if (!PyArg_ParseTuple(args, "i", &device)) return NULL;
    if (device != HOST && !pj_cuda_model(device, model, &error)) return pj_raise("%s", error.text);
    return PyBytes_FromString(device == HOST ? pj_cpu_model() : model);
}

PyObject *pj_class_of_size(PyObject *Py_UNUSED(module), PyObject *args) {
    float blocks;
    return PyArg_ParseTuple(args, "f", &blocks) ? PyLong_FromLong(pj_size_class(blocks)) : NULL;
}
