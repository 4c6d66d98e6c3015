/* Loaded code, and the entries of the memory cache that point to it. */
#include "binding.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>

static void *in_library(const char *library, const char *name) {
    void *handle = dlopen(library, RTLD_LAZY); /* never closed, since the code goes on using it */
    return handle ? dlsym(handle, name) : NULL;
}

/* Loaded C and C++ code may also call the process's global symbols, and the C++ library. */
static void *resolve(const char *name, void *unused) {
    return pj_cpu_symbol(name, unused) ?: dlsym(RTLD_DEFAULT, name) ?: in_library("libstdc++.so.6", name);
}

/* `action` registers or removes the tables that an exception needs to pass through the code. */
static void tell_unwinder(const pj_image *image, const char *action) {
    void (*tell)(void *) = image->frames ? in_library(LIBGCC_S_SO, action) : NULL;
    if (tell) tell(image->frames);
}

static Executable *new_executable(void) {
    return (Executable *)ExecutableType.tp_alloc(&ExecutableType, 0);
}

static PyObject *finish_loading(Executable *executable, bool loaded, const char *name,
                                const pj_error *error) {
    if (loaded) return (PyObject *)executable;
    Py_DECREF(executable);
    return pj_raise("cannot load %s: %s", name, error->text);
}

PyObject *pj_load_cpu(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *object, *name;
    Py_ssize_t size;
    int blockwise, brief;
    long long shared_bytes, stack_bytes;
    if (!PyArg_ParseTuple(args, "y#sppLL", &object, &size, &name, &blockwise, &brief, &shared_bytes,
                          &stack_bytes))
        return NULL;
    Executable *self = new_executable();
    if (!self) return NULL;
    pj_error error;
    bool loaded = pj_image_load(&self->image, object, size, name, resolve, NULL, &error);
    if (loaded) tell_unwinder(&self->image, "__register_frame");
    self->brief = brief;
    self->cpu.entry = self->image.entry;
    self->cpu.blockwise = blockwise;
    self->cpu.shared_bytes = shared_bytes;
    self->cpu.stack_bytes = stack_bytes;
    return finish_loading(self, loaded, name, &error);
}

pj_backoff pj_load_backoff;

/* Other threads run during the wait and may launch, so the last look, like the load after it, is
   made with the GIL held. */
static pj_progress await_idle(int device, void *stream) {
    if (!pj_backoff_is_due(&pj_load_backoff)) return PJ_BUSY;
    pj_progress progress;
    Py_BEGIN_ALLOW_THREADS
    progress = pj_cuda_await_idle(&pj_load_backoff, device, stream);
    Py_END_ALLOW_THREADS
    return progress == PJ_DONE ? pj_cuda_await_idle(&pj_load_backoff, device, stream) : progress;
}

static pj_workspace *workspace_for(const pj_cuda_kernel *kernel, const void *comparer) {
    static pj_workspace workspaces[PJ_MOST_DEVICES];
    pj_error ignored;
    bool pushed;
    if (!pj_cuda_enter(kernel, &pushed, &ignored)) return NULL;
    int mode = pj_cuda_relax_capture();
    bool is_open = pj_workspace_open(&workspaces[kernel->device], comparer);
    pj_cuda_restore_capture(mode);
    pj_cuda_leave(pushed);
    return is_open ? &workspaces[kernel->device] : NULL;
}

/* Given the `stream` of a launch that can do without this code, it returns None if the GPU is busy.
   Given a `comparer`, even an empty one, the code can be run on copies. */
PyObject *pj_load_cuda(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *cubin, *name;
    Py_ssize_t size, parameter_bytes;
    int device, may_wait = false;
    unsigned long long stream = 0;
    pj_geometry geometry;
    uint32_t *grid = geometry.grid, *block = geometry.block;
    PyObject *adapt = Py_None;
    const char *comparer = NULL;
    Py_ssize_t comparer_size;
    uint32_t *only_for = geometry.only_for;
    if (!PyArg_ParseTuple(args, "y#sin((III)(III)Ip(III)p)|OpKz#", &cubin, &size, &name, &device,
                          &parameter_bytes, grid, grid + 1, grid + 2, block, block + 1, block + 2,
                          &geometry.extra_shared_bytes, &geometry.is_cooperative, only_for,
                          only_for + 1, only_for + 2, &geometry.overlaps, &adapt, &may_wait,
                          &stream, &comparer, &comparer_size))
        return NULL;
    pj_progress progress = stream ? await_idle(device, (void *)stream) : PJ_UNKNOWN;
    if (progress == PJ_BUSY) Py_RETURN_NONE;
    Executable *self = new_executable();
    if (!self) return NULL;
    self->on_gpu = true;
    self->may_wait = may_wait;
    self->adapt = adapt == Py_None ? NULL : Py_NewRef(adapt);
    self->cuda = (pj_cuda_kernel){
        .device = device, .parameter_bytes = parameter_bytes, .geometry = geometry};
    pj_error error;
    PyThreadState *state = progress == PJ_DONE ? NULL : PyEval_SaveThread();
    bool loaded = pj_cuda_load(&self->cuda, cubin, name, progress == PJ_DONE, &error);
    if (state) PyEval_RestoreThread(state);
    if (loaded && comparer)
        self->workspace = workspace_for(&self->cuda, comparer_size ? comparer : NULL);
    return finish_loading(self, loaded, name, &error);
}

static void executable_dealloc(Executable *self) {
    tell_unwinder(&self->image, "__deregister_frame");
    pj_image_unload(&self->image);
    Py_XDECREF(self->adapt);
    PyObject_Free(self);
}

static PyObject *executable_module(Executable *self, void *Py_UNUSED(closure)) {
    return PyLong_FromVoidPtr(self->on_gpu ? self->cuda.module : NULL);
}

static PyGetSetDef executable_attributes[] = {{.name = "module", .get = (getter)executable_module},
                                              {0}};

PyTypeObject ExecutableType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "proteus_py._runtime.Executable",
    .tp_basicsize = sizeof(Executable),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)executable_dealloc,
    .tp_getset = executable_attributes,
};

static PyObject *entry_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    static char *names[] = {"patches",       "keep",      "executable", "tuner",  "fresh",
                            "fallback",      "report",    "open_log",   "result", "counters",
                            "find_stand_in", "transient", "reason",     NULL};
    PyObject *patches, *keep, *executable = NULL, *tuner = NULL, *counters = NULL;
    PyObject *report = Py_None, *open_log = Py_None, *result = Py_None;
    PyObject *find_stand_in = Py_None;
    const char *reason = pj_reason_names[PJ_WHY_UNSUITABLE];
    int transient = false, fresh = false, fallback = false;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "SO|O!O!ppOOOO!Ops", names, &patches, &keep,
                                     &ExecutableType, &executable, &AutotunerType, &tuner, &fresh,
                                     &fallback, &report, &open_log, &result, &CountersType,
                                     &counters, &find_stand_in, &transient, &reason))
        return NULL;
    if (!executable == !tuner || !executable != !counters)
        return PyErr_Format(PyExc_TypeError, "expected an executable with counters, or a tuner");
    Entry *entry = (Entry *)type->tp_alloc(type, 0);
    if (!entry) return NULL;
    entry->executable = (Executable *)Py_XNewRef(executable);
    entry->tuner = (struct Autotuner *)Py_XNewRef(tuner);
    entry->counters = (Counters *)Py_XNewRef(counters);
    while (entry->reason < PJ_REASONS - 1 && strcmp(reason, pj_reason_names[entry->reason]) != 0)
        entry->reason++;
    entry->fallback = fallback;
    entry->patches = Py_NewRef(patches);
    entry->keep = Py_NewRef(keep);
    entry->report = Py_NewRef(report);
    entry->open_log = Py_NewRef(open_log);
    entry->result = Py_NewRef(result);
    entry->find_stand_in = Py_NewRef(find_stand_in);
    entry->transient = transient;
    entry->fresh = fresh;
    return (PyObject *)entry;
}

static int entry_traverse(Entry *entry, visitproc visit, void *arg) {
    Py_VISIT(entry->tuner);
    Py_VISIT(entry->find_stand_in);
    Py_VISIT(entry->stand_in);
    Py_VISIT(entry->keep);
    Py_VISIT(entry->report);
    Py_VISIT(entry->open_log);
    Py_VISIT(entry->result);
    return 0;
}

static void entry_dealloc(Entry *entry) {
    PyObject_GC_UnTrack(entry);
    PyObject *members[] = {(PyObject *)entry->executable,
                           (PyObject *)entry->tuner,
                           (PyObject *)entry->stand_in,
                           entry->find_stand_in,
                           (PyObject *)entry->counters,
                           entry->patches,
                           entry->keep,
                           entry->report,
                           entry->open_log,
                           entry->result};
    for (size_t i = 0; i < sizeof members / sizeof *members; i++) Py_XDECREF(members[i]);
    PyObject_GC_Del(entry);
}

PyTypeObject EntryType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "proteus_py._runtime.Entry",
    .tp_basicsize = sizeof(Entry),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = entry_new,
    .tp_traverse = (traverseproc)entry_traverse,
    .tp_dealloc = (destructor)entry_dealloc,
};
