#include <proteus/runtime.h>

static int calls;

__attribute__((annotate("jit", 1))) int count_by(int step) { return calls += step; }

int launches(void) { return (int)proteus_stats(NULL).launches; }
