/* Which process this is, among those of a machine and of a parallel job. */
#pragma once

#include <sys/utsname.h>

typedef struct {
    char id[64]; /* a pid alone comes back, as in each container */
    struct utsname system;
    long pid, rank; /* the latter is negative if there is none */
} pj_identity;

pj_identity pj_identify(void);

/* The start of a file, or an empty text. */
enum { PJ_HEAD_BYTES = 1 << 12 };
char *pj_read_head(const char *path, char head[PJ_HEAD_BYTES]);
