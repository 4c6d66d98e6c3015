// Each argument is a modulus to call with, or one of the words below.
#include <proteus/runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#ifndef STEP
#define STEP 1
#endif
#ifndef LAST
#define LAST 3
#endif

static const long WEIGHTS[] = {1, 2, LAST};

namespace inner {
static long next(long x) { return x + STEP; }
} // namespace inner

extern "C" __attribute__((annotate("jit", 1, 2))) long rest(int modulus, double scale, long x) {
    return inner::next(x) % modulus * scale * WEIGHTS[x % 3];
}

static void hear(const proteus_event *event, void *file) {
    fprintf((FILE *)file, "%s|%s|%s|%s\n", event->kind, event->kernel, event->key ? event->key : "",
            event->text);
}

int main(int count, char **words) {
    for (int i = 1; i < count; i++)
        if (!strcmp(words[i], "listen")) proteus_listen(hear, stdout);
        else if (!strcmp(words[i], "deaf")) proteus_listen(nullptr, nullptr);
        else if (!strcmp(words[i], "reset")) proteus_reset_stats();
        else rest(atoi(words[i]), 1.0000001, i);
}
