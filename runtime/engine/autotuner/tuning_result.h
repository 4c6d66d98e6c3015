/* What a search starts from, and what it has found. */
#pragma once

#include "../candidate.h"
#include "evidence.h"

/* Candidates are known by their index. */
enum { PJ_GENERIC_INDEX, PJ_FOLDED_INDEX, PJ_MOST_CANDIDATES = 24, PJ_MOST_TIMED = 64 };

typedef struct {
    bool has_integers, has_floats; /* among the folded scalars */
    bool has_tables;               /* that are folded; it matters if the fold is trusted */
    bool eager;                    /* the full fold is built before any time has been measured */
    bool thorough;                 /* tuning: neither compiles nor trials have to be repaid */
    bool is_one_of_many;           /* of its kernel's keys that are being tuned */
    int block_threads;             /* 0 on a CPU, or if the block's size is not folded */
    double overhead; /* seconds that any specialization adds to a launch, and no timing shows */
    int block_width, multiprocessors;
    float blocks; /* in the key's first launch; 0 on a CPU */
} pj_traits;

/* A tuning result holds for launches with about as many blocks, so this goes into its key. */
static inline int pj_size_class(float blocks) {
    return blocks < 1 ? 0 : (64 - __builtin_clzll((uint64_t)blocks)) / 2;
}

/* The Hint of proteus_py/core/behaviour.py, which describes them. */
enum {
    PJ_MAY_RESIZE = 1,
    PJ_MAY_RESHAPE = 2,
    PJ_MAY_LOOP = 4,
    PJ_MAY_INTERLEAVE = 8,
    PJ_MAY_OVERLAP = 16,
    PJ_USES_Y = 32,
    PJ_IS_TRANSPOSED = 64,
    PJ_HAS_ALIASES = 128,
    PJ_HAS_RUNS = 256,
    PJ_IS_NARROW = 512,
    PJ_HAS_TABLES = 1024,
};

/* Whether code is known to give the generic kernel's results, which it may not if the kernel has a
   data race. Only in the first two states does it run on the program's own memory. */
typedef enum { PJ_PROVED, PJ_AGREES, PJ_UNCHECKED, PJ_UNCHECKABLE, PJ_DIFFERS } pj_safety;

static inline pj_safety pj_safety_of(bool needs_check, bool can_be_checked) {
    return !needs_check ? PJ_PROVED : can_be_checked ? PJ_UNCHECKED : PJ_UNCHECKABLE;
}

typedef enum {
    PJ_UNTIMED,
    PJ_BASELINE,
    PJ_SURVEY,
    PJ_WARM_UP,
    PJ_ALONE,
    PJ_PAIRED,
    PJ_CHECK,     /* for drift */
    PJ_COMPARISON /* on copies, while other code serves the launch itself */
} pj_purpose;

/* One launch. Unless it is untimed, it has to be reported. */
typedef struct {
    int8_t index; /* -1 if no candidate is ready */
    uint8_t purpose, best;
    bool is_burst; /* it is timed together with the launches that follow */
    uint32_t pair;
} pj_turn;

typedef struct {
    pj_candidate candidate;
    uint8_t is_out, was_built, was_varied, has_no_loop;
    uint8_t attempts; /* at a build that did not end well, or before the program did */
    uint8_t registers, has_spills, safety, lost_comparisons;
    uint16_t instructions, hints;
    float time; /* over the generic kernel's; 0 until it has been judged */
    float compile_seconds;
    uint64_t fingerprint;
    pj_evidence evidence; /* against the present best candidate */
} pj_result_entry;

/* What outlives the process. It holds no pointer. */
typedef struct {
    uint8_t count, best, is_settled, is_thorough;
    uint32_t runs, pairs, reopenings;
    uint32_t period;   /* of its work, in launches; 0 until a survey has looked for one */
    uint64_t launches; /* in the latest run */
    double seconds;    /* spent in the kernel, over all runs */
    pj_recent times;   /* of the best candidate */
    pj_noise noise;
    pj_turn owed; /* the second launch of a pair */
    pj_turn half; /* the first of a pair, once it has been reported */
    float half_seconds;
    pj_result_entry entries[PJ_MOST_CANDIDATES];
} pj_tuning_result;

/* A result is stored as its bytes. This goes into its key, and changes with the layout above. */
#define PJ_RESULT_FORMAT "verdict 3"

/* False if the bytes are not those of a tuning result. */
bool pj_result_read(pj_tuning_result *result, const void *bytes, size_t size);

/* Whether to keep the one that another process has stored meanwhile. */
bool pj_result_outranks(const pj_tuning_result *stored, const pj_tuning_result *ours);

/* The fastest of those that may run and that `is_allowed`, if it is not null. */
int pj_result_fastest(const pj_tuning_result *result, bool (*is_allowed)(pj_candidate));

/* Of one launch; 0 unless it has been measured. */
double pj_seconds_of(const pj_tuning_result *result, int index);

/* Members of a JSON object: "settled", "winner", and "seconds", which has the time of a launch for
   each candidate that has been measured. */
void pj_result_print(FILE *file, const pj_tuning_result *result);

/* This machine's, as pj_cuda_model gives a GPU's. */
const char *pj_cpu_model(void);
