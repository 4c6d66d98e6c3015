/* Runs an entry: on the GPU, on the CPU's threads, or as a plain call. */
#include "binding.h"

#include <fenv.h>

#include "../support/lap.h"
#include "autotuner.h"
#include "snapshot.h"

enum { MAX_RESULT_WORDS = 512 }; /* frontend/source/program.py refuses a larger result */

/* One launch. `code` is the entry itself, or the candidate whose turn it is. */
typedef struct {
    Entry *entry, *code;
    pj_pick pick; /* only its timing is read */
} run;

static pj_event fallback_of(const Entry *entry, const Entry *code) {
    return pj_fallback_for(entry->tuner ? entry->tuner->engine.why_generic : code->reason);
}

/* The GIL keeps other threads from the shard. */
static void count_launch(const run *r) {
    Entry *code = r->code;
    pj_shard *shard = &code->counters->counters->shared;
    if (code->fallback) {
        pj_count_at(shard, fallback_of(r->entry, code), 1);
        pj_count_at(shard, PJ_CACHED_FALLBACK, !code->fresh);
    } else {
        pj_count_at(shard, code->fresh ? PJ_OTHER_LAUNCH : PJ_MEMORY_HIT, 1);
    }
    code->fresh = false;
}

static void report_turn(run *r, double seconds) {
    if (r->pick.timer) pj_pick_report(&r->pick, seconds);
}

/* The stream that the user named; else the first among the arrays' that is not the default. */
void *pj_choose_stream(const call *c) {
    if (c->stream) return c->stream;
    for (int i = 0; i < c->stream_count; i++)
        if (c->streams[i] != PJ_LEGACY_STREAM) return c->streams[i];
    return PJ_LEGACY_STREAM;
}

void pj_apply_patches(const Entry *entry, uint64_t *words) {
    const int64_t *patch = int64s(entry->patches), *end = patch + int64_count(entry->patches);
    for (; patch < end; patch += 2) words[patch[0]] = patch[1];
}

static void point_to_copies(Entry *entry, call *c, const pj_cuda_kernel *function, void *stream) {
    if (int64_count(entry->patches) && !entry->captured && pj_cuda_is_capturing(function, stream)) {
        entry->captured = true;
        Py_INCREF(entry->keep); /* the graph may read these tables at any later time */
    }
    pj_apply_patches(entry, c->words);
}

static bool launch_on_gpu(Dispatcher *kernel, run *r, call *c, const pj_shape *shape,
                          void *stream) {
    pj_cuda_kernel *function = &r->code->executable->cuda;
    point_to_copies(r->entry, c, function, stream);
    if (r->code != r->entry) point_to_copies(r->code, c, function, stream);

    PyObject *adapt = r->code->executable->adapt, *adapted = NULL;
    Py_ssize_t size = 8 * (c->word_count + TRAILER_WORDS);
    if (adapt && !(adapted = PyObject_CallFunction(adapt, "y#", c->words, size))) return false;
    void *words = adapted ? PyBytes_AS_STRING(adapted) : (void *)c->words;

    pj_error error;
    bool launched;
    pj_cuda_sample *sample = r->pick.timer ? pj_pick_sample(&r->pick) : NULL;
    Py_BEGIN_ALLOW_THREADS /* the driver blocks when its queue is full */
    launched =
        pj_cuda_launch(function, words, shape, stream, c->streams, c->stream_count, sample, &error);
    Py_END_ALLOW_THREADS
    Py_XDECREF(adapted);
    if (!launched) return pj_raise_for(kernel, "%s", error.text) != NULL;
    count_launch(r);
    if (!c->borrowed) return true;
    PyObject *done = PyObject_CallFunction(pj_hooks.retain, "OiK", c->borrowed, function->device,
                                           (uintptr_t)stream);
    pj_raised_after_launch = !done;
    Py_XDECREF(done);
    return done != NULL;
}

static PyObject *run_on_gpu(Dispatcher *kernel, run *r, call *c, const pj_shape *shape) {
    const Entry *entry = r->entry;
    void *stream = pj_choose_stream(c);
    if (entry->open_log == Py_None)
        return launch_on_gpu(kernel, r, c, shape, stream) ? Py_NewRef(Py_None) : NULL;

    PyObject *log = PyObject_CallFunction(entry->open_log, "K", (uintptr_t)stream);
    PyObject *address = log ? PyObject_GetAttr(log, pj_names.address) : NULL, *result = NULL;
    if (address) {
        c->words[c->word_count + 3] = PyLong_AsUnsignedLongLongMask(address);
        if (launch_on_gpu(kernel, r, c, shape, stream))
            result = PyObject_CallMethodNoArgs(log, pj_names.close);
    }
    Py_XDECREF(address);
    Py_XDECREF(log);
    return result;
}

/* Python prints the records, or raises the failure among them. */
bool pj_report(Entry *entry, pj_log *log) {
    if (!log->words) return true;
    PyObject *done =
        PyObject_CallFunction(entry->report, "y#", log->words, (Py_ssize_t)(8 * log->count));
    free(log->words);
    Py_XDECREF(done);
    return done != NULL;
}

static PyObject *run_on_cpu(Dispatcher *kernel, run *r, call *c, const pj_shape *shape) {
    pj_log log = {0};
    pj_error error;
    bool ran;
    double seconds = -1;
    Py_BEGIN_ALLOW_THREADS
    ran = pj_cpu_launch(&r->code->executable->cpu, c->words, shape, &log,
                        r->pick.timer ? &seconds : NULL, &error);
    Py_END_ALLOW_THREADS
    report_turn(r, log.stopped ? -1 : seconds);
    count_launch(r);
    if (!pj_report(r->entry, &log)) return NULL;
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

/* Null with an exception if it cannot be built. */
static Entry *stand_in_of(Entry *code) {
    if (!code->stand_in) {
        PyObject *found = PyObject_CallNoArgs(code->find_stand_in);
        if (!found) return NULL;
        if (code->stand_in) Py_DECREF(found); /* another thread was faster */
        else code->stand_in = (Entry *)found;
    }
    return code->stand_in;
}

static PyObject *call_function(run *r, call *c) {
    if (r->code->find_stand_in != Py_None && fegetround() != FE_TONEAREST) {
        report_turn(r, -1); /* the constants were rounded to nearest */
        if (!(r->code = stand_in_of(r->code))) return NULL;
    }
    Executable *executable = r->code->executable;
    _Alignas(16) char result[8 * MAX_RESULT_WORDS];
    pj_log log = {0};
    c->words[c->word_count + 3] = (uint64_t)result;
    PyThreadState *state = executable->brief ? NULL : PyEval_SaveThread();
    pj_lap lap = r->pick.timer ? pj_lap_start() : (pj_lap){0};
    pj_cpu_call(&executable->cpu, c->words, &log);
    double seconds = r->pick.timer ? pj_lap_seconds(lap) : 0;
    if (state) PyEval_RestoreThread(state);
    report_turn(r, log.stopped ? -1 : seconds);
    count_launch(r);
    return pj_report(r->entry, &log) ? make_result(r->entry->result, result) : NULL;
}

typedef struct {
    Entry *code;
    const pj_shape *shape;
} occupancy_question;

/* 0 with an exception if the generic kernel cannot be built. */
static int blocks_that_fit(void *data, bool of_generic) {
    const occupancy_question *q = data;
    Entry *code = q->code;
    if (!of_generic) return pj_cuda_blocks_that_fit(&code->executable->cuda, q->shape, 1);
    if (!stand_in_of(code)) return 0;
    return pj_cuda_blocks_that_fit(&code->stand_in->executable->cuda, q->shape, PJ_MOST_RESIDENT);
}

static bool keep_resident(run *r, const pj_shape *shape) {
    const pj_cuda_kernel *function = &r->code->executable->cuda;
    const int64_t *size = shape->grid, *block = shape->block;
    pj_grid grid = {size[0] * size[1] * size[2], block[0] * block[1] * block[2],
                    function->multiprocessors, .leaves_room_unused = function->has_clusters};
    if (!pj_stays_resident(grid, blocks_that_fit, &(occupancy_question){r->code, shape})) {
        report_turn(r, INFINITY);
        r->code = r->code->stand_in;
    }
    return !PyErr_Occurred();
}

static void write_trailer(uint64_t *trailer, const pj_shape *shape) {
    memcpy(trailer, shape->extent, sizeof shape->extent);
    trailer[3] = 0;
}

bool pj_entry_serves(const Entry *code, const pj_shape *shape) {
    const int64_t *grid = shape->grid;
    return pj_geometry_serves(&code->executable->cuda.geometry, grid[0], grid[1], grid[2]);
}

PyObject *pj_run(Dispatcher *kernel, const Plan *plan, Entry *entry, call *c,
                 const launch_request *request) {
    run r;
    r.entry = r.code = entry;
    r.pick.timer = NULL;
    if (kernel->is_kernel) write_trailer(&c->words[c->word_count], &request->shape);
    Autotuner *tuner = entry->tuner;
    if (tuner) {
        void *code;
        if (!pj_autotuner_at_rest(&tuner->engine, &code) || !code) {
            if (!pj_pick_entry(entry, plan, c, &request->shape, &r.pick)) return NULL;
            code = r.pick.code;
        }
        r.code = code;
    }
    if (!kernel->is_kernel) return call_function(&r, c);
    if (!r.code->executable->on_gpu) return run_on_cpu(kernel, &r, c, &request->shape);
    if (!pj_entry_serves(r.code, &request->shape)) {
        report_turn(&r, INFINITY);
        if (!(r.code = stand_in_of(r.code))) return NULL;
    }
    bool is_free = !r.code->executable->may_wait || r.code->find_stand_in == Py_None;
    PyObject *result = is_free || keep_resident(&r, &request->shape)
                           ? run_on_gpu(kernel, &r, c, &request->shape)
                           : NULL;
    report_turn(&r, -1); /* if it never came to the launch */
    return result;
}

Entry *pj_settled_code(Entry *entry, const pj_shape *shape) {
    void *chosen = entry;
    if (entry->tuner && (!pj_autotuner_at_rest(&entry->tuner->engine, &chosen) || !chosen))
        return NULL;
    Entry *code = chosen;
    const Executable *executable = code->executable;
    bool needs_python = code->fresh || entry->open_log != Py_None || executable->adapt ||
                        (executable->may_wait && code->find_stand_in != Py_None);
    return needs_python || !pj_entry_serves(code, shape) ? NULL : code;
}

bool pj_run_settled(Entry *entry, Entry *code, uint64_t *words, int word_count,
                    const pj_shape *shape, void *stream, pj_log *log, pj_error *error) {
    Executable *executable = code->executable;
    pj_shard *shard = &code->counters->counters->shared;
    atomic_fetch_add(&shard->counts[code->fallback ? fallback_of(entry, code) : PJ_MEMORY_HIT], 1);
    if (code->fallback) atomic_fetch_add(&shard->counts[PJ_CACHED_FALLBACK], 1);
    write_trailer(&words[word_count], shape);
    if (!executable->on_gpu) return pj_cpu_launch(&executable->cpu, words, shape, log, NULL, error);
    pj_apply_patches(entry, words);
    pj_apply_patches(code, words);
    return pj_cuda_launch(&executable->cuda, words, shape, stream, NULL, 0, NULL, error);
}
