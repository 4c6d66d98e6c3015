#include "signatures.h"

#include <limits.h>
#include <string.h>

#include "problem.h"

enum { MOST_NAMES_LISTED = 20 };

static proteus_kind kind_in(pj_bytes packed) {
    static const char *const names[] = {"void", "bool", "int", "uint", "float", "pointer"};
    pj_bytes name = pj_contents(pj_field(packed, "kind"));
    if (pj_bytes_are(name, "reference")) return PROTEUS_KIND_POINTER;
    proteus_kind kind = PROTEUS_KIND_VOID;
    while (kind < PROTEUS_KIND_OTHER && !pj_bytes_are(name, names[kind])) kind++;
    /* To the program, __half is a struct. */
    bool is_half = kind == PROTEUS_KIND_FLOAT && pj_integer(pj_field(packed, "size"), 0) == 2;
    return is_half ? PROTEUS_KIND_OTHER : kind;
}

proteus_type pj_type_in(pj_bytes packed) {
    pj_bytes element = pj_field(packed, "element");
    return (proteus_type){NULL, kind_in(packed), pj_integer(pj_field(packed, "size"), 0),
                          kind_in(element), pj_integer(pj_field(element, "size"), 0)};
}

static bool is_number(proteus_kind kind) {
    return kind >= PROTEUS_KIND_BOOL && kind <= PROTEUS_KIND_FLOAT;
}

static bool is_integer(proteus_kind kind) {
    return kind == PROTEUS_KIND_SIGNED || kind == PROTEUS_KIND_UNSIGNED;
}

/* Anything may be read as bytes. */
static bool has_wide_numbers(const proteus_type *pointer) {
    return is_number(pointer->element_kind) && pointer->element_size > 1;
}

static bool have_like_elements(const proteus_type *a, const proteus_type *b) {
    if (a->element_kind == PROTEUS_KIND_OTHER && b->element_kind == PROTEUS_KIND_OTHER)
        return a->element_size == b->element_size || !b->element_size;
    if (a->element_kind == PROTEUS_KIND_POINTER) return !has_wide_numbers(b);
    if (b->element_kind == PROTEUS_KIND_POINTER) return !has_wide_numbers(a);
    if (!is_number(a->element_kind) || !is_number(b->element_kind)) return true;
    return a->element_size == b->element_size &&
           (a->element_kind == PROTEUS_KIND_FLOAT) == (b->element_kind == PROTEUS_KIND_FLOAT);
}

/* A short integer is widened by its sign, which IR need not tell. The size of a class is 0 where
   the module has only its declaration. */
static bool is_same(const proteus_type *given, const proteus_type *wanted, bool is_lowered) {
    if (is_integer(given->kind) && is_integer(wanted->kind) && (given->size >= 4 || is_lowered))
        return given->size == wanted->size;
    return given->kind == wanted->kind && (given->size == wanted->size || !wanted->size) &&
           have_like_elements(given, wanted);
}

bool pj_needs_conversion(const proteus_type *given, const proteus_type *wanted) {
    return is_number(given->kind) && is_number(wanted->kind) && !is_same(given, wanted, false) &&
           given->size <= 8 && wanted->size <= 8;
}

static int64_t integer_at(const proteus_type *type, const void *from) {
    uint64_t bits = 0;
    memcpy(&bits, from, type->size);
    int spare = type->kind == PROTEUS_KIND_SIGNED ? 64 - 8 * type->size : 0;
    return (int64_t)(bits << spare) >> spare;
}

/* A long double holds each of these numbers exactly, so there is only one rounding. */
void pj_convert(const proteus_type *given, const void *from, const proteus_type *wanted,
                uint64_t *to) {
    long double value;
    if (given->kind == PROTEUS_KIND_SIGNED) value = integer_at(given, from);
    else if (given->kind != PROTEUS_KIND_FLOAT) value = (uint64_t)integer_at(given, from);
    else value = given->size == sizeof(float) ? *(const float *)from : *(const double *)from;
    if (wanted->kind == PROTEUS_KIND_BOOL) *to = value != 0;
    else if (is_integer(wanted->kind)) *to = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
    else if (wanted->size == sizeof(float)) memcpy(to, &(float){value}, sizeof(float));
    else memcpy(to, &(double){value}, sizeof(double));
}

static bool has_struct(const proteus_use *use) {
    for (size_t i = 0; i < use->type_count; i++)
        if (use->types[i].kind == PROTEUS_KIND_OTHER) return true;
    return false;
}

static bool fits(pj_bytes function, const proteus_use *use, char **problem) {
    pj_bytes declaration = pj_contents(pj_field(function, "declaration"));
    pj_elements types = pj_array(pj_field(function, "types"));
    bool is_lowered = pj_integer(pj_field(function, "is_lowered"), false);
    if (is_lowered && has_struct(use)) return true;
    if (types.count != use->type_count)
        return pj_refuse(problem, "`%.*s` takes %zu argument%s, and is given %zu",
                         PJ_TEXT(declaration), types.count - 1, types.count == 2 ? "" : "s",
                         use->type_count - 1);
    for (size_t i = 0; i < use->type_count; i++) {
        pj_bytes packed = pj_take(&types), name = pj_contents(pj_field(packed, "name"));
        const proteus_type *given = &use->types[i], wanted = pj_type_in(packed);
        if (is_same(given, &wanted, is_lowered) ||
            (use->is_instance && pj_needs_conversion(given, &wanted)))
            continue;
        if (!i)
            return pj_refuse(problem, "`%.*s` is asked for with the result `%s`",
                             PJ_TEXT(declaration), given->name);
        bool are_pointers = given->kind == wanted.kind && wanted.kind == PROTEUS_KIND_POINTER;
        return pj_refuse(problem,
                         "argument %zu of `%.*s` is `%.*s`, and is given as `%s`; they %s %zu and "
                         "%zu bytes",
                         i, PJ_TEXT(declaration), PJ_TEXT(name), given->name,
                         are_pointers ? "lead to" : "have",
                         are_pointers ? wanted.element_size : wanted.size,
                         are_pointers ? given->element_size : given->size);
    }
    return true;
}

static int occurrences(pj_bytes text, const char *word) {
    int count = 0;
    for (size_t at = 0, size = strlen(word); at + size <= text.size; at++)
        count += memcmp(text.data + at, word, size) == 0;
    return count;
}

/* Among overloads that fit, such as those for `int` and `unsigned`, the one that the signature
   names has the fewest. Compilers spell a type in different orders, but with the same words. */
static int differences(pj_bytes function, const proteus_use *use) {
    static const char *const words[] = {"long", "const", "&"};
    pj_elements types = pj_array(pj_field(function, "types"));
    int count = 0;
    for (size_t i = 0; types.count && i < use->type_count; i++) {
        pj_bytes packed = pj_take(&types), name = pj_contents(pj_field(packed, "name"));
        const proteus_type *given = &use->types[i], wanted = pj_type_in(packed);
        count += (given->kind != wanted.kind) + (given->element_kind != wanted.element_kind);
        for (size_t w = 0; w < sizeof words / sizeof *words; w++)
            count += occurrences(name, words[w]) != occurrences(pj_bytes_of(given->name), words[w]);
    }
    return count;
}

static void refuse_name(pj_elements functions, const proteus_use *use, char **problem) {
    pj_refuse(problem, "the module has no %s `%s`; it has %s",
              use->is_kernel ? "kernel" : "function", use->name,
              functions.count ? "" : "none but templates and static or inline ones");
    for (int i = 0; *problem && functions.count && i < MOST_NAMES_LISTED; i++) {
        pj_bytes name = pj_contents(pj_field(pj_take(&functions), "name"));
        pj_refuse(problem, "%s%s%.*s", *problem, i ? ", " : "", PJ_TEXT(name));
    }
    if (*problem && functions.count)
        pj_refuse(problem, "%s and %zu more", *problem, functions.count);
}

ptrdiff_t pj_function_for(pj_bytes built, const proteus_use *use, pj_bytes *function,
                          char **problem) {
    pj_elements all = pj_array(pj_field(built, "functions")), rest = all;
    ptrdiff_t found = -1;
    bool is_named = false, is_tied = false;
    int fewest = INT_MAX;
    for (ptrdiff_t index = 0; rest.count; index++) {
        pj_bytes each = pj_take(&rest);
        if (!use->is_instance && !pj_bytes_are(pj_contents(pj_field(each, "name")), use->name))
            continue;
        is_named = true;
        if (!fits(each, use, problem)) continue;
        int own = differences(each, use);
        if (own <= fewest) is_tied = own == fewest, fewest = own, found = index, *function = each;
    }
    if (!is_named) refuse_name(all, use, problem);
    if (is_tied)
        pj_refuse(problem, "several overloads of `%s` fit; call it by `instantiate`", use->name);
    return is_tied ? -1 : found;
}
