/* A kernel that has an effect, on the fake toolkit. Each launch is checked to have had that effect
   once, whatever else was run on copies. Prints what ran last. */
#include <assert.h>

#include <proteus/runtime.h>

#include "scenarios.h"

KERNEL(stepping, 4, 16); /* adds the first number of a table to its output */

static int n = 3, *pointers[] = {fake_device_memory, fake_output};
static long on_copies;

static bool folds_other_table(const char *text, const int *table) {
    const char *folded = strstr(text, "table=");
    return folded && atoi(folded + strlen("table=")) != *table;
}

/* Code whose text has the word RACE in it gives another result. */
static void step(fake_function *function, void **arguments) {
    int **given = arguments[1];
    const char *text = function->kernel->text, *race = getenv("RACE");
    if (folds_other_table(text, given[0])) *function->stale = 1;
    on_copies += given[1] != pointers[1];
    *given[1] += *given[0] + (race && strstr(text, race));
}

static const char *launch(int times, unsigned blocks) {
    for (int i = 0; i < times; i++) {
        int expected = *pointers[1] + *pointers[0];
        assert(!cudaLaunchKernel(&stepping, X(blocks), X(32), (void *[]){&n, pointers}, 0, 0));
        assert(*pointers[1] == expected && !fake_allocations && !fake_synchronized);
        assert(proteus_wait(-1));
    }
    return fake_last()->function->kernel->text;
}

static void repeats(void) {
    puts(launch(atoi(getenv("LAUNCHES")), 1000));
    printf("%ld\n%ld\n", on_copies, fake_overlaps);
}

static void short_of_memory(void) {
    fake_free_bytes = 4 << 20;
    repeats();
}

static void allocations(void) {
    void *made;
    repeats();
    assert(on_copies && !cudaMalloc(&made, fake_free_bytes) && cudaGetLastError() == cudaSuccess);
    assert(cudaMalloc(&made, fake_free_bytes + 1) == cudaErrorMemoryAllocation);
}

static void behind_other_work(void) {
    fake_polls_left = 100;
    repeats();
}

static void one_change(void) {
    assert(strstr(launch(3000, 1000), "table=1,"));
    fake_device_memory[0] = 7;
    repeats();
}

static void many_changes(void) {
    assert(strstr(launch(3000, 1000), "table=1,"));
    for (int i = 0; i < 10; i++) fake_device_memory[0]++, launch(50, 1000);
    repeats();
}

static void restless_table(void) {
    for (int i = 0; i < 3000; i++)
        fake_device_memory[0]++, assert(!strstr(launch(1, 1000), "table="));
    repeats();
}

static bool is_folded_as_it_is(const char *text) {
    return strstr(text, "n=3") && !strstr(text, "warps=");
}

static void other_launches(void) {
    assert(strstr(launch(3000, 1000), "warps="));
    assert(is_folded_as_it_is(launch(5, 999)));
    pointers[0] = fake_output + 1;
    assert(is_folded_as_it_is(launch(5, 1000)));
    pointers[0] = fake_device_memory;
    repeats();
}

int main(int count, char **words) {
    REGISTER(stepping, STEPPING, 1);
    fake_device_memory[0] = 1;
    fake_effect = step;
    fake_duration = duration_of;
    SCENARIO(repeats);
    SCENARIO(short_of_memory);
    SCENARIO(allocations);
    SCENARIO(behind_other_work);
    SCENARIO(one_change);
    SCENARIO(many_changes);
    SCENARIO(restless_table);
    SCENARIO(other_launches);
    return 2;
}
