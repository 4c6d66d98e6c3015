/* The link inputs that the program has named, for code with functions that it leaves to them.

   Such code is open. Its generic form cannot run, so each call waits for a specialization. */
#pragma once

#include "../../support/error.h"
#include "../../support/msgpack.h"

/* The newest input, and through it the others. It never changes and is never freed, and equal lists
   have one address. */
typedef struct pj_links {
    const struct pj_links *rest;
    const struct pj_links *made_before;
    const char *name;
    size_t count, size;
    uint8_t data[];
} pj_links;

/* `item` is a packed NativeCode. */
bool pj_is_open(pj_bytes item);

/* As the field `link` of a Job. */
void pj_links_put(pj_writer *writer, const pj_links *links);

/* Ends the program, since the open function `name` can neither run nor return an error. */
__attribute__((cold, noreturn)) void pj_links_fail(const pj_links *links, const char *name,
                                                   pj_error *error);
