/* The pieces of the JSON that the stats are written in. None depends on the program's locale. */
#pragma once

#include <stdio.h>

#include "msgpack.h"

/* As the inside of a string. Bytes that are not UTF-8 become U+FFFD. */
void pj_print_escaped(FILE *file, pj_bytes text);

/* With as few digits as tell it from its neighbours. */
void pj_print_float(FILE *file, double number, bool is_single, int fewest_digits);

/* Each of these prints `before` first. A text with no data is null, and so is a NaN. */
void pj_print_text(FILE *file, const char *before, pj_bytes text);
void pj_print_real(FILE *file, const char *before, double number);
void pj_print_size(FILE *file, const char *before, int64_t size); /* null if it is negative */
