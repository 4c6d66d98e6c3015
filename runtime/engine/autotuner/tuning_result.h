/* What a search starts from, and what it has found. */
#pragma once

#include "../candidate.h"
#include "evidence.h"

/* Candidates are known by their index. */
enum { PJ_GENERIC_INDEX, PJ_FOLDED_INDEX, PJ_MOST_CANDIDATES = 16, PJ_MOST_TIMED = 64 };

typedef struct {
    bool has_integers, has_floats; /* among the folded scalars */
    bool has_tables;               /* that are folded; it matters if the fold is trusted */
    bool eager;                    /* the full fold is built before any time has been measured */
    bool thorough;                 /* tuning: neither compiles nor trials have to be repaid */
    int block_threads;             /* 0 on a CPU, or if the block's size is not folded */
    double overhead; /* seconds that any specialization adds to a launch, and no timing shows */
} pj_traits;

typedef enum {
    PJ_UNTIMED,
    PJ_BASELINE,
    PJ_SURVEY,
    PJ_WARM_UP,
    PJ_ALONE,
    PJ_PAIRED,
    PJ_CHECK
} pj_purpose;

/* One launch. Unless it is untimed, it has to be reported. */
typedef struct {
    int8_t index; /* -1 if no candidate is ready */
    uint8_t purpose, best;
    uint32_t pair;
} pj_turn;

typedef struct {
    pj_candidate candidate;
    uint8_t is_out, was_built, was_varied, has_no_loop;
    uint8_t attempts; /* at a build that did not end well, or before the program did */
    uint8_t registers;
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
#define PJ_RESULT_FORMAT "verdict 2"

/* False if the bytes are not those of a tuning result. */
bool pj_result_read(pj_tuning_result *result, const void *bytes, size_t size);

/* Whether to keep the one that another process has stored meanwhile. */
bool pj_result_outranks(const pj_tuning_result *stored, const pj_tuning_result *ours);

/* Of one launch; 0 unless it has been measured. */
double pj_seconds_of(const pj_tuning_result *result, int index);

/* Members of a JSON object: "settled", "winner", and "seconds", which has the time of a launch for
   each candidate that has been measured. */
void pj_result_print(FILE *file, const pj_tuning_result *result);

/* This machine's, as pj_cuda_model gives a GPU's. */
const char *pj_cpu_model(void);
