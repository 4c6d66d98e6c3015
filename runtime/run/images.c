#include "images.h"

#include <dlfcn.h>
#include <elf.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fatbin.h"

enum { WRAPPER_MAGIC = 0x466243B1, LINKED_WRAPPER = 2 };

static const char *const VENDORS[] = {
    "libcublas*", "libcudnn*",  "libcudss*",    "libcufft*",    "libcufile*",
    "libcupti*",  "libcurand*", "libcusolver*", "libcusparse*", "libcutensor*",
    "libnccl*",   "libnpp*",    "libnvinfer*",  "libnvjpeg*",   "libnvshmem*",
};

/* The driver may have put off reading it, and so not have seen that its size is wrong. */
static bool is_mapped(const void *start, size_t size) {
    uintptr_t before = (uintptr_t)start % sysconf(_SC_PAGESIZE);
    return msync((char *)start - before, before + size, MS_ASYNC) == 0;
}

static pj_bytes entries_at(const void *fatbin) {
    size_t size = is_mapped(fatbin, PJ_FATBIN_HEADER_BYTES) ? pj_fatbin_size(fatbin) : 0;
    return pj_fatbin_entries((pj_bytes){fatbin, is_mapped(fatbin, size) ? size : 0});
}

/* The program may free it after the load. Nothing is kept of code that has no PTX. */
static pj_bytes copy_of(pj_bytes entries) {
    pj_fatbin_entry each = {0};
    for (pj_bytes rest = entries; each.kind != PJ_PTX_ENTRY;)
        if (!pj_fatbin_take(&rest, &each)) return (pj_bytes){0};
    void *copy = malloc(entries.size);
    return copy ? (pj_bytes){memcpy(copy, entries.data, entries.size), entries.size}
                : (pj_bytes){0};
}

pj_image *pj_image_of(const void *code, const void *caller) {
    pj_image *image = calloc(1, sizeof *image);
    if (!image) return NULL;
    int magic;
    memcpy(&magic, code, sizeof magic);
    image->owner = magic == WRAPPER_MAGIC ? ((const pj_wrapper *)code)->fatbin : caller;
    if (magic == WRAPPER_MAGIC) image->wrapper = *(const pj_wrapper *)code;
    else if (pj_fatbin_size(code)) image->entries = copy_of(entries_at(code));
    else if (memcmp(code, ELFMAG, SELFMAG) && strstr(code, ".version"))
        image->entries = pj_entry_of_ptx(pj_bytes_of(code));
    return image;
}

pj_image *pj_image_in_file(const char *path, const void *caller) {
    FILE *file = fopen(path, "re");
    long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    char *code = size < 0 ? NULL : calloc(1, size + PJ_FATBIN_HEADER_BYTES);
    bool is_read = code && pread(fileno(file), code, size, 0) == size &&
                   pj_fatbin_size(code) <= (size_t)size && *(int *)code != WRAPPER_MAGIC;
    pj_image *image = is_read ? pj_image_of(code, caller) : NULL;
    free(code);
    if (file) fclose(file);
    return image;
}

bool pj_image_is_vendors(pj_image *image) {
    if (image->maker) return image->maker == PJ_VENDORS;
    const char *asked = getenv("PROTEUS_RUN_VENDORS");
    Dl_info found;
    bool is_vendors = false;
    if (!(asked && strcmp(asked, "1") == 0) && dladdr(image->owner, &found) && found.dli_fname)
        for (size_t i = 0; i < sizeof VENDORS / sizeof *VENDORS; i++)
            is_vendors |= fnmatch(VENDORS[i], basename(found.dli_fname), 0) == 0;
    image->maker = is_vendors ? PJ_VENDORS : PJ_PROGRAMS_OWN;
    return is_vendors;
}

bool pj_image_part(const pj_image *image, size_t number, pj_bytes *entries) {
    const pj_wrapper *wrapped = image->wrapper.magic ? &image->wrapper : NULL;
    bool is_linked = wrapped && wrapped->version == LINKED_WRAPPER && wrapped->inputs;
    if (is_linked ? !wrapped->inputs[number] : number > 0) return false;
    *entries = !wrapped ? image->entries
                        : entries_at(is_linked ? wrapped->inputs[number] : wrapped->fatbin);
    return true;
}
