#include "stage.h"

#include <stdlib.h>

#include "serving.h"

enum { ARGUMENT_ALIGNMENT = 16, MOST_ATTRIBUTES = 16 };

static bool is_footprint(const pj_behaviour *behaviour, int argument, size_t offset) {
    for (size_t i = 0; i < behaviour->footprint_count; i++) {
        pj_pointer each = behaviour->footprints[i].pointer;
        if (each.argument == argument && each.offset == offset) return true;
    }
    return false;
}

/* Any word that points into a copied allocation moves, as the end of a range has to move with its
   start. -1 if it stays. */
static int region_of(const pj_program_stage *s, uintptr_t word, bool is_followed) {
    for (int i = 0; i < s->stage.count; i++)
        if (word >= s->allocations[i].low && word < s->allocations[i].high) return i;
    pj_extent other;
    for (int i = 0; i < s->stage.count; i++)
        if (word == s->allocations[i].high && !(is_followed && pj_find_allocation(word, &other)))
            return i;
    return -1;
}

/* The caller frees the result, which starts with the pointers to the arguments. */
static void **moved_arguments(const pj_program_stage *s, const intptr_t *shifts) {
    pj_elements sizes = s->placement->site.code.argument_sizes, rest = sizes;
    size_t count = sizes.count, room = ARGUMENT_ALIGNMENT * (count + 1), used = room;
    while (rest.count) room += pj_integer(pj_take(&rest), 0) + ARGUMENT_ALIGNMENT;
    void **made = malloc(room);
    for (size_t i = 0; made && i < count; i++) {
        size_t size = pj_integer(pj_take(&sizes), 0);
        char *copy = made[i] = memcpy((char *)made + used, s->arguments[i], size);
        used += size + -size % ARGUMENT_ALIGNMENT;
        for (size_t at = 0; at + 8 <= size; at += 8) {
            uintptr_t word = pj_load_word(copy + at, 8);
            int region = region_of(s, word, is_footprint(s->behaviour, i, at));
            if (region >= 0) memcpy(copy + at, &(uintptr_t){word + shifts[region]}, 8);
        }
    }
    return made;
}

/* Any other attribute may record an event, or tie the launch to another. */
static bool is_kept(int id) {
    return id == PJ_LAUNCH_COOPERATIVE || id == PJ_LAUNCH_CLUSTER || id == PJ_LAUNCH_CARVEOUT ||
           id == PJ_LAUNCH_SHARED_MODE;
}

static bool launch(pj_stage *stage, void *code, const intptr_t *shifts) {
    const pj_program_stage *s = (pj_program_stage *)stage;
    pj_kernel_variant *variant = code;
    pj_launch_config own = *s->config;
    pj_launch_attribute attributes[MOST_ATTRIBUTES];
    if (variant && !pj_serves(s->placement, variant, s->config, s->arguments, &own)) return false;
    own.attributes = attributes, own.attribute_count = 0;
    for (unsigned i = 0; s->config->attributes && i < s->config->attribute_count; i++)
        if (is_kept(s->config->attributes[i].id) && own.attribute_count < MOST_ATTRIBUTES)
            attributes[own.attribute_count++] = s->config->attributes[i];
    void **arguments = moved_arguments(s, shifts);
    bool is_launched =
        arguments &&
        !pj_launch_directly(variant ? variant->function : s->placement->generic, &own, arguments);
    free(arguments);
    return is_launched;
}

static void remove_region(pj_program_stage *s, int i) {
    int later = --s->stage.count - i;
    memmove(&s->stage.regions[i], &s->stage.regions[i + 1], later * sizeof *s->stage.regions);
    memmove(&s->allocations[i], &s->allocations[i + 1], later * sizeof *s->allocations);
}

/* Keeps them in order. One allocation has one region, which spans all that is touched of it. */
static bool add_region(pj_program_stage *s, pj_region region, pj_extent allocation) {
    pj_region *regions = s->stage.regions;
    int i = 0;
    while (i < s->stage.count && s->allocations[i].low < allocation.low) i++;
    if (i < s->stage.count && s->allocations[i].low == allocation.low) {
        if (regions[i].low < region.low) region.low = regions[i].low;
        if (regions[i].high > region.high) region.high = regions[i].high;
        if (region.float_bytes < 0) region.float_bytes = regions[i].float_bytes;
        else if (regions[i].float_bytes >= 0 && regions[i].float_bytes != region.float_bytes)
            region.float_bytes = 0;
        remove_region(s, i);
    }
    int later = s->stage.count - i;
    if (s->stage.count++ == PJ_MOST_REGIONS) return false;
    memmove(&regions[i + 1], &regions[i], later * sizeof *regions);
    memmove(&s->allocations[i + 1], &s->allocations[i], later * sizeof *s->allocations);
    regions[i] = region;
    s->allocations[i] = allocation;
    return true;
}

/* A footprint that reaches back into the allocation before gives two regions, which touch. It
   seldom writes there, so it leaves to others whether that one holds sums. */
static bool add_footprint(pj_program_stage *s, uintptr_t pointer, pj_extent touched,
                          pj_extent allocations, int float_bytes) {
    if (allocations.low < pointer && pointer < allocations.high) {
        pj_extent own;
        if (pj_find_allocation(pointer, &own) && own.low == pointer) {
            uintptr_t end = touched.high > pointer ? touched.high : pointer + 1;
            return add_region(s, (pj_region){touched.low, pointer, float_bytes ?: -1},
                              (pj_extent){allocations.low, pointer}) &&
                   add_region(s, (pj_region){pointer, end, float_bytes}, own);
        }
    }
    return add_region(s, (pj_region){touched.low, touched.high, float_bytes}, allocations);
}

static bool has_moved(const pj_program_stage *s, uintptr_t pointer, pj_extent allocations) {
    for (int i = 0; i < s->stage.count; i++)
        if (allocations.low < s->allocations[i].high && s->allocations[i].low < allocations.high)
            return true;
    return region_of(s, pointer, true) >= 0;
}

/* What is written comes first. Whatever is read of the same allocations then has to be copied too,
   and that may bring in more of them. */
static bool find_regions(pj_program_stage *s) {
    size_t count = s->behaviour->footprint_count;
    bool is_added[count + 1], has_grown = true;
    memset(is_added, 0, sizeof is_added);
    while (has_grown) {
        has_grown = false;
        for (size_t i = 0; i < count; i++) {
            const pj_footprint *each = &s->behaviour->footprints[i];
            if (is_added[i] || each->pointer.argument == PJ_VARIABLE) continue;
            uintptr_t pointer = pj_address_at(s->placement, each->pointer, s->arguments);
            pj_extent touched, allocations;
            bool is_known = pj_locate(each, pointer, each->is_written, &touched, &allocations);
            if (!each->is_written && !has_moved(s, pointer, allocations)) continue;
            is_added[i] = has_grown = true;
            int floats = each->is_written ? each->float_bytes : -1;
            if (!is_known || each->pointer.offset % 8 ||
                (touched.low < touched.high &&
                 !add_footprint(s, pointer, touched, allocations, floats)))
                return false;
        }
    }
    for (int i = 0; i < s->stage.count; i++)
        if (s->stage.regions[i].float_bytes < 0) s->stage.regions[i].float_bytes = 0;
    return true;
}

/* An address that is folded into the code cannot move. */
static bool folds_moved_address(const pj_program_stage *s) {
    const pj_code *code = &s->placement->site.code;
    for (size_t i = 0; i < code->fold_count; i++) {
        const pj_fold *fold = &code->folds[i];
        const char *argument = s->arguments[fold->argument];
        size_t end = fold->indirect ? 0 : fold->offset + fold->size;
        for (size_t at = fold->offset + -fold->offset % 8; at + 8 <= end; at += 8)
            if (region_of(s, pj_load_word(argument + at, 8), false) >= 0) return true;
    }
    return false;
}

bool pj_stage_set(pj_program_stage *s, const pj_placement *placement,
                  const pj_launch_config *config, void *const *arguments,
                  const pj_behaviour *behaviour) {
    s->stage = (pj_stage){placement->workspace, config->stream, .launch = launch};
    s->placement = placement, s->config = config;
    s->arguments = arguments, s->behaviour = behaviour;
    bool has_arguments = arguments || !placement->site.code.argument_sizes.count;
    return has_arguments && !behaviour->obstacle.size && pj_footprints_cover(config) &&
           find_regions(s) && !folds_moved_address(s);
}
