/* A program that knows nothing of us, on the fake driver. It loads the code in a file in one of
   several ways, launches its kernel `tally`, and prints what ran last. */
#include <assert.h>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenarios.h"

typedef __typeof__(&cuLaunchKernel) launcher;

static char code[1 << 20];
static int n = 3, *array;

static void repeat(launcher launch, void *kernel, void **arguments, void **extra) {
    for (int i = atoi(getenv("LAUNCHES")); i > 0; i--) {
        assert(!launch(kernel, 8, 1, 1, 32, 1, 1, 0, NULL, arguments, extra));
        if (getenv("UNTIL") && strstr(fake_last()->function->kernel->text, getenv("UNTIL"))) break;
        if (getenv("UNTIL")) usleep(1000);
    }
    const fake_function *last = fake_last()->function;
    printf("%s\n%s\n%d\n", last->kernel->text, fake_last()->through,
           last->imports[0] == (char *)fake_output);
}

#define ARGUMENTS ((void *[]){&n, &array})

static void *fetch(const char *name, int version, int flags) {
    __typeof__(&cuGetProcAddress) get =
        dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
    void *found;
    assert(!get(name, &found, version, flags, NULL));
    return found;
}

static CUkernel load_as_the_runtime_does(CUlibrary *library, const void *const *inputs) {
    struct {
        int magic, version;
        const void *fatbin, *inputs;
    } wrapper = {0x466243B1, inputs ? 2 : 1, inputs ? "" : code, inputs};
    __typeof__(&cuLibraryLoadData) load = fetch("cuLibraryLoadData", 12000, 0);
    __typeof__(&cuLibraryGetKernel) get = fetch("cuLibraryGetKernel", 12000, 0);
    CUkernel kernel;
    assert(!load(library, &wrapper, NULL, NULL, 0, NULL, NULL, 0) &&
           !get(&kernel, *library, "tally"));
    return kernel;
}

static void as_runtime(int flags, const void *const *inputs) {
    CUlibrary library;
    repeat(fetch("cuLaunchKernel", 7000, flags), load_as_the_runtime_does(&library, inputs),
           ARGUMENTS, NULL);
}

static void runtime(void) { as_runtime(0, NULL); }
static void per_thread(void) { as_runtime(2, NULL); }
static void linked(void) { as_runtime(0, (const void *[]){code, NULL}); }

static CUfunction load_module(void) {
    CUmodule module;
    CUfunction function;
    assert(!cuModuleLoadData(&module, code) && !cuModuleGetFunction(&function, module, "tally"));
    memset(code, 0, sizeof code);
    return function;
}

static void driver(void) { repeat(cuLaunchKernel, load_module(), ARGUMENTS, NULL); }

static void by_dlsym(void) {
    repeat(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel"), load_module(), ARGUMENTS,
           NULL);
}

static void buffered(void) {
    struct {
        int n, *array;
    } buffer = {n, array};
    size_t size = sizeof buffer;
    repeat(cuLaunchKernel, load_module(), NULL,
           (void *[]){CU_LAUNCH_PARAM_BUFFER_POINTER, &buffer, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                      CU_LAUNCH_PARAM_END});
}

static void unloaded(void) {
    CUlibrary library;
    CUkernel kernel = load_as_the_runtime_does(&library, NULL);
    assert(!cuLaunchKernel((CUfunction)kernel, 8, 1, 1, 32, 1, 1, 0, NULL, ARGUMENTS, NULL));
    assert(strstr(fake_last()->function->kernel->text, "arg1=3") && !cuLibraryUnload(library));
    repeat(cuLaunchKernel, kernel, ARGUMENTS, NULL);
}

static void two_gpus(void) {
    CUlibrary library;
    CUkernel kernel = load_as_the_runtime_does(&library, NULL);
    for (int step = 0; step < 4; step++)
        cudaSetDevice(step % 2), repeat(cuLaunchKernel, kernel, ARGUMENTS, NULL);
}

static void forked(void) {
    runtime();
    fflush(stdout);
    if (!fork()) exit(0);
    assert(wait(NULL) > 0);
}

static void other_questions(void) {
    assert(fetch("cuLaunchKernel", 99000, 0) == abort);
    assert(dlsym(RTLD_NEXT, "puts") == dlsym(dlopen("libc.so.6", RTLD_NOW), "puts"));
    assert(!dlsym(dlopen("libc.so.6", RTLD_NOW), "cuLaunchKernel") && dlerror());
    runtime();
}

int main(int count, char **words) {
    FILE *file = fopen(getenv("CODE"), "r");
    assert(fread(code, 1, sizeof code, file) > 0 && !cudaSetDevice(0));
    fake_duration = duration_of;
    fake_loads_own_code = true;
    SCENARIO(runtime);
    SCENARIO(per_thread);
    SCENARIO(linked);
    SCENARIO(driver);
    SCENARIO(by_dlsym);
    SCENARIO(buffered);
    SCENARIO(unloaded);
    SCENARIO(two_gpus);
    SCENARIO(forked);
    SCENARIO(other_questions);
    return 2;
}
