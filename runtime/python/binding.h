/* The extension module's shared declarations.

   A launch goes launcher.c (the shape) -> arguments.c and arrays.c (signature and parameters)
   -> plan.c (two lookups) -> run.c. Python is called only on a miss. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL pj_numpy_api
#ifndef PJ_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "../devices/cpu.h"
#include "../devices/workspace.h"
#include "../devices/image.h"
#include "../engine/stats/profiles.h"
#include "../engine/settings.h"
#include "../engine/watch.h"
#include "../support/stack.h"
#include "../support/table.h"

/* The signature of a call is a sequence of tokens, which dispatch/signature.py reads. Two calls
   with equal signatures differ only in their parameter words. A token's low byte is its tag; the
   tags marked * are followed by the address of an object. */
enum {
    TAG_BOOL,
    TAG_INT,
    TAG_FLOAT,
    TAG_COMPLEX,
    TAG_SCALAR,  /* of NumPy; * if its element is ELEMENT_OTHER */
    TAG_ARRAY,   /* likewise */
    TAG_TUPLE,   /* * its class or dtype; then its items */
    TAG_ENUM,    /* * its class */
    TAG_CLOSURE, /* * its code; then its defaults, keyword defaults, cells and globals */
    TAG_STATIC,  /* * the value */
    TAG_UNBOUND,
    TAG_MARKED,      /* then a value that is to be folded */
    TAG_PLACEHOLDER, /* * its class; its count is its number among the call's */
    TAG_METHOD,      /* then its function and its receiver */
};
enum { ELEMENT_BFLOAT16 = 254, ELEMENT_OTHER = 255 }; /* the rest are NumPy's type numbers */
enum { AT_ELEMENT = 8, AT_NDIM = 16, AT_DEVICE = 24, AT_ALIGNMENT = 32, AT_COUNT = 40 };
#define IS_ALIGNED (1ull << 36) /* to 16 bytes */
#define IS_UNIT_LAST (1ull << 37)
#define IS_UNIT_FIRST (1ull << 38)
#define IS_READ_ONLY (1ull << 39)
#define IS_NARROW (1ull << 63) /* below NARROW_LIMIT in size, so that 32-bit arithmetic will do */
#define NARROW_LIMIT (1ll << 30)
#define NARROW_NUMBER_LIMIT (1ll << 27) /* for a Python int; core/abi.py has both */

/* CUDA allows 32,764 bytes of parameters. The trailer holds three extents and a pointer. */
enum { TRAILER_WORDS = 4, MAX_WORDS = 4088, MAX_ARRAYS = 512, MAX_OBJECTS = 1024, MAX_DIMS = 64 };
enum { MAX_PLACEHOLDERS = 128 };
enum { HOST = -1 };

typedef struct {
    int at; /* the word of its pointer; its shape and its strides in bytes follow */
    int ndim;
    int64_t itemsize;
    int device;
    bool is_tensor; /* of PyTorch */
} array_place;

/* One call, taken apart. It lives on the stack, and only the counts are initialized. */
typedef struct {
    int token_count, word_count, array_count, object_count, held_count, stream_count;
    int placeholder_count;
    bool skips_arrays;
    bool stops_at_traced;         /* reading fails, with no error, at a tensor that may be traced */
    int device;                   /* of the first device array, or HOST */
    void *stream;                 /* the one the user named, or NULL */
    const void *streams_of[2];    /* the libraries whose current stream is already in `streams` */
    PyObject *borrowed;           /* a list of what must outlive the kernel's run, or NULL */
    PyObject *increment_versions; /* PyTorch's function, if any array is a tensor; else NULL */
    uint64_t tokens[MAX_WORDS];
    uint64_t words[MAX_WORDS + TRAILER_WORDS];
    array_place arrays[MAX_ARRAYS];
    void *streams[MAX_ARRAYS];
    PyObject *objects[MAX_OBJECTS]; /* those that tokens name */
    PyObject *held[MAX_ARRAYS];     /* the arrays, since another thread may drop them */
    PyObject *placeholders[MAX_PLACEHOLDERS];
} call;

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *names;    /* a tuple of the parameters' names */
    PyObject *defaults; /* a dict */
    Py_ssize_t positional_only, positional;
    bool is_kernel, needs_gpu;
    uint64_t epoch;
    pj_table plans; /* signature -> Plan */
} Dispatcher;

typedef struct {
    pj_shape shape;
    bool counted; /* by forall */
    void *stream; /* or NULL */
} launch_request;

/* Compiled code, loaded. */
typedef struct {
    PyObject_HEAD
    bool on_gpu, brief; /* a brief function keeps the GIL */
    bool may_wait;      /* a block may wait for another */
    pj_cuda_kernel cuda;
    pj_workspace *workspace; /* NULL unless it can be run on copies */
    PyObject *adapt; /* NULL, or a function from a call's words to the parameters that it takes */
    pj_cpu_kernel cpu;
    pj_image image;
} Executable;

/* Of all kernels of one name; or with a profile, of one specialization. */
typedef struct {
    PyObject_HEAD
    pj_counters *counters;
    pj_profile *profile;
} Counters;

/* What to run for one signature and one set of folded values: an executable, or whichever entry a
   search picks. */
typedef struct Entry {
    PyObject_HEAD
    Executable *executable;
    struct Autotuner *tuner;
    Counters *counters; /* of the executable's launches */
    pj_reason reason;   /* of its fallbacks, unless an autotuner gives one */
    PyObject *patches;  /* bytes: pairs of a word's position and the value to give it */
    PyObject *keep;     /* what the patches point to */
    PyObject *report;   /* takes the records of a CPU run */
    PyObject *open_log; /* for a GPU kernel that reports; else None */
    PyObject *result;   /* how to make a function's result: see run.c */
    bool fresh;         /* its next launch is the one that missed the memory cache */
    bool fallback;      /* it is generic code, in place of a specialization */
    bool transient;     /* it serves one launch, and is not kept */
    bool captured;
    PyObject *find_stand_in; /* None, or a function that gives an entry for any other launch */
    struct Entry *stand_in;  /* what that gave */
} Entry;

typedef struct {
    enum { GUARD_ITEM, GUARD_ABSENT, GUARD_ATTRIBUTE, GUARD_TEST } kind;
    PyObject *holder, *name, *expected; /* a test's name is None, or a guards.CapturedArray */
} guard;

/* How calls of one signature are keyed. The bytes objects hold arrays of int64. */
typedef struct Plan {
    PyObject_HEAD
    PyObject *recipe; /* what Python needs on a miss; it keeps the signature's objects alive */
    PyObject *guard_source;
    guard *guards;
    Py_ssize_t guard_count;
    PyObject *folded;  /* positions of words */
    PyObject *limits;  /* triples: a word's position, its least and its greatest value */
    PyObject *tables;  /* numbers of the arrays whose contents are in the key */
    PyObject *written; /* numbers of the arrays that the kernel writes */
    unsigned sizes; /* the launch sizes in the key: bit 0 the block, bits 1 to 3 the grid's axes */
    PyObject *bypass; /* None, a callable that runs the call instead, or an Observer */
    pj_table entries;
    struct Plan *successor; /* NULL, or one that folds less */
} Plan;

extern PyTypeObject DispatcherType, LauncherType, PlanType, EntryType, ExecutableType;
extern PyTypeObject AutotunerType, WatchType, CountersType;

/* module.c */
extern struct pj_hooks {
    PyObject *launch_error, *classify, *global_names, *stream_handle, *retain;
} pj_hooks;
extern struct pj_names {
    PyObject *data, *ptr, *device_id, *shape, *strides, *dtype, *value, *address, *close;
    PyObject *ndim, *size, *c_contiguous;
} pj_names;
extern uint64_t pj_epoch;
PyObject *pj_raise(const char *format, ...); /* a LaunchError; returns NULL */
PyObject *pj_raise_for(Dispatcher *kernel, const char *format, ...);

/* arguments.c: the functions that return bool set a Python error with false. */
bool pj_read_arguments(call *c, Dispatcher *kernel, PyObject *const *values, void *stream,
                       bool stops_at_traced);
bool pj_read_tuple(call *c, Dispatcher *kernel, PyObject *values);
PyObject *pj_tuple_of_values(const Dispatcher *kernel, PyObject *const *values);
bool pj_read_alone(call *c, PyObject *value, bool skips_arrays);
void pj_release_call(call *c);
PyObject *pj_describe_call(const call *c, const launch_request *request);
bool pj_make_room(const call *c, int words);
bool pj_put_static(call *c, PyObject *value);
bool pj_put_element_token(call *c, uint64_t token, PyArray_Descr *dtype);

/* arrays.c */
bool pj_read_numpy(call *c, PyArrayObject *array);
bool pj_read_cupy(call *c, PyObject *array, PyObject *current_stream);
bool pj_read_exchanged(call *c, PyObject *array, PyObject *ways, PyObject *tensor_methods);
bool pj_read_exported(call *c, PyObject *array, PyObject *exporter);
PyObject *pj_open_dlpack(PyObject *module, PyObject *capsule);
PyObject *pj_gather(PyObject *module, PyObject *args);
typedef struct {
    uint64_t low, high; /* equal if the array is empty */
} pj_span;
pj_span pj_span_of(const uint64_t *words, int ndim, int64_t itemsize);
int64_t pj_array_bytes(const uint64_t *words, int ndim, int64_t itemsize);
void pj_copy_array(char *to, const uint64_t *words, int ndim, int64_t itemsize);

/* plan.c: both return new references. A `target` asks for a plan that is not kept. The entry
   is None if the plan has got a successor. */
Plan *pj_find_plan(Dispatcher *kernel, call *c, const launch_request *request, PyObject *target);
PyObject *pj_find_entry(Dispatcher *kernel, Plan *plan, const call *c,
                        const launch_request *request, bool compile_only);
PyObject *pj_find_latest_entry(Dispatcher *kernel, Plan *plan, const call *c,
                               const launch_request *request); /* never None */

/* dispatcher.c */
PyObject *pj_dispatch(Dispatcher *kernel, const launch_request *request, PyObject *const *args,
                      Py_ssize_t count, PyObject *keywords, PyObject *target);
extern const launch_request pj_plain_call;

/* launcher.c */
PyObject *pj_subscript(PyObject *kernel, PyObject *configuration);
PyObject *pj_forall(PyObject *kernel, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
const launch_request *pj_request_of(PyObject *launcher);
Dispatcher *pj_kernel_of(PyObject *launcher);
bool pj_is_narrow(const pj_shape *shape);
bool pj_read_stream(PyObject *stream, void **handle);

/* tracing.c. A traced launch gives NotImplemented if it is to run after all. `given` holds a size,
   a block, a stream and shared bytes, or nulls; unless one is symbolic, the pending error stays. */
bool pj_may_be_traced(PyObject *test, bool is_first_tensor);
PyObject *pj_trace_launch(Dispatcher *kernel, const launch_request *request,
                          PyObject *const *values);
bool pj_refuse_if_recorded(void);
bool pj_is_symbolic(PyObject *size);
PyObject *pj_symbolic_launcher(Dispatcher *kernel, bool counted, PyObject *const given[4]);
extern PyMethodDef pj_tracing_functions[];

/* xla.c */
extern PyMethodDef pj_xla_functions[];

/* embedding.c */
PyObject *pj_placeholders(PyObject *module, PyObject *value);
PyObject *pj_device_in(PyObject *module, PyObject *value);
PyObject *pj_is_capturing(PyObject *module, PyObject *args);

/* settings.c and cache.c. The settings are all zeros until Python has first asked for one. */
extern pj_settings pj_python_settings;
extern PyMethodDef pj_settings_functions[], pj_cache_functions[];
PyObject *pj_raise_as(const char *name, const char *text); /* a class of core/errors.py */

/* workers.c */
extern PyMethodDef pj_worker_functions[];
extern PyMethodDef pj_stamp_functions[];

/* executable.c */
extern pj_backoff pj_load_backoff;
PyObject *pj_load_cpu(PyObject *module, PyObject *args);
PyObject *pj_load_cuda(PyObject *module, PyObject *args);

/* autotuner.c */
PyObject *pj_machine_model(PyObject *module, PyObject *args);
PyObject *pj_class_of_size(PyObject *module, PyObject *args);

/* stack.c. A launch needs room for a `call`, for 480 KiB of local arrays, and on a miss for the
   front end's recursion up to Python's limit. WITH_STACK makes a call where there is that much. */
enum { LAUNCH_STACK_BYTES = 3 << 19 };
#define WITH_STACK(function, ...)                                                                  \
    (pj_stack_is_low(LAUNCH_STACK_BYTES)                                                           \
         ? pj_call_python_on_large_stack((void (*)(void))(function),                               \
                                         (const void *[8]){__VA_ARGS__})                           \
         : function(__VA_ARGS__))
PyObject *pj_call_python_on_large_stack(void (*function)(void), const void *const arguments[8]);
PyObject *pj_with_stack(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* stats.c */
bool pj_add_stats(PyObject *module);

/* run.c */
void *pj_choose_stream(const call *c);
PyObject *pj_run(Dispatcher *kernel, const Plan *plan, Entry *entry, call *c,
                 const launch_request *request);
void pj_apply_patches(const Entry *entry, uint64_t *words);
bool pj_entry_serves(const Entry *code, const pj_shape *shape);
bool pj_report(Entry *entry, pj_log *log);

/* These need no GIL, for an entry that is kept for good. The code is null if this launch needs
   pj_run. The caller reports the log. */
Entry *pj_settled_code(Entry *entry, const pj_shape *shape);
bool pj_run_settled(Entry *entry, Entry *code, uint64_t *words, int word_count,
                    const pj_shape *shape, void *stream, pj_log *log, pj_error *error);

static inline const int64_t *int64s(PyObject *bytes) {
    return (const int64_t *)PyBytes_AS_STRING(bytes);
}

static inline Py_ssize_t int64_count(PyObject *bytes) { return PyBytes_GET_SIZE(bytes) / 8; }

static inline void release_object(void *object) { Py_DECREF((PyObject *)object); }

static inline PyObject *triple(const int64_t *values) {
    return Py_BuildValue("LLL", values[0], values[1], values[2]);
}
