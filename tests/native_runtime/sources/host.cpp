// Scenarios for the host runtime, chosen by the first argument. A failed CHECK ends the program.
#include <proteus/JitInterface.h>
#include <proteus/runtime.h>

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cfenv>
#include <cfloat>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))
#define JIT(...) __attribute__((annotate("jit", __VA_ARGS__)))

JIT(1) long scale(long factor, long x) { return factor * x; }
JIT(1, 2) long mixed(int steady, int step) { return 1000L * steady + step; }
JIT(1) double least(double limit, double x) { return limit < x ? limit : x; }

// Specialized code lies in no file that the dynamic linker has loaded.
__attribute__((noinline)) bool caller_is_specialized() {
    Dl_info where;
    return !dladdr(__builtin_return_address(0), &where);
}
bool (*volatile ask)() = caller_is_specialized;
JIT(1) int signed_by_origin(int n) { return ask() ? n : -n; }

double total(const double *values, int count) {
    proteus::jit_array(values, count);
    double sum = 0;
    for (int i = 0; i < count; i++) sum += values[i];
    return sum;
}

struct Padded {
    char tag;
    double weight;
};

double weigh(const Padded &p) {
    proteus::jit_object(p);
    return p.tag * p.weight;
}

struct Guard {
    int *released;
    ~Guard() { ++*released; }
};

JIT(1) int guarded(int n, int *released, void (*action)()) {
    Guard guard{released};
    action();
    return n;
}

static char **arguments;

static void once() { CHECK(signed_by_origin(7) != 0), std::printf("%d\n", signed_by_origin(7)); }

static void two_functions() {
    CHECK(scale(2, 3) == 6 && scale(3, 3) == 9 && mixed(1, 2) == 1002 && proteus_wait(-1));
}

static void threads() {
    std::vector<std::thread> all;
    for (int t = 0; t < 40; t++)
        all.emplace_back([t] {
            for (long i = 0; i < 5000; i++) CHECK(scale((i + t) % 10, i) == (i + t) % 10 * i);
        });
    for (auto &each : all) each.join();
}

static void storm() {
    for (int i = 0; i < 100000; i++) CHECK(mixed(5, i) == 5000 + i);
    CHECK(proteus_wait(-1));
}

static void arrays() {
    std::vector<double> values(20000, 1.0);
    for (int count : {3, 3, 1000, 1000, 0, -1, 20000, 19000})
        CHECK(total(values.data(), count) == (count < 0 ? 0 : count));
    CHECK(total(nullptr, 0) == 0);
    values[999] = 2;
    CHECK(total(values.data(), 1000) == 1001 && total(values.data(), 3) == 3);
}

static void padding() {
    for (int garbage = 0; garbage < 4; garbage++) {
        Padded p;
        std::memset(&p, garbage, sizeof p);
        p.tag = 2, p.weight = 1.5;
        CHECK(weigh(p) == 3);
    }
}

static void unwinding() {
    static int released;
    try {
        guarded(1, &released, [] { throw 5; });
    } catch (int thrown) {
        CHECK(thrown == 5 && released == 1);
    }
    pthread_t thread;
    auto body = [](void *) -> void * {
        return guarded(1, &released, [] { pthread_exit(nullptr); }), nullptr;
    };
    pthread_create(&thread, nullptr, body, nullptr);
    pthread_join(thread, nullptr);
    CHECK(released == 2);
}

static std::atomic<int> children, alarms;

static void undisturbed() {
    struct sigaction action = {};
    action.sa_handler = [](int number) { ++(number == SIGCHLD ? children : alarms); };
    sigaction(SIGCHLD, &action, nullptr);
    sigaction(SIGALRM, &action, nullptr);
    itimerval often = {{0, 2000}, {0, 2000}}, never = {};
    setitimer(ITIMER_REAL, &often, nullptr);
    int ends[2];
    CHECK(pipe(ends) == 0);
    errno = EDOM;
    CHECK(scale(2, 3) == 6 && errno == EDOM);
    CHECK(scale(2, 4) == 8 && errno == EDOM);
    setitimer(ITIMER_REAL, &never, nullptr);
    char byte;
    close(ends[1]);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    CHECK(read(ends[0], &byte, 1) == 0); // nobody else holds the pipe open
    CHECK(waitpid(-1, nullptr, WNOHANG | __WALL) == -1 && errno == ECHILD);
    CHECK(children == 0 && alarms > 0);
}

// DBL_MAX overflows when it is rounded to fewer digits for the stats.
static void floating_point(bool traps) {
    int watched = FE_ALL_EXCEPT & ~FE_INEXACT;
    if (traps) feenableexcept(watched);
    int enabled = fegetexcept();
    for (double limit : {DBL_MAX, DBL_MIN, 2.0})
        for (int i = 0; i < 200; i++) CHECK(least(limit, 0) == 0 && proteus_wait(-1));
    // With traps on, only a function that has no floats is specialized.
    for (int i = 0; i < 200; i++) CHECK(scale(2, 3) == 6 && proteus_wait(-1));
    CHECK(proteus_stats(nullptr).compiles > 0 && proteus_stats_json(nullptr, 0) > 0);
    CHECK(!fetestexcept(watched) && fegetexcept() == enabled);
}

static void float_traps() { floating_point(true); }
static void float_flags() { floating_point(false); }

static void closed_files() {
    CHECK(scale(2, 3) == 6);
    for (int file = 0; file < 64; file++)
        if (file != 2) close(file);
    int first = open(arguments[0], O_RDWR | O_CREAT, 0600);
    for (int file = 3; file < 10; file++) dup2(first, file);
    close(first);
    CHECK(scale(3, 3) == 9);
    for (int file = 3; file < 10; file++) CHECK(lseek(file, 0, SEEK_END) == 0);
    CHECK(fcntl(0, F_GETFD) == -1 && fcntl(1, F_GETFD) == -1);
}

static void closed_stderr() {
    int ends[2];
    CHECK(pipe(ends) == 0);
    close(ends[0]);
    dup2(ends[1], 2);
    CHECK(scale(2, 3) == 6 && proteus_wait(-1));
}

// The fork comes while another thread waits for the very compile that the child then needs.
static void forks() {
    std::thread compiling([] { CHECK(signed_by_origin(1) == 1); });
    while (proteus_wait(0) && !proteus_stats(nullptr).launches) std::this_thread::yield();
    pid_t child = fork();
    if (child == 0) std::exit(signed_by_origin(1) + signed_by_origin(2) + signed_by_origin(3));
    CHECK(proteus_wait(-1));
    proteus_counts counts = proteus_stats("signed_by_origin");
    CHECK(counts.compiles + counts.disk_hits == 1); // the child may have stored it first
    compiling.join();
    CHECK(signed_by_origin(4) == 4);
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 6);
}

static void switches() {
    CHECK(signed_by_origin(1) == 1);
    proteus::disable();
    CHECK(signed_by_origin(1) == -1);
    proteus::enable();
    CHECK(signed_by_origin(1) == 1);
    CHECK(!proteus_configure("jit", "off"));
    proteus::enable();
    CHECK(signed_by_origin(1) == -1);
    CHECK(!proteus_configure("jit", "always") && signed_by_origin(1) == 1);
}

// Generic code is slow by construction, so that no machine can be too busy to tell.
JIT(1) int slow_unless_specialized(int n, bool throws) {
    bool is_specialized = ask();
    if (!is_specialized) usleep(3000);
    if (throws) throw n;
    return is_specialized ? n : -n;
}

static void tuner() {
    int first = slow_unless_specialized(7, false), last = 0;
    CHECK(proteus_wait(-1));
    for (int i = 0; i < 400; i++) {
        try {
            last = slow_unless_specialized(7, i == 12);
        } catch (int) {
        }
    }
    std::printf("%d %d\n", first, last);
}

static void tuner_in_threads() {
    CHECK(scale(2, 3) == 6 && scale(3, 3) == 9 && proteus_wait(-1));
    std::vector<std::thread> all;
    for (int t = 0; t < 8; t++)
        all.emplace_back([] {
            for (long i = 0; i < 50000; i++) CHECK(scale(2 + i % 2, i) == (2 + i % 2) * i);
        });
    for (auto &each : all) each.join();
}

// It ends once its worker has made the file that the first argument names.
static void leaving() {
    CHECK(scale(2, 3) == 6);
    while (access(arguments[0], F_OK) != 0) usleep(1000);
    if (pid_t child = fork()) CHECK(waitpid(child, nullptr, 0) == child && !proteus_wait(0));
    else CHECK(proteus_wait(0));
}

static void settings() {
    for (; *arguments; arguments += 2)
        if (const char *problem = proteus_configure(arguments[0], arguments[1])) std::puts(problem);
    for (auto name :
         {"jit", "cache_dir", "disk_cache", "cache_max_bytes", "compile_threads", "stats_file"}) {
        char value[4096];
        CHECK(proteus_setting(name, value, sizeof value) == proteus_setting(name, nullptr, 0));
        std::printf("%s=%s\n", name, value);
    }
    CHECK(proteus_setting("nothing", nullptr, 0) == -1);
}

static void stats() {
    two_functions();
    proteus_reset_stats();
    CHECK(scale(2, 1) + scale(4, 1) == 6);
    proteus_counts counts = proteus_stats("scale");
    CHECK(counts.launches == 2 && counts.memory_hits == 1 && counts.compiles == 1);
    CHECK(counts.compile_seconds > 0 && proteus_stats("mixed").launches == 0);
    size_t length = proteus_stats_json(nullptr, 0), changes = 0;
    for (int i = 0; i < 200; i++) {
        size_t before = length;
        changes += (length = proteus_stats_json(nullptr, 0)) != before;
    }
    CHECK(changes <= 1); // the process's age may gain a digit
    std::string text(length + 2, '\0');
    proteus_stats_json(&text[0], text.size());
    std::fputs(text.c_str(), stdout);
}

static bool is_timely = !std::getenv("UNTIMELY");

__attribute__((constructor(101))) static void early() {
    if (std::getenv("UNTIMELY")) std::printf("early %d\n", signed_by_origin(1));
}

static struct Late {
    ~Late() {
        if (!is_timely) std::printf("late %d\n", signed_by_origin(2));
    }
} late;

int main(int, char **words) {
    arguments = words + 2;
#define SCENARIO(name)                                                                             \
    if (std::strcmp(words[1], #name) == 0) return name(), 0
    SCENARIO(once);
    SCENARIO(two_functions);
    SCENARIO(threads);
    SCENARIO(storm);
    SCENARIO(arrays);
    SCENARIO(padding);
    SCENARIO(unwinding);
    SCENARIO(undisturbed);
    SCENARIO(float_traps);
    SCENARIO(float_flags);
    SCENARIO(closed_files);
    SCENARIO(closed_stderr);
    SCENARIO(forks);
    SCENARIO(switches);
    SCENARIO(tuner);
    SCENARIO(tuner_in_threads);
    SCENARIO(leaving);
    SCENARIO(settings);
    SCENARIO(stats);
    return 2;
}
