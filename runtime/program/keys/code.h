/* What the runtime reads of a NativeCode (proteus_py/core/native.py). */
#pragma once

#include "../../support/error.h"
#include "../../support/msgpack.h"
#include "../program.h"
#include "../../support/sha256.h"

/* An integer argument of `bytes` bytes, times `scale`, plus `shift`. */
typedef struct {
    size_t argument;
    int bytes;
    int64_t scale, shift;
} pj_factor;

/* Where a pointer lies among a kernel's arguments. */
typedef struct {
    size_t argument, offset;
} pj_pointer_place;

typedef enum { PJ_OTHER_FOLD, PJ_INTEGER_FOLD, PJ_FLOAT_FOLD } pj_fold_kind;

typedef struct {
    size_t argument, offset;
    size_t plain_size; /* `size` if the bytes can be taken as they lie in the argument, or else 0 */
    size_t size;       /* of the value; or of one element, if arguments give the count */
    bool indirect;     /* the argument points to it */
    pj_factor *factors; /* their product is the count */
    size_t factor_count;
    pj_pointer_place *writers; /* the kernel writes through these */
    size_t writer_count;
    uint8_t *mask; /* of one element, with zeros for its padding; null if it has none */
    size_t mask_size;
    pj_bytes name;
    pj_fold_kind kind;
    bool is_signed;
    _Atomic bool was_too_large;
} pj_fold;

/* Its bytes lie in the program's bundle. */
typedef struct {
    pj_fold *folds;
    size_t fold_count;
    bool reads_grid[3];
    bool is_guessed; /* proteus-cc chose its folds */
    bool calls_own_libm;
    bool uses_floats; /* in a way that depends on the thread's modes */
    const proteus_unit_v1 *unit;
    const void *generic; /* the same for all builds of a kernel */
    pj_bytes item, name;
    pj_elements imports, argument_sizes;
    uint8_t digest[PJ_DIGEST_BYTES]; /* as in proteus_py/core/code_digest.py */
} pj_code;

/* The packed NativeCode of one function, or nothing if the bundle cannot be read. */
pj_bytes pj_item_of(const proteus_unit_v1 *unit, size_t index);

/* Its name, or a stand-in for messages. */
pj_bytes pj_name_of(pj_bytes item);

bool pj_code_read(pj_code *code, const proteus_unit_v1 *unit, size_t index, pj_error *error);
void pj_code_release(pj_code *code);
