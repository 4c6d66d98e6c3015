/* The memory cache of one kernel: signature -> Plan, then folded values -> Entry. */
#include "binding.h"

/* Plans and entries are cheap to make again, so a full table is simply emptied. */
enum { MAX_ROWS = 4096, MAX_KEY_BYTES = 256 << 20, SMALL_KEY_WORDS = 512 };

/* What the arrays that a kernel writes overlap. dispatch/jobs.py has the same values. */
enum { OVERLAPS_ARRAY = 1, OVERLAPS_TABLE = 2 };

/* A program that computes the same number in each step binds a new object to its name. */
static bool is_same(PyObject *now, PyObject *before) {
    if (now == before) return true;
    if (!now || !before || Py_TYPE(now) != Py_TYPE(before)) return false;
    if (PyLong_CheckExact(now)) return PyObject_RichCompareBool(now, before, Py_EQ) == 1;
    return (PyFloat_CheckExact(now) || Py_IS_TYPE(now, &PyDoubleArrType_Type)) &&
           memcmp(&((PyFloatObject *)now)->ob_fval, &((PyFloatObject *)before)->ob_fval,
                  sizeof(double)) == 0;
}

/* 1 if everything that the kernel captured is unchanged, 0 if not, -1 on an error. */
static int guards_hold(const Plan *plan) {
    for (const guard *g = plan->guards; g < plan->guards + plan->guard_count; g++) {
        if (g->kind <= GUARD_ABSENT) {
            PyObject *now = PyDict_GetItemWithError(g->holder, g->name);
            if (!is_same(now, g->kind == GUARD_ITEM ? g->expected : NULL)) return 0;
            continue;
        }
        PyObject *now = g->kind == GUARD_TEST ? PyObject_CallNoArgs(g->holder)
                                              : PyObject_GetAttr(g->holder, g->name);
        if (!now && !PyErr_ExceptionMatches(PyExc_Exception)) return -1;
        if (!now) PyErr_Clear();
        bool holds = is_same(now, g->expected);
        Py_XDECREF(now);
        if (!holds) return 0;
    }
    return 1;
}

/* Another thread may have added the key while Python ran; then this value is just not kept. */
static bool remember(pj_table *table, const void *key, size_t size, PyObject *value) {
    if (table->count >= MAX_ROWS || table->count * size > MAX_KEY_BYTES)
        pj_table_clear(table, release_object);
    if (pj_table_find(table, key, size)) return true;
    if (!pj_table_add(table, key, size, value)) {
        PyErr_NoMemory();
        return false;
    }
    Py_INCREF(value);
    return true;
}

static PyObject *expect(PyObject *result, PyTypeObject *type) {
    if (!result || Py_IS_TYPE(result, type)) return result;
    Py_DECREF(result);
    return PyErr_Format(PyExc_TypeError, "expected a %s", type->tp_name);
}

static Plan *make_plan(Dispatcher *kernel, const call *c, const launch_request *request,
                       PyObject *target) {
    PyObject *plan =
        expect(PyObject_CallMethod((PyObject *)kernel, "_plan", "(NO)",
                                   pj_describe_call(c, request), target ? target : Py_None),
               &PlanType);
    if (plan && !target && !remember(&kernel->plans, c->tokens, 8 * c->token_count, plan))
        Py_CLEAR(plan);
    return (Plan *)plan;
}

Plan *pj_find_plan(Dispatcher *kernel, call *c, const launch_request *request, PyObject *target) {
    if (kernel->epoch != pj_epoch) {
        kernel->epoch = pj_epoch;
        pj_table_clear(&kernel->plans, release_object);
    }
    Plan *plan = NULL;
    if (!target) {
        if (c->device == HOST) /* a CPU gains nothing from 32-bit arithmetic */
            for (int i = 0; i < c->token_count; i++) c->tokens[i] &= ~IS_NARROW;
        plan = pj_table_find(&kernel->plans, c->tokens, 8 * c->token_count);
        while (plan && plan->successor) plan = plan->successor;
        Py_XINCREF(plan);
    }
    if (!plan && !(plan = make_plan(kernel, c, request, target))) return NULL;
    int current = guards_hold(plan);
    if (current == 1) return plan;
    Py_DECREF(plan);
    if (current < 0) return NULL;

    pj_table_clear(&kernel->plans, release_object);
    return make_plan(kernel, c, request, target);
}

static bool is_table(const Plan *plan, int array) {
    for (Py_ssize_t i = 0; i < int64_count(plan->tables); i++)
        if (int64s(plan->tables)[i] == array) return true;
    return false;
}

static int overlaps(const Plan *plan, const call *c) {
    if (c->array_count < 2 || !int64_count(plan->written)) return 0;
    pj_span spans[c->array_count];
    int found = 0;
    for (int i = 0; i < c->array_count; i++)
        spans[i] = pj_span_of(&c->words[c->arrays[i].at], c->arrays[i].ndim, c->arrays[i].itemsize);
    for (Py_ssize_t k = 0; k < int64_count(plan->written); k++) {
        int w = int64s(plan->written)[k];
        for (int i = 0; i < c->array_count; i++)
            if (spans[i].low < spans[w].high && spans[w].low < spans[i].high && i != w &&
                c->arrays[i].device == c->arrays[w].device)
                found |= is_table(plan, i) ? OVERLAPS_TABLE : OVERLAPS_ARRAY;
    }
    return found;
}

static bool within_limits(const Plan *plan, const call *c) {
    const int64_t *limit = int64s(plan->limits), *end = limit + int64_count(plan->limits);
    for (; limit < end; limit += 3)
        if ((int64_t)c->words[limit[0]] < limit[1] || (int64_t)c->words[limit[0]] > limit[2])
            return false;
    return true;
}

/* The key's size in words, or 0 if a table is absurdly large: Python then refuses it. */
static size_t key_words(const Plan *plan, const call *c) {
    size_t count = (plan->sizes ? 5 : 1) + int64_count(plan->folded);
    for (Py_ssize_t i = 0; i < int64_count(plan->tables); i++) {
        const array_place *array = &c->arrays[int64s(plan->tables)[i]];
        int64_t bytes = pj_array_bytes(&c->words[array->at], array->ndim, array->itemsize);
        if (bytes > 1 << 28) return 0;
        count += bytes / 8 + 1;
    }
    return count;
}

static __attribute__((noinline)) void write_tables(uint64_t *key, const Plan *plan, const call *c) {
    for (Py_ssize_t i = 0; i < int64_count(plan->tables); i++) {
        const array_place *array = &c->arrays[int64s(plan->tables)[i]];
        const uint64_t *words = &c->words[array->at];
        int64_t whole = pj_array_bytes(words, array->ndim, array->itemsize) / 8;
        key[whole] = 0;
        pj_copy_array((char *)key, words, array->ndim, array->itemsize);
        key += whole + 1;
    }
}

static inline void write_key(uint64_t *key, const Plan *plan, const call *c,
                             const launch_request *request, int overlap) {
    const int64_t *block = request->shape.block;
    *key++ = overlap | request->counted << 2 | within_limits(plan, c) << 3 |
             (c->device != HOST && pj_is_narrow(&request->shape)) << 4;
    if (plan->sizes) {
        *key++ = plan->sizes & 1 ? block[0] | block[1] << 16 | block[2] << 32 : 0;
        for (int axis = 0; axis < 3; axis++)
            *key++ = plan->sizes & 2 << axis ? request->shape.grid[axis] : 0;
    }
    for (Py_ssize_t i = 0; i < int64_count(plan->folded); i++)
        *key++ = c->words[int64s(plan->folded)[i]];
    if (int64_count(plan->tables)) write_tables(key, plan, c);
}

static PyObject *make_entry(Dispatcher *kernel, Plan *plan, const call *c,
                            const launch_request *request, int overlap) {
    PyObject *entry =
        PyObject_CallMethod((PyObject *)kernel, "_entry", "(ONiK)", plan,
                            pj_describe_call(c, request), overlap, (uintptr_t)pj_choose_stream(c));
    return entry == Py_None && plan->successor ? entry : expect(entry, &EntryType);
}

/* Keeps the entry, unless another thread changed a table while it was being compiled. */
static bool remember_entry(Plan *plan, const call *c, const launch_request *request, int overlap,
                           const uint64_t *key, size_t words, PyObject *entry) {
    uint64_t *now = malloc(8 * words);
    if (now) write_key(now, plan, c, request, overlap);
    bool same = now && memcmp(now, key, 8 * words) == 0;
    free(now);
    return !same || remember(&plan->entries, key, 8 * words, entry);
}

PyObject *pj_find_entry(Dispatcher *kernel, Plan *plan, const call *c,
                        const launch_request *request, bool compile_only) {
    int overlap = overlaps(plan, c);
    if (compile_only)
        return PyObject_CallMethod((PyObject *)kernel, "_specialize", "(ONi)", plan,
                                   pj_describe_call(c, request), overlap);
    size_t words = key_words(plan, c);
    if (!words) return make_entry(kernel, plan, c, request, overlap);

    uint64_t small[SMALL_KEY_WORDS], *key = words <= SMALL_KEY_WORDS ? small : malloc(8 * words);
    if (!key) return PyErr_NoMemory();
    write_key(key, plan, c, request, overlap);
    PyObject *entry = Py_XNewRef(pj_table_find(&plan->entries, key, 8 * words));
    if (!entry) {
        entry = make_entry(kernel, plan, c, request, overlap);
        if (entry && !plan->successor && !((Entry *)entry)->transient &&
            !remember_entry(plan, c, request, overlap, key, words, entry))
            Py_CLEAR(entry);
    }
    if (key != small) free(key);
    return entry;
}

PyObject *pj_find_latest_entry(Dispatcher *kernel, Plan *plan, const call *c,
                               const launch_request *request) {
    PyObject *entry = pj_find_entry(kernel, plan, c, request, false);
    while (entry == Py_None) { /* each plan keeps its successor alive */
        plan = plan->successor;
        Py_SETREF(entry, pj_find_entry(kernel, plan, c, request, false));
    }
    return entry;
}

static bool read_guards(Plan *plan) {
    Py_ssize_t count = PyTuple_GET_SIZE(plan->guard_source);
    if (!(plan->guards = PyMem_Calloc(count + 1, sizeof *plan->guards))) {
        PyErr_NoMemory();
        return false;
    }
    for (guard *g = plan->guards; plan->guard_count < count; plan->guard_count++, g++)
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(plan->guard_source, plan->guard_count), "iOOO",
                              &g->kind, &g->holder, &g->name, &g->expected))
            return false;
    return true;
}

static PyObject *plan_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    static char *names[] = {"recipe",  "guards", "folded", "limits", "tables",
                            "written", "sizes",  "bypass", NULL};
    PyObject *recipe, *guards, *folded, *limits, *tables, *written, *bypass = Py_None;
    unsigned sizes;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OO!SSSSI|O", names, &recipe, &PyTuple_Type,
                                     &guards, &folded, &limits, &tables, &written, &sizes, &bypass))
        return NULL;
    Plan *plan = (Plan *)type->tp_alloc(type, 0);
    if (!plan) return NULL;
    plan->recipe = Py_NewRef(recipe);
    plan->guard_source = Py_NewRef(guards);
    plan->folded = Py_NewRef(folded);
    plan->limits = Py_NewRef(limits);
    plan->tables = Py_NewRef(tables);
    plan->written = Py_NewRef(written);
    plan->bypass = Py_NewRef(bypass);
    plan->sizes = sizes;
    if (!read_guards(plan)) Py_CLEAR(plan);
    return (PyObject *)plan;
}

static int plan_traverse(Plan *plan, visitproc visit, void *arg) {
    Py_VISIT(plan->recipe);
    Py_VISIT(plan->guard_source);
    Py_VISIT(plan->bypass);
    Py_VISIT(plan->successor);
    return pj_table_visit(&plan->entries, (int (*)(void *, void *))visit, arg);
}

static PyObject *plan_recipe(Plan *plan, void *Py_UNUSED(none)) { return Py_NewRef(plan->recipe); }

static PyObject *plan_give_way_to(Plan *plan, PyObject *successor) {
    if (!Py_IS_TYPE(successor, &PlanType)) return PyErr_Format(PyExc_TypeError, "expected a Plan");
    if (!plan->successor) plan->successor = (Plan *)Py_NewRef(successor);
    pj_table_clear(&plan->entries, release_object);
    Py_RETURN_NONE;
}

static PyObject *plan_guards_hold(Plan *plan, PyObject *Py_UNUSED(none)) {
    int holds = guards_hold(plan);
    return holds < 0 ? NULL : PyBool_FromLong(holds);
}

static void plan_dealloc(Plan *plan) {
    PyObject_GC_UnTrack(plan);
    pj_table_clear(&plan->entries, release_object);
    PyMem_Free(plan->guards);
    Py_XDECREF(plan->successor);
    PyObject *members[] = {plan->recipe, plan->guard_source, plan->folded, plan->limits,
                           plan->tables, plan->written,      plan->bypass};
    for (size_t i = 0; i < sizeof members / sizeof *members; i++) Py_XDECREF(members[i]);
    PyObject_GC_Del(plan);
}

PyTypeObject PlanType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "proteus_py._runtime.Plan",
    .tp_basicsize = sizeof(Plan),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = plan_new,
    .tp_traverse = (traverseproc)plan_traverse,
    .tp_dealloc = (destructor)plan_dealloc,
    .tp_methods = (PyMethodDef[]){{"give_way_to", (PyCFunction)plan_give_way_to, METH_O, NULL},
                                  {"guards_hold", (PyCFunction)plan_guards_hold, METH_NOARGS, NULL},
                                  {0}},
    .tp_getset = (PyGetSetDef[]){{"recipe", (getter)plan_recipe, NULL, NULL, NULL}, {0}},
};
