/* What changes whenever a Python file in some folders does, for
   proteus_py/dispatch/installation.py. Python's own walk would take most of a warm start. */
#include "binding.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../support/msgpack.h"

typedef struct {
    pj_writer stamps;
    double latest; /* when a file last changed */
} survey;

static void stamp(survey *found, const struct stat *status) {
    int64_t words[] = {status->st_ino,          status->st_size,        status->st_mtim.tv_sec,
                       status->st_mtim.tv_nsec, status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    pj_put_raw(&found->stamps, words, sizeof words);
    double changed = status->st_ctim.tv_sec + status->st_ctim.tv_nsec / 1e9;
    if (changed > found->latest) found->latest = changed;
}

/* A name with no dot may be a folder. Some file systems do not say which entries are. */
static void walk(survey *found, int parent, const char *name) {
    int number = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = number < 0 ? NULL : fdopendir(number);
    if (!folder) {
        if (number >= 0) close(number);
        return;
    }
    for (struct dirent *entry; (entry = readdir(folder));) {
        const char *suffix = strrchr(entry->d_name, '.');
        struct stat status;
        if (!suffix && strcmp(entry->d_name, "__pycache__") != 0)
            walk(found, number, entry->d_name);
        if (!suffix || strcmp(suffix, ".py") != 0 || fstatat(number, entry->d_name, &status, 0))
            continue;
        pj_put_raw(&found->stamps, entry->d_name, strlen(entry->d_name) + 1);
        stamp(found, &status);
    }
    closedir(folder);
}

static PyObject *source_stamps(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *folders;
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &folders)) return NULL;
    survey found = {0};
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(folders); i++) {
        const char *path = PyBytes_AsString(PyTuple_GET_ITEM(folders, i));
        if (!path) return free(found.stamps.data), NULL;
        pj_put_raw(&found.stamps, path, strlen(path) + 1);
        walk(&found, AT_FDCWD, path);
    }
    PyObject *result =
        found.stamps.failed
            ? PyErr_NoMemory()
            : Py_BuildValue("y#d", found.stamps.data, (Py_ssize_t)found.stamps.size, found.latest);
    free(found.stamps.data);
    return result;
}

PyMethodDef pj_stamp_functions[] = {{"source_stamps", source_stamps, METH_VARARGS, NULL}, {0}};
