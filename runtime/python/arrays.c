/* Reads the arrays of each library by the quickest way that it offers. */
#include "binding.h"
#include "dlpack.h"

typedef struct {
    void *data;
    int ndim, device;
    bool read_only;
    PyArray_Descr *dtype; /* borrowed; or NULL, and `element` says it */
    int element;
    int64_t itemsize, shape[MAX_DIMS], strides[MAX_DIMS];
} view;

static const char NO_MEMORY[] = "the array has no memory of its own";

static bool refuse(const char *why) {
    pj_raise("%s", why);
    return false;
}

/* The array interface tells the GPU only by the address, and an empty array has none. So an array
   with no address is wherever the others are. */
__attribute__((cold)) static void move_empty_arrays(call *c) {
    for (int i = c->array_count - 1; i >= 0; i--)
        if (c->arrays[i].device != HOST && c->words[c->arrays[i].at])
            c->device = c->arrays[i].device;
    _Static_assert(TAG_ARRAY % 8, "a token that is an object's address is no array's");
    array_place *next = c->arrays;
    for (int i = 1; i < c->token_count; i++) {
        if ((uint8_t)c->tokens[i] != TAG_ARRAY) continue;
        array_place *place = next++;
        if (place->device == HOST || c->words[place->at]) continue;
        c->tokens[i] += (uint64_t)(c->device - place->device) << AT_DEVICE;
        place->device = c->device;
    }
}

static bool put_array(call *c, PyObject *array, view *v) {
    int ndim = v->ndim;
    if (!pj_make_room(c, 1 + 2 * ndim)) return false;
    bool empty = false, narrow = true;
    uint64_t address_bits = (uint64_t)v->data | v->itemsize | 8;
    for (int i = 0; i < ndim; i++) {
        if (v->shape[i] < 0) return refuse("the array's shape is negative");
        empty |= v->shape[i] == 0;
    }
    if (!v->data && !empty) return refuse(NO_MEMORY);

    c->arrays[c->array_count++] = (array_place){c->word_count, ndim, v->itemsize, v->device, false};
    uint64_t *words = &c->words[c->word_count];
    c->word_count += 1 + 2 * ndim;
    words[0] = (uint64_t)v->data;
    for (int i = 0; i < ndim; i++) {
        /* A stride that is never used may be anything, and must not split the signature. */
        if (empty || v->shape[i] == 1) v->strides[i] = v->itemsize;
        address_bits |= v->strides[i];
        narrow &= v->shape[i] < NARROW_LIMIT && llabs(v->strides[i]) < NARROW_LIMIT;
        words[1 + i] = v->shape[i];
        words[1 + ndim + i] = v->strides[i];
    }

    uint64_t token = TAG_ARRAY | (uint64_t)ndim << AT_NDIM |
                     (uint64_t)(v->device + 1) << AT_DEVICE |
                     (uint64_t)__builtin_ctzll(address_bits) << AT_ALIGNMENT;
    if (!v->dtype) token |= (uint64_t)v->element << AT_ELEMENT;
    if (words[0] % 16 == 0) token |= IS_ALIGNED;
    if (ndim && v->strides[ndim - 1] == v->itemsize) token |= IS_UNIT_LAST;
    else if (ndim && v->strides[0] == v->itemsize) token |= IS_UNIT_FIRST;
    if (v->read_only) token |= IS_READ_ONLY;
    if (narrow && !empty) token |= IS_NARROW;
    if (c->device == HOST) c->device = v->device;
    c->held[c->held_count++] = Py_NewRef(array);
    if (!pj_put_element_token(c, token, v->dtype)) return false;
    if (v->device != c->device && v->device != HOST) move_empty_arrays(c);
    return true;
}

static void note_stream(call *c, void *stream) {
    if (!stream) stream = PJ_LEGACY_STREAM;
    for (int i = 0; i < c->stream_count; i++)
        if (c->streams[i] == stream) return;
    if (c->stream_count < MAX_ARRAYS) c->streams[c->stream_count++] = stream;
}

/* True the first time a call meets `library`, whose current stream then has to be asked for. */
static bool first_of(call *c, const void *library) {
    if (c->streams_of[0] == library || c->streams_of[1] == library) return false;
    c->streams_of[c->streams_of[0] != NULL] = library;
    return true;
}

static bool set_dtype(view *v, PyObject *dtype) {
    if (!PyArray_DescrCheck(dtype)) return refuse("the array's dtype is not NumPy's");
    v->dtype = (PyArray_Descr *)dtype;
    v->itemsize = PyDataType_ELSIZE(v->dtype);
    return true;
}

static bool set_dimensions(view *v, PyObject *shape, PyObject *strides) {
    if (!PyTuple_Check(shape) || !PyTuple_Check(strides) || PyTuple_GET_SIZE(shape) > MAX_DIMS ||
        PyTuple_GET_SIZE(shape) != PyTuple_GET_SIZE(strides))
        return refuse("the array's shape and strides do not match");
    v->ndim = PyTuple_GET_SIZE(shape);
    for (int i = 0; i < v->ndim; i++) {
        v->shape[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(shape, i));
        v->strides[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(strides, i));
    }
    return !PyErr_Occurred();
}

bool pj_read_numpy(call *c, PyArrayObject *array) {
    view v;
    v.data = PyArray_DATA(array);
    v.ndim = PyArray_NDIM(array);
    v.device = HOST;
    v.read_only = !PyArray_ISWRITEABLE(array);
    v.dtype = PyArray_DESCR(array);
    v.itemsize = PyArray_ITEMSIZE(array);
    for (int i = 0; i < v.ndim; i++) {
        v.shape[i] = PyArray_DIM(array, i);
        v.strides[i] = PyArray_STRIDE(array, i);
    }
    return put_array(c, (PyObject *)array, &v);
}

/* An attribute whose native getter is looked up once, for the first class that is met. */
typedef struct {
    PyTypeObject *type;
    PyGetSetDef *definition; /* NULL if the attribute is of another kind */
} getter_cache;

static PyObject *get(PyObject *owner, PyObject *name, getter_cache *cache) {
    if (!cache->type) {
        cache->type = (PyTypeObject *)Py_NewRef(Py_TYPE(owner));
        PyObject *found = PyObject_GetAttr((PyObject *)cache->type, name); /* kept for good */
        if (!found) PyErr_Clear();
        else if (Py_IS_TYPE(found, &PyGetSetDescr_Type))
            cache->definition = ((PyGetSetDescrObject *)found)->d_getset;
    }
    if (Py_TYPE(owner) != cache->type || !cache->definition) return PyObject_GetAttr(owner, name);
    return cache->definition->get(owner, cache->definition->closure);
}

#define GET(owner, name)                                                                           \
    ({                                                                                             \
        static getter_cache cache;                                                                 \
        get(owner, pj_names.name, &cache);                                                         \
    })

static bool note_cupy_stream(call *c, PyObject *current_stream, PyObject *device) {
    PyObject *stream = PyObject_CallOneArg(current_stream, device);
    PyObject *handle = stream ? GET(stream, ptr) : NULL;
    if (handle) note_stream(c, PyLong_AsVoidPtr(handle));
    Py_XDECREF(stream);
    Py_XDECREF(handle);
    return !PyErr_Occurred();
}

/* CuPy makes a list and then a tuple for the shape, and again for the strides. A contiguous
   vector needs neither. */
static bool read_cupy_dimensions(view *v, PyObject *array) {
    PyObject *ndim = GET(array, ndim), *is_dense = NULL, *shape = NULL, *strides = NULL;
    bool is_vector =
        ndim && PyLong_AsLong(ndim) == 1 && (is_dense = GET(array, c_contiguous)) == Py_True;
    bool read;
    if (is_vector) {
        v->ndim = 1;
        v->strides[0] = v->itemsize;
        read = (shape = GET(array, size)) && (v->shape[0] = PyLong_AsLongLong(shape)) >= 0;
    } else {
        if (!ndim || !is_dense) PyErr_Clear(); /* the public attributes will do */
        read = (shape = GET(array, shape)) && (strides = GET(array, strides)) &&
               set_dimensions(v, shape, strides);
    }
    PyObject *fetched[] = {ndim, is_dense, shape, strides};
    for (size_t i = 0; i < sizeof fetched / sizeof *fetched; i++) Py_XDECREF(fetched[i]);
    return read;
}

/* These attributes together cost a fifth of what __cuda_array_interface__ does. */
bool pj_read_cupy(call *c, PyObject *array, PyObject *current_stream) {
    PyObject *memory, *pointer = NULL, *device = NULL, *dtype = NULL;
    bool read = (memory = GET(array, data)) && (pointer = GET(memory, ptr)) &&
                (device = GET(memory, device_id)) && (dtype = GET(array, dtype));
    if (read) {
        view v;
        v.data = PyLong_AsVoidPtr(pointer);
        v.device = PyLong_AsLong(device);
        v.read_only = false;
        read = set_dtype(&v, dtype) && read_cupy_dimensions(&v, array) &&
               (!first_of(c, current_stream) || note_cupy_stream(c, current_stream, device)) &&
               put_array(c, array, &v);
    }
    PyObject *fetched[] = {memory, pointer, device, dtype};
    for (size_t i = 0; i < sizeof fetched / sizeof *fetched; i++) Py_XDECREF(fetched[i]);
    return read;
}

static int element_of(const dl_tensor *tensor) {
    static const struct {
        uint8_t code, bits, element;
    } known[] = {
        {DL_FLOAT, 32, NPY_FLOAT32},     {DL_FLOAT, 64, NPY_FLOAT64},
        {DL_INT, 32, NPY_INT32},         {DL_INT, 64, NPY_INT64},
        {DL_FLOAT, 16, NPY_FLOAT16},     {DL_BFLOAT, 16, ELEMENT_BFLOAT16},
        {DL_INT, 8, NPY_INT8},           {DL_INT, 16, NPY_INT16},
        {DL_UINT, 8, NPY_UINT8},         {DL_UINT, 16, NPY_UINT16},
        {DL_UINT, 32, NPY_UINT32},       {DL_UINT, 64, NPY_UINT64},
        {DL_COMPLEX, 64, NPY_COMPLEX64}, {DL_COMPLEX, 128, NPY_COMPLEX128},
        {DL_BOOL, 8, NPY_BOOL},
    };
    for (size_t i = 0; i < sizeof known / sizeof *known && tensor->lanes == 1; i++)
        if (known[i].code == tensor->code && known[i].bits == tensor->bits) return known[i].element;
    pj_raise("kernels have no type for its elements (DLPack type code %d, %d bits)", tensor->code,
             tensor->bits);
    return -1;
}

/* With no driver any GPU's array is, since the kernel may be compiled and not launched. */
static bool is_within_reach(int device_type) {
    pj_error ignored;
    if (device_type == DL_ROCM) return !pj_cuda_open(&ignored) || pj_cuda_is_hip();
    return !pj_cuda_is_hip();
}

static bool view_tensor(view *v, const dl_tensor *tensor) {
    switch (tensor->device_type) {
    case DL_CPU:
    case DL_CUDA_HOST:
    case DL_ROCM_HOST: v->device = HOST; break;
    case DL_CUDA:
    case DL_CUDA_MANAGED:
    case DL_ROCM:
        v->device = tensor->device_id;
        if ((uint32_t)v->device >= UINT8_MAX)
            return refuse("the array's device is no GPU's number");
        if (is_within_reach(tensor->device_type)) break;
        return refuse("the array is on another maker's GPU than this process uses; a process "
                      "uses AMD's if it has loaded HIP before its first launch, else NVIDIA's");
    default: return refuse("the array is neither in host memory nor on a CUDA or ROCm device");
    }
    if ((uint32_t)tensor->ndim > MAX_DIMS) return refuse("the array has too many dimensions");
    v->data = tensor->data + tensor->byte_offset;
    v->ndim = tensor->ndim;
    v->read_only = false;
    v->dtype = NULL;
    v->itemsize = tensor->bits / 8;
    int64_t dense = 1;
    for (int i = v->ndim - 1; i >= 0; dense *= tensor->shape[i--]) {
        v->shape[i] = tensor->shape[i];
        v->strides[i] = (tensor->strides ? tensor->strides[i] : dense) * v->itemsize;
    }
    return (v->element = element_of(tensor)) >= 0;
}

/* `ways` holds the capsule of DLPack's C interface or None, and an exporter to use without it. */
static bool read_exchanged(call *c, PyObject *array, PyObject *ways) {
    PyObject *capsule = PyTuple_GET_ITEM(ways, 0);
    const dl_exchange *exchange =
        capsule == Py_None ? NULL : PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    dl_tensor tensor;
    view v;
    if (!exchange && capsule != Py_None) return false;
    if (!exchange || exchange->major != 1 || !exchange->view)
        return pj_read_exported(c, array, PyTuple_GET_ITEM(ways, 1));
    if (exchange->view(array, &tensor) != 0 || !view_tensor(&v, &tensor)) return false;
    if (v.device != HOST && first_of(c, exchange)) {
        void *stream;
        int type = tensor.device_type == DL_ROCM ? DL_ROCM : DL_CUDA;
        if (exchange->current_stream(type, v.device, &stream) != 0) return false;
        note_stream(c, stream);
    }
    return put_array(c, array, &v);
}

/* The items of a devices.tensors.TensorMethods. */
enum { IS_NEG, IS_CONJ, STORAGE_OFFSET, INCREMENT_VERSIONS, TRACING_TEST };

/* PyTorch negates and conjugates some views lazily: their memory does not hold their values. */
static bool is_plain(PyObject *tensor, PyObject *methods, bool is_complex) {
    for (int i = IS_NEG; i <= (is_complex ? IS_CONJ : IS_NEG); i++) {
        PyObject *lazy = PyObject_CallOneArg(PyTuple_GET_ITEM(methods, i), tensor);
        if (!lazy) return false;
        bool plain = lazy == Py_False;
        Py_DECREF(lazy);
        if (!plain)
            return refuse("the tensor is a lazy view; call resolve_conj() and resolve_neg() on it");
    }
    return true;
}

/* PyTorch adds a slice's offset to the address of its storage, even where that is null: in a
   wrapper subclass, under a transform, or after the storage was freed. No offset reaches 16 TiB. */
static bool has_memory(PyObject *tensor, PyObject *methods, uint64_t address, int64_t itemsize) {
    if (!address || address >> 44) return true;
    PyObject *offset = PyObject_CallOneArg(PyTuple_GET_ITEM(methods, STORAGE_OFFSET), tensor);
    if (!offset) return false;
    uint64_t bytes = PyLong_AsUnsignedLongLongMask(offset) * itemsize;
    Py_DECREF(offset);
    return !PyErr_Occurred() && (bytes != address || refuse(NO_MEMORY));
}

/* `tensor_methods` is None for an array that is not PyTorch's. */
bool pj_read_exchanged(call *c, PyObject *array, PyObject *ways, PyObject *tensor_methods) {
    int at_token = c->token_count;
    if (tensor_methods != Py_None && c->stops_at_traced &&
        pj_may_be_traced(PyTuple_GET_ITEM(tensor_methods, TRACING_TEST), !c->increment_versions))
        return false;
    if (!read_exchanged(c, array, ways)) return false;
    if (tensor_methods == Py_None) return true;
    array_place *place = &c->arrays[c->array_count - 1];
    place->is_tensor = true;
    c->increment_versions = PyTuple_GET_ITEM(tensor_methods, INCREMENT_VERSIONS);
    uint8_t element = c->tokens[at_token] >> AT_ELEMENT;
    return is_plain(array, tensor_methods, PyTypeNum_ISCOMPLEX(element)) &&
           has_memory(array, tensor_methods, c->words[place->at], place->itemsize);
}

/* `exporter` returns a devices.arrays.Export, or None for an object that is no array. */
bool pj_read_exported(call *c, PyObject *array, PyObject *exporter) {
    PyObject *export = PyObject_CallFunction(exporter, "OK", array, (uintptr_t)c->stream);
    if (export == Py_None) {
        Py_DECREF(export);
        return pj_put_static(c, array);
    }
    PyObject *pointer, *element, *itemsize, *shape, *strides, *device, *read_only, *stream, *owner;
    view v = {0};
    /* Parsing a format would take a fifth of the launch. */
    bool read = export && PyArg_UnpackTuple(export, "export", 9, 9, &pointer, &element, &itemsize,
                                            &shape, &strides, &device, &read_only, &stream, &owner);
    if (read) {
        v.data = (void *)PyLong_AsUnsignedLongLongMask(pointer);
        v.itemsize = PyLong_AsLongLong(itemsize);
        v.device = PyLong_AsLong(device);
        v.read_only = PyObject_IsTrue(read_only);
        if (PyLong_Check(element)) v.element = PyLong_AsLong(element);
        if (stream != Py_None) note_stream(c, PyLong_AsVoidPtr(stream));
        if (owner != Py_None && !c->borrowed) c->borrowed = PyList_New(0);
        read = !PyErr_Occurred() && (owner == Py_None || PyList_Append(c->borrowed, owner) == 0) &&
               (PyLong_Check(element) || set_dtype(&v, element)) &&
               set_dimensions(&v, shape, strides) && put_array(c, array, &v);
    }
    Py_XDECREF(export);
    return read;
}

static PyObject *tuple_of(const int64_t *values, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(values[i]);
        if (item) PyTuple_SET_ITEM(tuple, i, item);
        else Py_CLEAR(tuple);
    }
    return tuple;
}

/* The capsule is not consumed, so it goes on owning the tensor. */
PyObject *pj_open_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const dl_versioned_tensor *versioned = NULL;
    if (PyCapsule_IsValid(capsule, "dltensor_versioned"))
        versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (versioned && versioned->major != 1) return pj_raise("its DLPack version is not known");
    const dl_tensor *tensor =
        versioned ? &versioned->tensor : PyCapsule_GetPointer(capsule, "dltensor");
    view v;
    if (!tensor || !view_tensor(&v, tensor)) return NULL;
    /* What is written to a copy would be lost. */
    bool read_only = versioned && (versioned->flags & (DL_READ_ONLY | DL_COPIED));
    return Py_BuildValue("KiLNNiN", (uintptr_t)v.data, v.element, v.itemsize,
                         tuple_of(v.shape, v.ndim), tuple_of(v.strides, v.ndim), v.device,
                         PyBool_FromLong(read_only));
}

int64_t pj_array_bytes(const uint64_t *words, int ndim, int64_t itemsize) {
    for (int i = 0; i < ndim; i++)
        if (__builtin_mul_overflow(itemsize, (int64_t)words[1 + i], &itemsize)) return INT64_MAX;
    return itemsize;
}

pj_span pj_span_of(const uint64_t *words, int ndim, int64_t itemsize) {
    pj_span bytes = {words[0], words[0] + itemsize};
    for (int i = 1; i <= ndim; i++) {
        if (!words[i]) return (pj_span){0, 0};
        int64_t reach = (words[i] - 1) * words[ndim + i];
        *(reach < 0 ? &bytes.low : &bytes.high) += reach;
    }
    return bytes;
}

static char *copy_axes(char *to, const char *from, const int64_t *shape, const int64_t *strides,
                       int ndim, int64_t run) {
    if (!ndim) return (char *)memcpy(to, from, run) + run;
    for (int64_t i = 0; i < shape[0]; i++)
        to = copy_axes(to, from + i * strides[0], shape + 1, strides + 1, ndim - 1, run);
    return to;
}

/* Copies a host array in C order. */
void pj_copy_array(char *to, const uint64_t *words, int ndim, int64_t itemsize) {
    const int64_t *shape = (const int64_t *)words + 1, *strides = shape + ndim;
    if (!pj_array_bytes(words, ndim, itemsize)) return;
    int64_t run = itemsize;
    while (ndim && strides[ndim - 1] == run) run *= shape[--ndim];
    copy_axes(to, (const char *)words[0], shape, strides, ndim, run);
}

PyObject *pj_gather(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *words;
    long long itemsize;
    if (!PyArg_ParseTuple(args, "SL", &words, &itemsize)) return NULL;
    const uint64_t *array = (const uint64_t *)int64s(words);
    int ndim = int64_count(words) / 2;
    PyObject *contents = PyBytes_FromStringAndSize(NULL, pj_array_bytes(array, ndim, itemsize));
    if (contents) pj_copy_array(PyBytes_AS_STRING(contents), array, ndim, itemsize);
    return contents;
}
