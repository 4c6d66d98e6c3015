#include "footprints.h"

enum { MOST_THREADS = 1 << 30 }; /* along one axis, as in proteus_py/core/behaviour.py */

/* A pointer so near the end of an allocation may be meant for the next, as in 1-based indexing. */
enum { NEAR_THE_END = 4096 };

bool pj_find_allocation(uintptr_t address, pj_extent *allocation) {
    size_t size;
    if (pj_driver.cuPointerGetAttribute(&allocation->low, PJ_POINTER_RANGE_START, address) != 0 ||
        pj_driver.cuPointerGetAttribute(&size, PJ_POINTER_RANGE_SIZE, address) != 0)
        return false;
    allocation->high = allocation->low + size;
    return true;
}

uintptr_t pj_address_at(const pj_placement *placement, pj_pointer pointer, void *const *arguments) {
    if (pointer.argument == PJ_VARIABLE) return (uintptr_t)placement->imports[pointer.offset];
    return pj_load_word((const char *)arguments[pointer.argument] + pointer.offset, 8);
}

static pj_extent reach_of(const pj_footprint *footprint, uintptr_t pointer) {
    int64_t low = pointer + footprint->low, high = pointer + footprint->high;
    return (pj_extent){low > 0 ? low : 0, high > 0 ? high : 0};
}

/* A kernel's pointer stays within its allocation, but may start just past the end, where the next
   one may begin. Unless it `is_wary`, that is believed only of a kernel that is seen to go back. */
bool pj_locate(const pj_footprint *footprint, uintptr_t pointer, bool is_wary, pj_extent *touched,
               pj_extent *allocations) {
    pj_extent before, *own = allocations;
    *touched = reach_of(footprint, pointer);
    if (!pointer) return *touched = *own = (pj_extent){0}, true;
    if (!pj_find_allocation(pointer, own)) *own = (pj_extent){pointer, pointer};
    bool may_go_back = footprint->low < 0 && (is_wary || footprint->is_backward);
    if (pointer == own->low && may_go_back && pj_find_allocation(pointer - 1, &before))
        own->low = before.low;
    else if (own->low == own->high || (pointer != own->low && own->high - pointer < NEAR_THE_END &&
                                       touched->high > own->high))
        return false;
    if (own->low > touched->low) touched->low = own->low;
    if (own->high < touched->high) touched->high = own->high;
    return true;
}

bool pj_footprints_cover(const pj_launch_config *config) {
    return (uint64_t)config->grid.x * config->block.x <= MOST_THREADS;
}

static bool meet(pj_extent a, pj_extent b) { return a.low < b.high && b.low < a.high; }

static bool are_readable(const pj_placement *placement, const pj_behaviour *behaviour,
                         void *const *arguments) {
    for (size_t i = 0; behaviour->is_guarded && i < behaviour->table_count; i++) {
        const pj_memory_table *table = &behaviour->tables[i];
        uintptr_t start = pj_address_at(placement, table->pointer, arguments) + table->start;
        pj_extent allocation;
        if (table->pointer.argument != PJ_VARIABLE &&
            (start % table->unit || !pj_find_allocation(start, &allocation) ||
             start + table->size > allocation.high))
            return false;
    }
    return true;
}

/* The driver is asked only where an index has no useful bounds, as when it is loaded. */
bool pj_footprints_hold(const pj_placement *placement, const pj_behaviour *behaviour,
                        const pj_launch_config *config, void *const *arguments) {
    const pj_footprint *all = behaviour->footprints;
    size_t count = behaviour->footprint_count;
    if (!count || !arguments) return !count;
    pj_extent spans[count], allocations;
    uintptr_t pointers[count];
    bool was_asked[count];
    for (size_t i = 0; i < count; i++) {
        pointers[i] = pj_address_at(placement, all[i].pointer, arguments);
        if (pointers[i] & (all[i].alignment - 1)) return false;
        spans[i] = reach_of(&all[i], pointers[i]);
        was_asked[i] = false;
        for (size_t k = 0; k < i; k++)
            while ((all[i].is_written || all[k].is_written) && meet(spans[i], spans[k])) {
                bool is_longer = spans[i].high - spans[i].low > spans[k].high - spans[k].low;
                size_t next = was_asked[k] || (is_longer && !was_asked[i]) ? i : k;
                if (was_asked[next]) return false;
                was_asked[next] = true;
                pj_locate(&all[next], pointers[next], false, &spans[next], &allocations);
            }
    }
    return pj_footprints_cover(config) && are_readable(placement, behaviour, arguments);
}
