#include "candidate.h"

#include <string.h>

enum { FEWEST_REGISTERS = 24, MOST_REGISTERS = 255, MOST_BLOCKS = 32 };

static const char *const CONSTANTS[] = {"generic", "folded", "fold=integers", "fold=floats",
                                        "fold=shape"};
static const char *const UNROLLING[] = {"", "unroll=less", "unroll=more"};

bool pj_candidate_is_valid(pj_candidate c) {
    if (c.constants == PJ_GENERIC) return memcmp(&c, &(pj_candidate){0}, sizeof c) == 0;
    return c.constants <= PJ_SHAPE && c.unrolling <= PJ_UNROLL_MORE &&
           c.min_blocks <= MOST_BLOCKS && (!c.max_registers || c.max_registers >= FEWEST_REGISTERS);
}

static void add_word(char *name, const char *word, int number) {
    if (*name) strcat(name, "+");
    strcat(name, word);
    if (number) sprintf(name + strlen(name), "%d", number);
}

static void add_tuning(pj_candidate c, char *name) {
    if (c.max_registers) add_word(name, "registers=", c.max_registers);
    if (c.min_blocks) add_word(name, "blocks=", c.min_blocks);
    if (c.unrolling) add_word(name, UNROLLING[c.unrolling], 0);
    if (c.unswitches) add_word(name, "unswitch", 0);
}

void pj_candidate_tuning(pj_candidate c, char tuning[PJ_CANDIDATE_NAME_BYTES]) {
    *tuning = '\0';
    add_tuning(c, tuning);
}

void pj_candidate_name(pj_candidate c, char name[PJ_CANDIDATE_NAME_BYTES]) {
    strcpy(name, c.constants == PJ_FOLDED ? "" : CONSTANTS[c.constants]);
    add_tuning(c, name);
    if (!*name) strcpy(name, CONSTANTS[PJ_FOLDED]);
}

static bool take(const char **text, const char *word) {
    size_t size = strlen(word);
    return strncmp(*text, word, size) == 0 && (*text += size);
}

static bool take_number(const char **text, uint8_t *number) {
    int value = 0;
    while (**text >= '0' && **text <= '9' && value <= MOST_REGISTERS)
        value = 10 * value + *(*text)++ - '0';
    *number = value;
    return value && value <= MOST_REGISTERS;
}

static bool take_word(const char **text, pj_candidate *c) {
    for (int i = PJ_GENERIC; i <= PJ_SHAPE; i++)
        if (take(text, CONSTANTS[i])) return c->constants = i, true;
    for (int i = PJ_UNROLL_LESS; i <= PJ_UNROLL_MORE; i++)
        if (take(text, UNROLLING[i])) return c->unrolling = i, true;
    if (take(text, "registers=")) return take_number(text, &c->max_registers);
    if (take(text, "blocks=")) return take_number(text, &c->min_blocks);
    return (c->unswitches = take(text, "unswitch"));
}

static bool parse(const char *text, const char *end, pj_candidate *c) {
    *c = (pj_candidate){.constants = PJ_FOLDED};
    do
        if (!take_word(&text, c)) return false;
    while (take(&text, "+"));
    return text + strspn(text, " \t\n") == end && pj_candidate_is_valid(*c);
}

/* A C++ name may hold commas and colons, so a pin ends only where a candidate does. */
bool pj_candidate_pinned(const char *pins, const char *kernel, bool *is_pinned,
                         pj_candidate *candidate) {
    bool is_named = *is_pinned = false;
    for (const char *end = pins; pins && *(pins += strspn(pins, " \t\n")); end++) {
        end = strchrnul(end > pins ? end : pins, ',');
        const char *colon = memrchr(pins, ':', end - pins);
        pj_candidate parsed;
        if (colon == pins || !parse(colon ? colon + 1 : pins, end, &parsed)) {
            if (*end && memchr(pins, '<', end - pins)) continue;
            return false;
        }
        size_t size = colon ? (size_t)(colon - pins) : 0;
        if (colon ? kernel && strlen(kernel) == size && !memcmp(kernel, pins, size) : !is_named) {
            *candidate = parsed;
            *is_pinned = true;
            is_named = colon;
        }
        pins = *end ? end + 1 : NULL;
    }
    return true;
}
