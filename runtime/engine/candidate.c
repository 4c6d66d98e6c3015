#include "candidate.h"

#include <stddef.h>
#include <string.h>

/* The words of a name, in their order there. Users and stored results hold them, so none may change
   its meaning. A word sets its field to `least`; if it has a `most`, a number follows it. */
static const struct word {
    const char *text;
    uint8_t field, least, most;
} WORDS[] = {
#define FIELD(name) offsetof(pj_candidate, name)
    {"generic", FIELD(constants), PJ_GENERIC, 0},
    {"folded", FIELD(constants), PJ_FOLDED, 0},
    {"fold=integers", FIELD(constants), PJ_INTEGERS, 0},
    {"fold=floats", FIELD(constants), PJ_FLOATS, 0},
    {"fold=shape", FIELD(constants), PJ_SHAPE, 0},
    {"tables", FIELD(folds_tables), true, 0},
    {"noalias", FIELD(has_no_alias), true, 0},
    {"warps=", FIELD(warps), 1, 32},
    {"width=", FIELD(width), 1, 128},
    {"lanes=y", FIELD(has_lanes_along_y), true, 0},
    {"loop=", FIELD(loop), 2, 64},
    {"interleave=", FIELD(interleave), 2, 8},
    {"along=y", FIELD(work_axis), 1, 0},
    {"along=z", FIELD(work_axis), 2, 0},
    {"vectors", FIELD(has_vectors), true, 0},
    {"registers=", FIELD(max_registers), 24, 255},
    {"blocks=", FIELD(min_blocks), 1, 32},
    {"unroll=less", FIELD(unrolling), PJ_UNROLL_LESS, 0},
    {"unroll=more", FIELD(unrolling), PJ_UNROLL_MORE, 0},
    {"unswitch", FIELD(unswitches), true, 0},
    {"usage=", FIELD(register_usage), 1, 10},
    {"spill=shared", FIELD(spills_to_shared), true, 0},
    {"overlap", FIELD(overlaps), true, 0},
    {"effort=medium", FIELD(effort), PJ_MEDIUM, 0},
    {"effort=low", FIELD(effort), PJ_LOW, 0},
    {0},
};

static uint8_t *field_for(const struct word *word, pj_candidate *c) {
    return (uint8_t *)c + word->field;
}

static bool spells(const struct word *word, int value) {
    return value >= word->least && value <= (word->most ?: word->least);
}

/* Every field that is set has a word, and the generic kernel has no others. */
bool pj_candidate_is_valid(pj_candidate c) {
    for (const struct word *word = WORDS; c.constants != PJ_GENERIC && word->text; word++)
        if (word->field != FIELD(constants) && spells(word, *field_for(word, &c)))
            *field_for(word, &c) = 0;
    return c.constants <= PJ_SHAPE &&
           !memcmp(&c, &(pj_candidate){.constants = c.constants}, sizeof c);
}

static void spell(pj_candidate c, bool names_constants, char *name) {
    char *end = name;
    *end = '\0';
    for (const struct word *word = WORDS; word->text; word++) {
        int value = *field_for(word, &c);
        if (!spells(word, value) || (word->field == FIELD(constants) && !names_constants)) continue;
        end += sprintf(end, "%s%s", end > name ? "+" : "", word->text);
        if (word->most) end += sprintf(end, "%d", value);
    }
}

void pj_candidate_tuning(pj_candidate c, char tuning[PJ_CANDIDATE_NAME_BYTES]) {
    spell(c, false, tuning);
}

/* "folded" goes without saying where there is another word. */
void pj_candidate_name(pj_candidate c, char name[PJ_CANDIDATE_NAME_BYTES]) {
    spell(c, c.constants != PJ_FOLDED, name);
    if (!*name) spell(c, true, name);
}

static bool take(const char **text, const char *word) {
    size_t size = strlen(word);
    return strncmp(*text, word, size) == 0 && (*text += size);
}

static bool take_word(const char **text, pj_candidate *c) {
    const struct word *word = WORDS;
    while (word->text && !take(text, word->text)) word++;
    int value = word->most ? 0 : word->least;
    while (word->most && **text >= '0' && **text <= '9' && value <= word->most)
        value = 10 * value + *(*text)++ - '0';
    *field_for(word, c) = value;
    return word->text && spells(word, value);
}

static bool parse(const char *text, const char *end, pj_candidate *c) {
    *c = (pj_candidate){.constants = PJ_FOLDED};
    do
        if (!take_word(&text, c)) return false;
    while (take(&text, "+"));
    return text + strspn(text, " \t\n") == end && pj_candidate_is_valid(*c);
}

bool pj_candidate_named(const char *name, pj_candidate *candidate) {
    return parse(name, name + strlen(name), candidate);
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
