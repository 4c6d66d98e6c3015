/* Takes one kernel out of the PTX in its image, as proteus-cc --auto would have at its build. A
   worker does that, and the disk cache keeps the result. Call these between pj_enter and pj_leave.
 */
#pragma once

#include "../program/builds/job.h"
#include "images.h"

typedef enum { PJ_NOT_ORDERED, PJ_ORDERED, PJ_EXTRACTED } pj_extraction_state;

typedef struct pj_extraction {
    pj_image *image;
    const char *symbol;
    int virtual_architecture, architecture; /* of the code that CUDA runs */
    char target[16];
    _Atomic pj_extraction_state state;
    pj_bytes bundle;     /* of one NativeCode, */
    const char *refusal; /* or else this */
    /* The rest belongs to extraction.c. */
    struct pj_selection *selection;
    pj_job_digest key;
    struct pj_extraction *next;
} pj_extraction;

/* The interpreter that this library was installed for, as far as its path tells. */
const char *pj_own_python(void);

/* It ends at once if the image has no PTX, or if the cache has the answer. */
void pj_extraction_begin(pj_extraction *extraction);

/* These two need the image to be still loaded. */
void pj_extraction_order(pj_extraction *extraction);
void pj_extraction_await(pj_extraction *extraction);

/* Ends all work in the background, after at most so many seconds. */
void pj_extractions_stop(double seconds);
