#include "identity.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { START_FIELD = 20 };

char *pj_read_head(const char *path, char head[PJ_HEAD_BYTES]) {
    FILE *file = fopen(path, "re");
    head[file ? fread(head, 1, PJ_HEAD_BYTES - 1, file) : 0] = '\0';
    if (file) fclose(file);
    return head;
}

static long find_rank(void) {
    static const char *const variables[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK",      "PMI_RANK",
                                            "PALS_RANKID",          "FLUX_TASK_RANK", "RANK",
                                            "SLURM_PROCID"};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *text = secure_getenv(variables[i]) ?: "";
        size_t digits = strspn(text, "0123456789");
        if (digits && digits < 10 && !text[digits]) return atol(text);
    }
    return -1;
}

pj_identity pj_identify(void) {
    pj_identity self = {.pid = getpid(), .rank = find_rank()};
    uname(&self.system);
    char head[PJ_HEAD_BYTES];
    const char *field = strrchr(pj_read_head("/proc/self/stat", head), ')');
    for (int i = 0; field && i < START_FIELD; i++) field = strchr(field + 1, ' ');
    unsigned long long ticks = field ? strtoull(field, NULL, 10) : 0;
    pj_read_head("/proc/sys/kernel/random/boot_id", head);
    snprintf(self.id, sizeof self.id, "%.8s-%ld-%llu", head, self.pid, ticks);
    return self;
}
