#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool pj_read_all(int file, void *buffer, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = read(file, (char *)buffer + done, size - done);
        if (count > 0) done += count;
        else if (count == 0 || errno != EINTR) return false;
    }
    return true;
}

/* Returns 0 or an error number. */
static int write_all(int file, pj_bytes bytes) {
    for (size_t done = 0; done < bytes.size;) {
        ssize_t count = write(file, bytes.data + done, bytes.size - done);
        if (count >= 0) done += count;
        else if (errno != EINTR) return errno;
    }
    return 0;
}

bool pj_write_all(int file, pj_bytes bytes) {
    sigset_t signals, before, pending;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &signals, &before);
    sigpending(&pending);
    int failure = write_all(file, bytes);
    int raised = failure == EPIPE ? SIGPIPE : failure == EFBIG ? SIGXFSZ : 0;
    if (raised && !sigismember(&pending, raised)) { /* one that was pending is the program's */
        sigemptyset(&signals);
        sigaddset(&signals, raised);
        sigtimedwait(&signals, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) errno = failure;
    return !failure;
}

int pj_make_parent_folders(char *path, mode_t mode) {
    int failure = 0;
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, mode) && errno != EEXIST && !failure) failure = errno;
    }
    return failure;
}

int pj_above_standard_streams(int file) {
    if (file < 0 || file > STDERR_FILENO) return file;
    int moved = fcntl(file, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(file);
    return moved;
}
