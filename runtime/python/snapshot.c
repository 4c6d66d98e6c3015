/* A snapshot is a `call` that was read from one value, cut to size and kept on the heap. */
#include "snapshot.h"

#include <structmember.h>

/* The role of each word, as deferred/effects.py gives it. */
enum { IS_DATA, DECIDES_ADDRESSES, IS_TABLE };
enum { MAX_SIGNATURES = 4096, FEW_SLOTS = 64, POOL_SLOTS = 2 * MAX_ARRAYS };
_Static_assert((POOL_SLOTS & (POOL_SLOTS - 1)) == 0, "a mask picks the slot");

static void *append(char **end, const void *items, size_t size) {
    *end += size;
    return memcpy(*end - size, items, size);
}

/* It takes over the call's references. */
static PyObject *keep(call *c) {
    int tokens = c->token_count - 1; /* the first is the launch's device */
    size_t size = 8 * (tokens + c->word_count + c->stream_count + c->held_count + c->object_count) +
                  sizeof(array_place) * c->array_count;
    PyObject *placeholders = PyTuple_New(c->placeholder_count);
    Snapshot *s = placeholders ? PyObject_GC_NewVar(Snapshot, &SnapshotType, size) : NULL;
    if (!s) {
        Py_XDECREF(placeholders);
        pj_release_call(c);
        return NULL;
    }
    for (int i = 0; i < c->placeholder_count; i++)
        PyTuple_SET_ITEM(placeholders, i, c->placeholders[i]);
    s->token_count = tokens, s->word_count = c->word_count, s->array_count = c->array_count;
    s->object_count = c->object_count, s->stream_count = c->stream_count, s->device = c->device;
    s->placeholders = placeholders, s->borrowed = c->borrowed, s->signature = NULL;
    s->increment_versions = c->increment_versions, s->has_run = false;
    char *end = (char *)s->tokens;
    append(&end, c->tokens + 1, 8 * tokens);
    s->words = append(&end, c->words, 8 * c->word_count);
    s->arrays = append(&end, c->arrays, sizeof(array_place) * c->array_count);
    s->streams = append(&end, c->streams, 8 * c->stream_count);
    s->held = append(&end, c->held, 8 * c->held_count);
    append(&end, c->objects, 8 * c->object_count);
    PyObject_GC_Track(s);
    return (PyObject *)s;
}

static __attribute__((noinline)) PyObject *take(PyObject *value) {
    call c;
    if (pj_read_alone(&c, value, false)) return keep(&c);
    pj_release_call(&c);
    return NULL;
}

PyObject *pj_take_snapshot(PyObject *value) { return WITH_STACK(take, value); }

static bool names_object(uint64_t token) {
    switch ((uint8_t)token) {
    case TAG_SCALAR:
    case TAG_ARRAY: return (uint8_t)(token >> AT_ELEMENT) == ELEMENT_OTHER;
    case TAG_TUPLE:
    case TAG_ENUM:
    case TAG_CLOSURE:
    case TAG_STATIC:
    case TAG_PLACEHOLDER: return true;
    }
    return false;
}

static void put_token(call *c, uint64_t token, uint64_t object) {
    c->tokens[c->token_count++] = token;
    if (!names_object(token)) return;
    c->tokens[c->token_count++] = object;
    c->objects[c->object_count++] = Py_NewRef((PyObject *)object);
}

static void put_words(call *c, const uint64_t *words, int count) {
    for (int i = 0; i < count; i++) c->words[c->word_count + i] = words[i];
    c->word_count += count;
}

/* An array or a placeholder of a snapshot. */
typedef struct {
    const Snapshot *owner;
    int array; /* or -1 */
    uint64_t token, object;
} item;

static int words_of(const array_place *place) { return 1 + 2 * place->ndim; }

static void put_item(call *c, const item *it) {
    put_token(c, it->token, it->object);
    if (it->array < 0) return;
    array_place place = it->owner->arrays[it->array];
    const uint64_t *words = &it->owner->words[place.at];
    place.at = c->word_count;
    put_words(c, words, words_of(&place));
    c->arrays[c->array_count++] = place;
    c->held[c->held_count++] = Py_NewRef(it->owner->held[it->array]);
}

/* The distinct arrays and placeholders of several snapshots, in the order of their first use. */
typedef struct {
    int count;
    size_t mask;                /* of the slots in use */
    uint16_t slots[POOL_SLOTS]; /* a hash table of the arrays' numbers, plus one */
    item items[MAX_ARRAYS + MAX_PLACEHOLDERS];
} pool;

static bool is_same_array(const item *a, const item *b) {
    const array_place *x = &a->owner->arrays[a->array], *y = &b->owner->arrays[b->array];
    /* PyTorch has to be told of a write to each of its tensors. */
    if ((x->is_tensor || y->is_tensor) && a->owner->held[a->array] != b->owner->held[b->array])
        return false;
    return a->token == b->token && a->object == b->object &&
           !memcmp(&a->owner->words[x->at], &b->owner->words[y->at], 8 * words_of(x));
}

static uint64_t number_in_pool(pool *p, const item *array) {
    uint64_t address = array->owner->words[array->owner->arrays[array->array].at];
    size_t slot = (address * 0x9E3779B97F4A7C15ull >> 40) & p->mask;
    while (p->slots[slot] && !is_same_array(&p->items[p->slots[slot] - 1], array))
        slot = (slot + 1) & p->mask;
    if (!p->slots[slot]) {
        p->items[p->count++] = *array;
        p->slots[slot] = p->count;
    }
    return p->slots[slot] - 1;
}

static bool copy_surroundings(call *c, const Snapshot *s) {
    if (c->device == HOST) c->device = s->device;
    if (s->increment_versions) c->increment_versions = s->increment_versions;
    for (int i = 0; i < s->stream_count && c->stream_count < MAX_ARRAYS; i++) {
        int at = 0;
        while (at < c->stream_count && c->streams[at] != s->streams[i]) at++;
        if (at == c->stream_count) c->streams[c->stream_count++] = s->streams[i];
    }
    if (!s->borrowed) return true;
    return (c->borrowed || (c->borrowed = PyList_New(0))) &&
           PyList_Append(c->borrowed, s->borrowed) == 0;
}

/* The caller has made room. With a pool, an array goes there and leaves a placeholder, whose number
   is above those of the user's. */
static bool copy(call *c, const Snapshot *s, pool *p, const char *roles) {
    int word = 0, array = 0;
    for (int i = 0; i < s->token_count; i++) {
        item it = {s, -1, s->tokens[i], 0};
        if (names_object(it.token)) it.object = s->tokens[++i];
        uint64_t number = it.token >> AT_COUNT;
        if ((uint8_t)it.token == TAG_ARRAY) {
            const array_place *place = &s->arrays[it.array = array++];
            put_words(c, &s->words[word], place->at - word);
            word = place->at + words_of(place);
            if (p && roles[place->at] != IS_TABLE) {
                number = MAX_PLACEHOLDERS + number_in_pool(p, &it);
                it = (item){s, -1, TAG_PLACEHOLDER | number << AT_COUNT, (uint64_t)&SnapshotType};
            }
        } else if ((uint8_t)it.token == TAG_PLACEHOLDER && number < MAX_PLACEHOLDERS) {
            PyObject *placeholder = PyTuple_GET_ITEM(s->placeholders, number);
            int own = 0;
            while (own < c->placeholder_count && c->placeholders[own] != placeholder) own++;
            it.token = TAG_PLACEHOLDER | (uint64_t)own << AT_COUNT;
            if (own == c->placeholder_count) {
                c->placeholders[c->placeholder_count++] = Py_NewRef(placeholder);
                if (p) p->items[p->count++] = it;
            }
        } else if ((uint8_t)it.token == TAG_PLACEHOLDER && p) {
            return pj_raise("a snapshot cannot be pooled twice") != NULL;
        }
        put_item(c, &it);
    }
    put_words(c, &s->words[word], s->word_count - word);
    return copy_surroundings(c, s);
}

typedef struct {
    int tokens, words, objects, arrays, placeholders;
} room;

static void add_room(room *r, const Snapshot *s) {
    r->tokens += s->token_count, r->words += s->word_count, r->objects += s->object_count;
    r->arrays += s->array_count, r->placeholders += PyTuple_GET_SIZE(s->placeholders);
}

static bool fits(room r) {
    return (r.tokens + 2 <= MAX_WORDS && r.words <= MAX_WORDS && r.objects < MAX_OBJECTS &&
            r.arrays < MAX_ARRAYS && r.placeholders <= MAX_PLACEHOLDERS) ||
           pj_raise("the snapshots hold more than one launch can take");
}

/* For a snapshot whose placeholders keep their numbers. */
static bool copy_whole(call *c, const Snapshot *s) {
    memcpy(&c->tokens[c->token_count], s->tokens, 8 * s->token_count);
    c->token_count += s->token_count;
    for (int i = 0; i < s->array_count; i++) {
        c->arrays[c->array_count] = s->arrays[i];
        c->arrays[c->array_count++].at += c->word_count;
        c->held[c->held_count++] = Py_NewRef(s->held[i]);
    }
    for (int i = 0; i < s->object_count; i++)
        c->objects[c->object_count++] = Py_NewRef(s->held[s->array_count + i]);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(s->placeholders); i++)
        c->placeholders[c->placeholder_count++] = Py_NewRef(PyTuple_GET_ITEM(s->placeholders, i));
    put_words(c, s->words, s->word_count);
    return copy_surroundings(c, s);
}

bool pj_read_snapshot(call *c, PyObject *snapshot) {
    room r = {c->token_count, c->word_count, c->object_count, c->array_count, c->placeholder_count};
    const Snapshot *s = (Snapshot *)snapshot;
    add_room(&r, s);
    if (!fits(r)) return false;
    return c->placeholder_count ? copy(c, s, NULL, NULL) : copy_whole(c, s);
}

bool pj_check_roles(PyObject *snapshot, PyObject *roles) {
    if (Py_IS_TYPE(snapshot, &SnapshotType) && PyBytes_Check(roles) &&
        PyBytes_GET_SIZE(roles) == ((Snapshot *)snapshot)->word_count)
        return true;
    PyErr_SetString(PyExc_TypeError, "expected a snapshot, and its effects' `roles`");
    return false;
}

static void put_tuple(call *c, uint64_t count) {
    put_token(c, TAG_TUPLE | count << AT_COUNT, (uint64_t)&PyTuple_Type);
}

static __attribute__((noinline)) PyObject *make_pooled(const queued *items, const queued *end) {
    Py_ssize_t count = end - items;
    call c;
    pool p;
    bool read = pj_read_alone(&c, Py_True, false);
    c.token_count = 1, c.word_count = p.count = 0; /* that was read only to start the call */
    size_t arrays = 0;
    for (const queued *each = items; each < end; each++) arrays += each->snapshot->array_count;
    p.mask = (arrays <= FEW_SLOTS / 2 ? FEW_SLOTS : POOL_SLOTS) - 1;
    memset(p.slots, 0, (p.mask + 1) * sizeof *p.slots);
    put_tuple(&c, 2);
    put_tuple(&c, count);
    for (Py_ssize_t i = 0; read && i < count; i++)
        read = copy(&c, items[i].snapshot, &p, PyBytes_AS_STRING(items[i].roles));
    if (!read) return pj_release_call(&c), NULL;
    put_tuple(&c, p.count);
    for (int i = 0; i < p.count; i++) put_item(&c, &p.items[i]);
    return keep(&c);
}

PyObject *pj_pool(const queued *items, Py_ssize_t count) {
    room r = {.tokens = 7, .objects = 3};
    for (Py_ssize_t i = 0; i < count; i++) add_room(&r, items[i].snapshot);
    r.tokens += 2 * (r.arrays + r.placeholders), r.objects += r.arrays + r.placeholders;
    return fits(r) ? WITH_STACK(make_pooled, items, items + count) : NULL;
}

PyObject *pj_pooled(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (count != 2 || !PyTuple_Check(args[0]) || !PyTuple_Check(args[1]) ||
        (count = PyTuple_GET_SIZE(args[0])) != PyTuple_GET_SIZE(args[1]) || count > MAX_WORDS)
        return PyErr_Format(PyExc_TypeError,
                            "expected a tuple of snapshots, and a tuple of their effects' `roles`");
    queued *items = PyMem_New(queued, count + 1);
    bool valid = items || PyErr_NoMemory();
    for (Py_ssize_t i = 0; valid && i < count; i++) {
        PyObject *snapshot = PyTuple_GET_ITEM(args[0], i), *roles = PyTuple_GET_ITEM(args[1], i);
        items[i] = (queued){(Snapshot *)snapshot, roles, NULL};
        valid = pj_check_roles(snapshot, roles);
    }
    PyObject *pooled = valid ? pj_pool(items, count) : NULL;
    PyMem_Free(items);
    return pooled;
}

typedef struct {
    pj_span bytes;
    uint64_t *key; /* two words: the array's address, and its number */
} placed;

/* Shell's sort. For a few arrays, qsort would take as long as all else in a queued launch. */
static void sort_by_address(placed *arrays, int count) {
    for (int gap = count / 4 + 1;; gap = gap / 3 + 1) {
        for (int i = gap; i < count; i++) {
            placed moved = arrays[i];
            int at = i;
            for (; at >= gap && arrays[at - gap].bytes.low > moved.bytes.low; at -= gap)
                arrays[at] = arrays[at - gap];
            arrays[at] = moved;
        }
        if (gap == 1) return;
    }
}

/* Rewrites each address as the first array of those that it overlaps, and its distance from that.
   So the key is the same wherever the allocator has put them. */
static void make_relative(placed *arrays, int count) {
    sort_by_address(arrays, count);
    for (placed *start = arrays, *end; start < arrays + count; start = end) {
        uint64_t high = start->bytes.high, *first = start->key;
        for (end = start + 1; end < arrays + count && end->bytes.low < high; end++) {
            if (end->bytes.high > high) high = end->bytes.high;
            if (end->key < first) first = end->key;
        }
        uint64_t address = first[0], number = first[1];
        for (const placed *each = start; each < end; each++)
            each->key[0] -= address, each->key[1] = number;
    }
}

PyObject *pj_layout_of(const queued *items, Py_ssize_t count) {
    room r = {0};
    for (Py_ssize_t i = 0; i < count; i++) add_room(&r, items[i].snapshot);
    /* An array adds its number, and at most two streams. */
    size_t most = r.words + 3 * r.arrays + r.placeholders + 2 * count;
    uint64_t *key = PyMem_Malloc(8 * (most + r.placeholders) + sizeof(placed) * r.arrays);
    if (!key) return PyErr_NoMemory();
    uint64_t *next = key, *met = key + most;
    placed *arrays = (placed *)(met + r.placeholders);
    int array_count = 0, met_count = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        const Snapshot *s = items[i].snapshot;
        const char *role = PyBytes_AS_STRING(items[i].roles);
        *next++ = (uint64_t)items[i].label;
        const array_place *place = s->arrays, *last = place + s->array_count;
        for (int w = 0; w < s->word_count; w++) {
            if (place < last && place->at == w) {
                pj_span bytes = pj_span_of(&s->words[w], place->ndim, place->itemsize);
                arrays[array_count] = (placed){bytes, next};
                *next++ = s->words[w], *next++ = array_count++, place++;
            } else if (role[w] == DECIDES_ADDRESSES) {
                *next++ = s->words[w];
            }
        }
        *next++ = s->stream_count;
        for (int k = 0; k < s->stream_count; k++) *next++ = (uint64_t)s->streams[k];
        for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(s->placeholders); k++) {
            met[met_count++] = (uint64_t)PyTuple_GET_ITEM(s->placeholders, k);
            for (*next = 0; met[*next] != met[met_count - 1];) ++*next;
            next++;
        }
    }
    make_relative(arrays, array_count);
    PyObject *result = PyBytes_FromStringAndSize((char *)key, 8 * (next - key));
    PyMem_Free(key);
    return result;
}

static PyObject *tuple_of(PyObject *const *items, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) PyTuple_SET_ITEM(tuple, i, Py_NewRef(items[i]));
    return tuple;
}

static void release_signature(PyObject *capsule) { Py_DECREF(PyCapsule_GetPointer(capsule, NULL)); }

/* A signature keeps the objects that its tokens name, so that their addresses stay unique. A change
   of the settings makes new ones, and so ends all that a layer has kept under them. */
PyObject *pj_signature_of(PyObject *snapshot) {
    static pj_table known;
    static uint64_t epoch;
    Snapshot *s = (Snapshot *)snapshot;
    size_t size = 8 * s->token_count;
    if (epoch != pj_epoch) {
        epoch = pj_epoch;
        pj_table_clear(&known, release_object);
    }
    if (!s->signature) s->signature = Py_XNewRef(pj_table_find(&known, s->tokens, size));
    if (s->signature) return Py_NewRef(s->signature);
    if (known.count >= MAX_SIGNATURES) pj_table_clear(&known, release_object);
    PyObject *objects = tuple_of(s->held + s->array_count, s->object_count);
    PyObject *made = objects ? PyCapsule_New(objects, NULL, release_signature) : NULL;
    if (!made) Py_XDECREF(objects);
    else if (pj_table_add(&known, s->tokens, size, made)) Py_INCREF(made);
    return made;
}

static PyObject *signature_of(PyObject *s, void *Py_UNUSED(none)) { return pj_signature_of(s); }

static PyObject *arrays_of(Snapshot *s, void *Py_UNUSED(none)) {
    return tuple_of(s->held, s->array_count);
}

static PyObject *streams_of(Snapshot *s, void *Py_UNUSED(none)) {
    PyObject *tuple = PyTuple_New(s->stream_count);
    for (int i = 0; tuple && i < s->stream_count; i++) {
        PyObject *handle = PyLong_FromVoidPtr(s->streams[i]);
        if (handle) PyTuple_SET_ITEM(tuple, i, handle);
        else Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *snapshot_call(PyObject *Py_UNUSED(type), PyObject *const *args, size_t flags,
                               PyObject *keywords) {
    if (keywords || PyVectorcall_NARGS(flags) != 1)
        return PyErr_Format(PyExc_TypeError, "Snapshot takes one value");
    return pj_take_snapshot(args[0]);
}

static PyObject *snapshot_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    return PyVectorcall_Call((PyObject *)type, args, keywords);
}

static int snapshot_traverse(Snapshot *s, visitproc visit, void *arg) {
    Py_VISIT(s->placeholders);
    Py_VISIT(s->borrowed);
    for (int i = 0; i < s->array_count + s->object_count; i++) Py_VISIT(s->held[i]);
    return 0;
}

static void snapshot_dealloc(Snapshot *s) {
    PyObject_GC_UnTrack(s);
    Py_DECREF(s->placeholders);
    Py_XDECREF(s->borrowed);
    Py_XDECREF(s->signature);
    for (int i = 0; i < s->array_count + s->object_count; i++) Py_DECREF(s->held[i]);
    PyObject_GC_Del(s);
}

PyTypeObject SnapshotType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "proteus_py.deferred.Snapshot",
    .tp_doc = "Snapshot(value)\n--\n\nA launch takes it for the value, with the captures of now.",
    .tp_basicsize = offsetof(Snapshot, tokens),
    .tp_itemsize = 1,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = snapshot_new,
    .tp_vectorcall = snapshot_call,
    .tp_traverse = (traverseproc)snapshot_traverse,
    .tp_dealloc = (destructor)snapshot_dealloc,
    .tp_members = (PyMemberDef[]){{"placeholders", T_OBJECT_EX, offsetof(Snapshot, placeholders),
                                   READONLY, NULL},
                                  {"has_run", T_BOOL, offsetof(Snapshot, has_run), READONLY, NULL},
                                  {0}},
    .tp_getset = (PyGetSetDef[]){{"signature", (getter)signature_of, NULL, NULL, NULL},
                                 {"arrays", (getter)arrays_of, NULL, NULL, NULL},
                                 {"streams", (getter)streams_of, NULL, NULL, NULL},
                                 {0}},
};
