/* A program without the runtime, which loads two libraries that have it. */
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static int call(void *library, const char *name, int argument) {
    return ((int (*)(int))dlsym(library, name))(argument);
}

static void fork_and_wait(void) {
    int status;
    if (fork() == 0) _exit(0);
    assert(wait(&status) > 0 && status == 0);
}

int main(int count, char **paths) {
    assert(count == 3);
    for (int round = 0; round < 3; round++) {
        void *first = dlopen(paths[1], RTLD_NOW), *second = dlopen(paths[2], RTLD_NOW);
        printf("%d", call(first, "count_by", 2));
        fork_and_wait();
        dlclose(first);
        assert(!dlopen(paths[1], RTLD_NOW | RTLD_NOLOAD));
        call(second, "count_by", 2);
        printf(" %d", call(second, "count_by", 3));
        printf(" %d\n", call(second, "launches", 0));
        dlclose(second);
        fork_and_wait();
    }
}
