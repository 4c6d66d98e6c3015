#include "behaviour.h"

#include <stdlib.h>
#include <string.h>

static int64_t number(pj_bytes packed, const char *name) {
    return pj_integer(pj_field(packed, name), 0);
}

static pj_pointer pointer_in(pj_bytes packed) {
    return (pj_pointer){number(packed, "argument"), number(packed, "offset")};
}

/* Only the bytes of the value, which otherwise run to the end of the message. */
static pj_bytes alone(pj_bytes value) {
    pj_elements rest = {value, 1};
    pj_take(&rest);
    return (pj_bytes){value.data, value.size - rest.next.size};
}

/* Each copy is aligned, as a cubin has to be. */
static pj_bytes kept(pj_bytes bytes) {
    uint8_t *copy = bytes.size ? malloc(bytes.size) : NULL;
    return copy ? (pj_bytes){memcpy(copy, bytes.data, bytes.size), bytes.size} : (pj_bytes){0};
}

const pj_behaviour *pj_behaviour_in(pj_bytes compiled) {
    pj_bytes packed = pj_field(compiled, "behaviour");
    pj_elements footprints = pj_array(pj_field(packed, "footprints"));
    pj_behaviour *made = calloc(1, sizeof *made + footprints.count * sizeof *made->footprints);
    if (!made) return NULL;
    pj_bytes obstacle = pj_contents(pj_field(packed, "obstacle"));
    if ((made->obstacle = kept(obstacle)).size != obstacle.size) return free(made), NULL;
    made->comparer = kept(pj_contents(pj_field(compiled, "comparer")));
    made->needs_apart = number(packed, "needs_apart");
    made->is_guarded = number(packed, "is_guarded");
    while (footprints.count) {
        pj_bytes each = pj_take(&footprints);
        made->footprints[made->footprint_count++] = (pj_footprint){
            pointer_in(each),           number(each, "low"),         number(each, "high"),
            number(each, "is_written"), number(each, "is_backward"), number(each, "alignment"),
            number(each, "float_bytes")};
    }
    pj_elements tables = pj_array(pj_field(packed, "tables"));
    while (tables.count && made->table_count < PJ_MOST_TABLES) {
        pj_bytes each = kept(alone(pj_take(&tables)));
        if (!each.data) return NULL;
        made->tables[made->table_count++] = (pj_memory_table){pointer_in(each),
                                                              number(each, "start"),
                                                              number(each, "size"),
                                                              number(each, "unit"),
                                                              number(each, "is_open"),
                                                              pj_array(pj_field(each, "holes")),
                                                              each};
    }
    return made;
}
