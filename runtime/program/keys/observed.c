#include "observed.h"

#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "../../engine/stats/arguments.h"
#include "../process/settings.h"

enum { LONGEST_NAME = 256, MOST_ELEMENTS = 16, DEEPEST = 16 };

typedef struct {
    pj_argument *observed;
    size_t argument, offset, size;
    bool indirect; /* the argument points to it */
} number;

typedef struct pj_observed {
    int calls, count;
    number numbers[PJ_MOST_OBSERVED];
} pj_observed;

/* One NativeParameter, while its type is walked. */
typedef struct {
    pj_site *site;
    pj_elements pieces;
    char name[LONGEST_NAME];
} parameter;

static const char *folded_by(const parameter *p, const number *n, char name[LONGEST_NAME]) {
    const pj_code *code = &p->site->code;
    for (const pj_fold *fold = code->folds; fold < code->folds + code->fold_count; fold++) {
        bool covers = fold->argument == n->argument && fold->indirect == n->indirect &&
                      n->offset - fold->offset < fold->size;
        if (covers || pj_bytes_are(fold->name, p->name))
            return snprintf(name, LONGEST_NAME, "%.*s", PJ_TEXT(fold->name)), name;
    }
    return NULL;
}

static int64_t size_of_argument(const pj_code *code, int64_t argument) {
    pj_elements sizes = code->argument_sizes;
    if ((uint64_t)argument >= sizes.count) return 0;
    while (argument--) pj_take(&sizes);
    return pj_integer(pj_take(&sizes), 0);
}

static void add_number(parameter *p, pj_argument_kind kind, int64_t offset, int64_t size) {
    pj_observed *all = p->site->observed;
    for (pj_elements pieces = p->pieces; pieces.count && all->count < PJ_MOST_OBSERVED;) {
        pj_elements piece = pj_array(pj_take(&pieces));
        int64_t argument = pj_integer(pj_take(&piece), -1);
        int64_t within = offset - pj_integer(pj_take(&piece), 0);
        number n = {NULL, argument, within, size, pj_integer(pj_take(&piece), 0)};
        int64_t room = size_of_argument(&p->site->code, argument);
        if (!room || within < 0 || (!n.indirect && within + size > room)) continue;
        char name[LONGEST_NAME];
        n.observed =
            pj_argument_named(&p->site->counters->arguments, p->name, kind, folded_by(p, &n, name));
        if (n.observed) all->numbers[all->count++] = n;
        return;
    }
}

static void add_numbers(parameter *p, pj_bytes type, int64_t offset, int depth) {
    pj_bytes kind = pj_contents(pj_field(type, "kind")), element = pj_field(type, "element");
    int64_t size = pj_integer(pj_field(type, "size"), 0);
    int64_t step = pj_bytes_are(kind, "array") ? pj_integer(pj_field(element, "size"), 0) : 0;
    bool is_word = size > 0 && size <= 8;
    if (is_word && pj_bytes_are(kind, "int")) add_number(p, PJ_SIGNED, offset, size);
    if (is_word && (pj_bytes_are(kind, "uint") || pj_bytes_are(kind, "bool")))
        add_number(p, PJ_UNSIGNED, offset, size);
    if (is_word && size >= 4 && pj_bytes_are(kind, "float")) add_number(p, PJ_REAL, offset, size);
    if (depth == DEEPEST) return;
    size_t length = strlen(p->name);
    for (pj_elements fields = pj_array(pj_field(type, "fields")); fields.count;) {
        pj_elements field = pj_array(pj_take(&fields));
        pj_bytes name = pj_contents(pj_take(&field));
        int64_t at = pj_integer(pj_take(&field), 0);
        snprintf(p->name + length, LONGEST_NAME - length, ".%.*s", PJ_TEXT(name));
        add_numbers(p, pj_take(&field), offset + at, depth + 1);
    }
    /* An array of bytes is text or a key, far more often than it is a list of counts. */
    for (int i = 0; step > 1 && i < size / step && i < MOST_ELEMENTS; i++) {
        snprintf(p->name + length, LONGEST_NAME - length, "[%d]", i);
        add_numbers(p, element, offset + i * step, depth + 1);
    }
    p->name[length] = '\0';
}

static bool start(pj_site *site) {
    if (!(site->observed = calloc(1, sizeof *site->observed))) return false;
    bool is_fortran = pj_integer(pj_field(site->code.item, "is_fortran"), 0);
    strcpy(site->counters->language, is_fortran ? "fortran" : "c++");
    for (pj_elements all = pj_array(pj_field(site->code.item, "parameters")); all.count;) {
        pj_bytes packed = pj_take(&all), name = pj_contents(pj_field(packed, "name"));
        parameter p = {site, pj_array(pj_field(packed, "pieces")), ""};
        snprintf(p.name, sizeof p.name, "%.*s", PJ_TEXT(name));
        add_numbers(&p, pj_field(packed, "type"), 0, 0);
    }
    return true;
}

/* A Fortran caller may pass any address for an argument that the call does not use. */
static bool read_if_readable(void *to, uintptr_t from, size_t size) {
    struct iovec own = {to, size}, theirs = {(void *)from, size};
    return process_vm_readv(getpid(), &own, 1, &theirs, 1, 0) == (ssize_t)size;
}

static void note(pj_observed *all, void *const *arguments) {
    for (const number *n = all->numbers; n < all->numbers + all->count; n++) {
        const char *from = arguments[n->argument];
        uint64_t copy;
        if (!from) continue;
        if (!n->indirect) pj_argument_note(n->observed, from + n->offset, n->size);
        else if (read_if_readable(&copy, pj_load_word(from, sizeof from) + n->offset, n->size))
            pj_argument_note(n->observed, &copy, n->size);
    }
}

void pj_observe_arguments(pj_site *site, void *const *arguments) {
    if (!arguments || site->is_unreadable || site->code.is_guessed) return;
    pj_caller caller = pj_enter();
    pj_lock();
    if (pj_settings_in_force()->stats_file && (site->observed || start(site)) &&
        site->observed->calls < PJ_OBSERVED_LAUNCHES) {
        note(site->observed, arguments);
        site->observed->calls++;
        site->settings_epoch = 0;
    }
    pj_unlock();
    pj_leave(caller);
}
