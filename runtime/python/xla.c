/* The handlers that XLA calls for pj.jax.call. They run on XLA's threads, and take the GIL only
   while a launch misses or is being tuned, or to report what a kernel printed. */
#include "binding.h"
#include "xla_ffi.h"

/* How one of XLA's buffers reaches the kernel. jax/sites.py writes these. */
typedef struct {
    int64_t word;  /* of its pointer; or -1 for an operand that the kernel gets as a result */
    int64_t ndim;  /* without the axes that vmap puts in front */
    int64_t bytes; /* of one item of a batch */
    int64_t alignment;
} slot;

/* One traced launch on one device. It is kept for good, since any executable may name it. */
typedef struct {
    Dispatcher *kernel;
    launch_request request;
    Plan *plan;
    PyObject *slots;      /* bytes: the operands' and then the results' */
    Entry *_Atomic entry; /* null until the first launch */
    call call;            /* as it was read at the trace, with false addresses */
} site;

typedef struct {
    int64_t id, device;
} site_key;

static pj_table sites;
static PyObject *prepare_site; /* given a key, it calls `add_xla_site` or raises */

static xla_error *fail(const xla_frame *frame, const char *message) {
    xla_error_request request = {{sizeof request, NULL}, message, XLA_UNKNOWN};
    return frame->api->create_error(&request);
}

static xla_error *fail_with_exception(const xla_frame *frame) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *text = PyUnicode_FromFormat("%s: %S", ((PyTypeObject *)type)->tp_name, value);
    const char *message = text ? PyUnicode_AsUTF8(text) : NULL;
    xla_error *error = fail(frame, message ? message : "a kernel's launch failed");
    PyObject *owned[] = {type, value, traceback, text};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) Py_XDECREF(owned[i]);
    PyErr_Clear();
    return error;
}

/* One launch. */
typedef struct {
    site_key key;
    site *site;
    void *stream;
    uint64_t *words;
    pj_log log;
} launch;

/* `step` returns false with an exception. */
static xla_error *with_gil(const xla_frame *frame, bool (*step)(launch *), launch *l) {
    if (!Py_IsInitialized()) return fail(frame, "Python has ended");
    PyGILState_STATE state = PyGILState_Ensure();
    xla_error *error = step(l) ? NULL : fail_with_exception(frame);
    PyGILState_Release(state);
    return error;
}

static bool find_site(launch *l) {
    PyObject *done = PyObject_CallFunction(prepare_site, "LL", l->key.id, l->key.device);
    Py_XDECREF(done);
    if (done && !(l->site = pj_table_peek(&sites, &l->key, sizeof l->key)))
        pj_raise("the launch was not prepared for this device");
    return done && l->site;
}

static __attribute__((noinline)) PyObject *run_in_python(launch *l) {
    site *s = l->site;
    call c = s->call;
    memcpy(c.words, l->words, 8 * c.word_count);
    c.stream = l->stream;
    c.stream_count = 0;
    c.borrowed = NULL;
    PyObject *entry = Py_XNewRef((PyObject *)s->entry);
    if (!entry) entry = pj_find_latest_entry(s->kernel, s->plan, &c, &s->request);
    if (!entry) return NULL;
    if (!s->entry && !((Entry *)entry)->transient) s->entry = (Entry *)Py_NewRef(entry);
    Py_SETREF(entry, pj_run(s->kernel, s->plan, (Entry *)entry, &c, &s->request));
    return entry;
}

static bool run_slowly(launch *l) {
    PyObject *done = WITH_STACK(run_in_python, l);
    Py_XDECREF(done);
    return done != NULL;
}

static bool report(launch *l) { return pj_report(l->site->entry, &l->log); }

static xla_error *run(const xla_frame *frame, launch *l) {
    site *s = l->site;
    Entry *entry = s->entry, *code = entry ? pj_settled_code(entry, &s->request.shape) : NULL;
    if (!code) return with_gil(frame, run_slowly, l);
    pj_error error;
    l->log = (pj_log){0};
    bool ran = pj_run_settled(entry, code, l->words, s->call.word_count, &s->request.shape,
                              l->stream, &l->log, &error);
    xla_error *reported = l->log.words ? with_gil(frame, report, l) : NULL;
    return reported || ran ? reported : fail(frame, error.text);
}

static const xla_buffer *buffer_at(const xla_frame *frame, int64_t i) {
    int64_t operands = frame->operands.count;
    return i < operands ? frame->operands.items[i] : frame->results.items[i - operands];
}

/* Under vmap each buffer has more axes in front, of length 1 where it is the same for all. */
static char *item_of(const xla_buffer *buffer, const slot *s, const int64_t *batch, int64_t item) {
    int64_t offset = 0, stride = s->bytes;
    for (int64_t axis = buffer->rank - s->ndim - 1; axis >= 0; item /= batch[axis--]) {
        if (buffer->shape[axis] > 1) offset += item % batch[axis] * stride;
        stride *= buffer->shape[axis];
    }
    return buffer->data + offset;
}

static xla_error *run_batch(const xla_frame *frame, launch *l) {
    const call *c = &l->site->call;
    const slot *slots = (const slot *)int64s(l->site->slots);
    int64_t count = frame->operands.count + frame->results.count, items = 1;
    if (count * (int64_t)sizeof *slots != PyBytes_GET_SIZE(l->site->slots))
        return fail(frame, "the call has other buffers than the launch that was traced");
    const xla_buffer *last = buffer_at(frame, count - 1);
    for (int64_t axis = 0; axis < last->rank - slots[count - 1].ndim; axis++)
        items *= last->shape[axis];

    uint64_t words[c->word_count + TRAILER_WORDS];
    l->words = words;
    xla_error *error = NULL;
    for (int64_t item = 0; item < items && !error; item++) {
        memcpy(words, c->words, 8 * c->word_count);
        for (int64_t i = 0; i < count; i++) {
            if (slots[i].word < 0 || !slots[i].bytes) continue;
            uintptr_t data = (uintptr_t)item_of(buffer_at(frame, i), &slots[i], last->shape, item);
            if (data & (slots[i].alignment - 1)) return fail(frame, "a buffer is misaligned");
            words[slots[i].word] = data;
        }
        error = run(frame, l);
    }
    return error;
}

static xla_error *handle(xla_frame *frame, bool on_gpu) {
    const xla_extension *extension = frame->header.extensions;
    if (extension && extension->type == XLA_METADATA) {
        extension->metadata->version =
            (xla_version){{sizeof(xla_version), NULL}, XLA_MAJOR, XLA_MINOR};
        extension->metadata->traits = 0;
        return NULL;
    }
    const xla_attributes *attributes = &frame->attributes;
    const xla_scalar *id =
        attributes->count == 1 && attributes->types[0] == XLA_SCALAR ? attributes->values[0] : NULL;
    if (!id || id->element != XLA_INT64) return fail(frame, "the call names no launch");

    xla_stream_request stream = {{sizeof stream, NULL}, frame->context, NULL};
    xla_device_request device = {{sizeof device, NULL}, frame->context, HOST};
    xla_error *error = on_gpu ? frame->api->get_stream(&stream) : NULL;
    if (error || (on_gpu && (error = frame->api->get_device(&device)))) return error;
    launch l = {.key = {*(int64_t *)id->value, device.device}, .stream = stream.stream};
    if (on_gpu && !l.stream) l.stream = PJ_LEGACY_STREAM;
    if (!(l.site = pj_table_peek(&sites, &l.key, sizeof l.key)) &&
        (error = with_gil(frame, find_site, &l)))
        return error;
    const int64_t *extent = l.site->request.shape.extent;
    if (!(extent[0] && extent[1] && extent[2])) return NULL;
    return !on_gpu && pj_stack_is_low(LAUNCH_STACK_BYTES) ? PJ_ON_LARGE_STACK(run_batch, frame, &l)
                                                          : run_batch(frame, &l);
}

static xla_error *handle_on_cpu(xla_frame *frame) { return handle(frame, false); }

static xla_error *handle_on_gpu(xla_frame *frame) { return handle(frame, true); }

static PyObject *xla_handlers(PyObject *Py_UNUSED(module), PyObject *prepare) {
    Py_XSETREF(prepare_site, Py_NewRef(prepare));
    return Py_BuildValue("NN", PyCapsule_New(handle_on_cpu, NULL, NULL),
                         PyCapsule_New(handle_on_gpu, NULL, NULL));
}

static PyObject *add_xla_site(PyObject *Py_UNUSED(module), PyObject *args) {
    site_key key;
    PyObject *launcher, *values, *plan, *slots;
    if (!PyArg_ParseTuple(args, "LLO!O!O!S", &key.id, &key.device, &LauncherType, &launcher,
                          &PyTuple_Type, &values, &PlanType, &plan, &slots))
        return NULL;
    site *s = malloc(sizeof *s);
    if (!s) return PyErr_NoMemory();
    s->kernel = pj_kernel_of(launcher);
    s->request = *pj_request_of(launcher);
    s->plan = (Plan *)plan;
    s->slots = slots;
    s->entry = NULL;
    bool is_read = pj_read_tuple(&s->call, s->kernel, values);
    bool is_new = is_read && !pj_table_peek(&sites, &key, sizeof key);
    if (is_new && pj_table_add(&sites, &key, sizeof key, s)) {
        Py_INCREF(args);
        Py_RETURN_NONE;
    }
    pj_release_call(&s->call);
    free(s);
    return is_new ? PyErr_NoMemory() : is_read ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef pj_xla_functions[] = {
    {"xla_handlers", xla_handlers, METH_O, NULL},
    {"add_xla_site", add_xla_site, METH_VARARGS, NULL},
    {0},
};
