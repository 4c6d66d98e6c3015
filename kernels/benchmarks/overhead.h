// Times annotated code against a twin with no annotation. They take turns, so that a drift hits
// both.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#define JIT(...) __attribute__((annotate("jit", __VA_ARGS__)))

template <class Run> double nanoseconds_each(int count, Run run) {
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < count; i++) run(i);
    std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    return time.count() / count;
}

// Prints the name and the two medians. `settle` runs between samples, off the clock.
template <class Plain, class Annotated, class Settle>
void race(const char *name, int count, Plain plain, Annotated annotated, Settle settle) {
    const int rounds = 201;
    std::vector<double> samples[2];
    for (int round = 0; round < rounds; round++) {
        samples[0].push_back(nanoseconds_each(count, plain));
        settle();
        samples[1].push_back(nanoseconds_each(count, annotated));
        settle();
    }
    for (auto &times : samples) std::sort(times.begin(), times.end());
    std::printf("%s\t%f\t%f\n", name, samples[0][rounds / 2], samples[1][rounds / 2]);
}
