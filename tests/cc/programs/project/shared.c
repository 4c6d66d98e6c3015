#include "parts.h"

/* static.c has its own of this name, in a function with the same code. */
static int bias = 1000;
JIT(1) static int scale(int n, int x) { return n * x + bias++ + tick(n); }

int from_shared(int n, int x) { return scale(n, x); }
