// Each scenario uses modules for the host, and prints what it gets. The first argument names one.
#include <proteus/CppJitModule.h>
#include <proteus/LLVMIRJitModule.h>

#include <cstring>
#include <fstream>
#include <sstream>
#include <thread>

#include <unistd.h>

using proteus::CppJitModule;

namespace {
struct Pair {
    double weight;
    int count;
};
} // namespace

extern "C" int from_the_program(int x) { return x + 1000; }

static const char LIBRARY[] = R"(
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <pthread.h>
#include <stdexcept>
struct Pair { double weight; int count; };
struct Noisy {
    int first = std::printf("constructed\n");
    ~Noisy() { std::puts("destroyed"); }
} noisy;
static int total = 40;
thread_local int own = 7;
extern "C" int from_the_program(int);
extern "C" void add(int n) { total += n; }
extern "C" int read_total() { return from_the_program(total); }
extern "C" int bump_own() { return ++own; }
extern "C" Pair scale(Pair p, float by) { return {std::cbrt(p.weight) * by, p.count + 1}; }
extern "C" void fail(const char *text) { throw std::out_of_range(text); }
extern "C" __attribute__((annotate("jit", 1))) int is_folded(int n, int *) {
    return __builtin_constant_p(n);
}
int twice(int n) { return 2 * n; }
double twice(double x) { return 2.5 * x; }
int which(int) { return 1; }
int which(unsigned) { return 2; }
int which(long) { return 3; }
int which(long long) { return 4; }
int which(int *) { return 5; }
int which(const int *) { return 6; }
int which(int &) { return 7; }
int hooks() { return pthread_atfork(0, 0, 0) + at_quick_exit([] {}); }
)";

static const char TEMPLATES[] = R"(
struct Pair { double weight; int count; };
template <int N, class T> T power(T x) {
    T result = 1;
    for (int i = 0; i < N; i++) result *= x;
    return result;
}
namespace inner {
template <bool twice, class T> void add_to(T &sum, const T *terms, Pair p) {
    for (int i = 0; i < p.count; i++) sum += terms[i] * p.weight * (1 + twice);
}
}
extern "C" double first(const double *x, short) { return *x; }
)";

template <class F> static void attempt(F use) {
    try {
        use();
        std::puts("no error");
    } catch (const proteus::Error &error) {
        std::printf("%s\n--\n", error.what());
    }
}

static std::string contents(const char *path) {
    std::stringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

static void functions() {
    CppJitModule module{"host", LIBRARY};
    module.compile();
    module.getFunction<void(int)>("add").run(2);
    std::printf("%d\n", module.getFunction<int()>("read_total").run());
    auto bump = module.getFunction<int()>("bump_own");
    bump.run();
    std::thread([&] { std::printf("%d ", bump.run()); }).join();
    std::printf("%d\n", bump.run());
    Pair scaled = module.getFunction<Pair(Pair, float)>("scale").run({27, 3}, 0.5f);
    std::printf("%g %d\n", scaled.weight, scaled.count);
    try {
        module.getFunction<void(const char *)>("fail").run("thrown");
    } catch (const std::out_of_range &error) {
        std::puts(error.what());
    }
    std::printf("%d %g\n", module.getFunction<int(int)>("twice").run(2),
                module.getFunction<double(double)>("twice").run(2));
    int n = 0;
    std::printf("%d%d%d%d%d%d%d\n", module.getFunction<int(int)>("which").run(0),
                module.getFunction<int(unsigned)>("which").run(0),
                module.getFunction<int(long)>("which").run(0),
                module.getFunction<int(long long)>("which").run(0),
                module.getFunction<int(int *)>("which").run(&n),
                module.getFunction<int(const int *)>("which").run(&n),
                module.getFunction<int(int &)>("which").run(n));
    std::printf("folded %d\n", module.getFunction<int(int, int *)>("is_folded").run(5, nullptr));
}

static void instances() {
    CppJitModule module{"host", TEMPLATES};
    auto &cube = module.instantiate("power", "3", "double");
    double results[8];
    std::vector<std::thread> threads;
    for (int i = 0; i < 8; i++)
        threads.emplace_back([&, i] {
            results[i] =
                CppJitModule{"host", TEMPLATES}.instantiate("power", 3, "double").run<double>(i);
        });
    for (std::thread &each : threads) each.join();
    const int constant = 2;
    std::printf("%g %g %d\n", results[7], cube.run<double>(constant),
                &cube == &module.instantiate("power", 3, "double"));
    float sum = 1, terms[] = {1, 2, 4};
    auto copy = module.instantiate("inner::add_to", true);
    copy.run(sum, terms, Pair{0.5, 3});
    std::printf("%g\n", sum);
}

static void passing() {
    CppJitModule module{"host", R"(
        template <class T> int kind(T &) { return 1; }
        template <class T> int kind(const T &&) { return 2; }
        template <class T> const T &same(const T &x) { return x; }
        template <class T> T sum(T step) { static T total; return total += step; }
    )"};
    const int constant = 1;
    int variable = 2;
    std::printf("%d %d\n", module.instantiate("kind").run<int>(3),
                &module.instantiate("same").run<const int &>(constant) == &constant);
    auto sum = module.instantiate("sum");
    module = CppJitModule{"host", ""};
    sum.run<int>(5);
    std::printf("%d\n", sum.run<int>(variable));
}

static const char REENTRANT[] = "extern \"C\" int reenter(); int value = reenter();";

extern "C" int reenter() {
    attempt([] { CppJitModule{"host", REENTRANT}.compile(); });
    return 0;
}

static void errors() {
    CppJitModule module{"host", TEMPLATES};
    attempt([] { CppJitModule{"cpu", ""}; });
    attempt([] { CppJitModule{"host", "\nint f() { return nothing; }"}.compile(); });
    attempt([&] { module.getFunction<void()>("second"); });
    attempt([&] { module.getFunction<double(double *)>("first"); });
    attempt([&] { module.getFunction<double(float *, short)>("first"); });
    attempt([&] { module.getFunction<double(double **, short)>("first"); });
    attempt([&] { module.getFunction<double(double *, int)>("first"); });
    attempt([&] { module.getFunction<float(double *, short)>("first"); });
    attempt([&] { module.getKernel<void()>("first"); });
    attempt([&] { module.instantiate("power", 2, "double").run<double>("text"); });
    attempt([] {
        const char *text = "struct Pair { int count; }; template <class T> void take(T) {}";
        CppJitModule{"host", text}.instantiate("take").run(Pair{});
    });
    attempt([] {
        const char *text = "extern \"C\" int absent(); int f() { return absent(); }";
        CppJitModule{"host", text}.compile();
    });
    CppJitModule{"host", REENTRANT}.compile();
    attempt([] { proteus::LLVMIRJitModule{"host", "define nothing"}.compile(); });
    attempt([] {
        proteus::LLVMIRJitModule{"host", "target triple = \"nvptx64-nvidia-cuda\""}.compile();
    });
}

// Other arguments are flags, but for a folder to go to and a file to write before a second module.
static void included(std::vector<std::string> flags) {
    auto value = [&] {
        const char *text = "#include \"value.h\"\nextern \"C\" int value() { return VALUE; }";
        std::printf("%d\n", CppJitModule("host", text, flags).getFunction<int()>("value").run());
    };
    value();
    if (const char *next = std::getenv("THEN_IN"))
        if (chdir(next) == 0) value();
}

int main(int count, char **words) {
    std::string scenario = words[1];
    if (scenario == "functions") functions();
    if (scenario == "instances") instances();
    if (scenario == "passing") passing();
    if (scenario == "errors") errors();
    if (scenario == "included") included({words + 2, words + count});
    if (scenario == "ir") {
        proteus::LLVMIRJitModule module{"host", contents(words[2])};
        std::printf("%g\n", module.getFunction<double(int, double)>("scaled").run(3, 0.5));
        attempt([&] { module.getFunction<double(double, double)>("scaled"); });
    }
}
