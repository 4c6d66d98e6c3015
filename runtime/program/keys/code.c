#include "code.h"

#include <stdlib.h>
#include <string.h>

enum { BUNDLE_VERSION = 1, LARGEST_PADDED = 1 << 28 };

pj_bytes pj_item_of(const proteus_unit_v1 *unit, size_t index) {
    pj_bytes bundle = {unit->bundle, unit->bundle_size};
    if (!pj_bytes_are(pj_contents(pj_field(bundle, "format")), "proteus-py bundle") ||
        pj_integer(pj_field(bundle, "version"), INT64_MAX) > BUNDLE_VERSION)
        return (pj_bytes){0};
    pj_elements items = pj_array(pj_field(bundle, "items"));
    while (index--) pj_take(&items);
    return pj_contents(pj_take(&items));
}

/* The earliest bundles have no digests. */
static bool has_digest(const proteus_unit_v1 *unit, size_t index, const uint8_t *digest) {
    pj_bytes all = pj_contents(pj_field((pj_bytes){unit->bundle, unit->bundle_size}, "digests"));
    return !all.data || (index < all.size / PJ_DIGEST_BYTES &&
                         memcmp(all.data + index * PJ_DIGEST_BYTES, digest, PJ_DIGEST_BYTES) == 0);
}

/* Renaming a callee changes only `names`, and must not change a key. */
static bool leave_names_out(pj_bytes item, uint8_t *digest) {
    pj_bytes start = pj_field(item, "names");
    pj_elements names = pj_array(start);
    if (!names.count) return true;
    while (names.count) pj_take(&names);
    pj_writer rest = {0};
    pj_put_raw(&rest, item.data, start.data - item.data);
    pj_put_array(&rest, 0);
    if (names.next.size) pj_put_raw(&rest, names.next.data, names.next.size);
    if (!rest.failed) pj_sha256(rest.data, rest.size, digest);
    free(rest.data);
    return !rest.failed;
}

pj_bytes pj_name_of(pj_bytes item) {
    static const uint8_t unknown[] = "an annotated function";
    pj_bytes name = pj_contents(pj_field(item, "name"));
    return name.data ? name : (pj_bytes){unknown, sizeof unknown - 1};
}

static bool below(int64_t value, size_t limit) { return (uint64_t)value < limit; }

static bool read_padding(pj_fold *fold, pj_elements gaps, size_t element_size) {
    if (!gaps.count) return true;
    if (element_size > LARGEST_PADDED) return false;
    if (!(fold->mask = malloc(element_size))) return false;
    memset(fold->mask, 0xFF, fold->mask_size = element_size);
    while (gaps.count) {
        pj_elements gap = pj_array(pj_take(&gaps));
        int64_t offset = pj_integer(pj_take(&gap), -1), size = pj_integer(pj_take(&gap), -1);
        if (!below(offset, element_size) || !below(size, element_size - offset + 1)) return false;
        memset(fold->mask + offset, 0, size);
    }
    return true;
}

static bool add_factor(pj_fold *fold, pj_elements sizes, int64_t argument, int64_t bytes,
                       int64_t scale, int64_t shift) {
    fold->factors[fold->factor_count++] = (pj_factor){argument, bytes, scale, shift};
    return below(argument, sizes.count) && below((uint64_t)bytes - 1, 8);
}

static bool read_factors(pj_fold *fold, pj_bytes packed, pj_elements sizes, int64_t argument) {
    pj_elements factors = pj_array(pj_field(packed, "count_factors"));
    if (!(fold->factors = calloc(factors.count + 1, sizeof(pj_factor)))) return false;
    int64_t bytes = pj_integer(pj_field(packed, "count_bytes"), 0);
    if (!factors.count) return add_factor(fold, sizes, argument, bytes, 1, 0);
    while (factors.count) {
        pj_elements factor = pj_array(pj_take(&factors));
        int64_t n[4];
        for (int i = 0; i < 4; i++) n[i] = pj_integer(pj_take(&factor), -1);
        if (!add_factor(fold, sizes, n[0], n[1], n[2], n[3])) return false;
    }
    return true;
}

static bool read_writers(pj_fold *fold, pj_elements writers, pj_elements sizes) {
    if (writers.count && !(fold->writers = calloc(writers.count, sizeof *fold->writers)))
        return false;
    while (writers.count) {
        pj_elements place = pj_array(pj_take(&writers));
        int64_t argument = pj_integer(pj_take(&place), -1);
        int64_t offset = pj_integer(pj_take(&place), -1);
        if (!below(argument, sizes.count) || !below(offset, UINT32_MAX)) return false;
        fold->writers[fold->writer_count++] = (pj_pointer_place){argument, offset};
    }
    return true;
}

static void read_kind(pj_fold *fold, pj_bytes kind) {
    fold->is_signed = pj_bytes_are(kind, "int");
    if (fold->indirect) return;
    if (pj_bytes_are(kind, "float")) fold->kind = PJ_FLOAT_FOLD;
    if (fold->is_signed || pj_bytes_are(kind, "uint") || pj_bytes_are(kind, "bool"))
        fold->kind = PJ_INTEGER_FOLD;
}

static bool read_fold(pj_fold *fold, pj_bytes packed, pj_elements sizes) {
    int64_t argument = pj_integer(pj_field(packed, "argument"), -1),
            offset = pj_integer(pj_field(packed, "offset"), 0),
            size = pj_integer(pj_field(pj_field(packed, "type"), "size"), -1),
            count = pj_integer(pj_field(packed, "count"), 1),
            count_argument = pj_integer(pj_field(packed, "count_argument"), -1);
    bool counted = count_argument >= 0, indirect = pj_integer(pj_field(packed, "indirect"), 0);
    if (!below(argument, sizes.count) || !below(offset, UINT32_MAX) || !below(size, UINT32_MAX))
        return false;
    if (counted ? !indirect : !below(count, UINT32_MAX)) return false;
    *fold = (pj_fold){
        .argument = argument,
        .offset = offset,
        .size = counted ? (size_t)size : (size_t)size * count,
        .indirect = indirect,
        .name = pj_contents(pj_field(packed, "name")),
    };
    if (counted && !read_factors(fold, packed, sizes, count_argument)) return false;
    if (!read_writers(fold, pj_array(pj_field(packed, "writers")), sizes)) return false;
    read_kind(fold, pj_contents(pj_field(pj_field(packed, "type"), "kind")));
    if (!read_padding(fold, pj_array(pj_field(packed, "padding")), size)) return false;
    fold->plain_size = indirect || fold->mask ? 0 : fold->size;
    return fold->name.data;
}

bool pj_code_read(pj_code *code, const proteus_unit_v1 *unit, size_t index, pj_error *error) {
    pj_bytes item = pj_item_of(unit, index);
    pj_elements folds = pj_array(pj_field(item, "folds"));
    pj_elements axes = pj_array(pj_field(item, "reads_grid"));
    *code = (pj_code){
        .folds = calloc(folds.count + 1, sizeof(pj_fold)),
        .unit = unit,
        .generic = unit->functions[index].generic,
        .is_guessed = pj_integer(pj_field(item, "is_guessed"), 0),
        .uses_floats = pj_integer(pj_field(item, "uses_floats"), 0),
        .item = item,
        .name = pj_name_of(item),
        .imports = pj_array(pj_field(item, "imports")),
        .argument_sizes = pj_array(pj_field(item, "argument_sizes")),
    };
    if (!code->folds) return pj_fail(error, "out of memory");
    bool fine = folds.next.data && code->imports.count == unit->functions[index].import_count;
    if (fine) pj_sha256(item.data, item.size, code->digest);
    fine = fine && has_digest(unit, index, code->digest) && leave_names_out(item, code->digest);
    while (fine && folds.count) {
        pj_fold *fold = &code->folds[code->fold_count++];
        fine = read_fold(fold, pj_take(&folds), code->argument_sizes);
    }
    if (!fine) {
        pj_code_release(code);
        return pj_fail(error, "its embedded code is damaged, or newer than the runtime that was "
                              "linked; compile and link with one release of proteus-cc");
    }
    for (int axis = 0; axis < 3; axis++) code->reads_grid[axis] = pj_integer(pj_take(&axes), 0);
    return true;
}

void pj_code_release(pj_code *code) {
    while (code->fold_count) {
        pj_fold *fold = &code->folds[--code->fold_count];
        free(fold->mask);
        free(fold->factors);
        free(fold->writers);
    }
    free(code->folds);
    code->folds = NULL;
}
