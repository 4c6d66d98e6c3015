#include "parts.h"

static int bias = 20;
JIT(1) static int scale(int n, int x) { return n * x + bias++ + tick(n); }

int from_static(int n, int x) { return scale(n, x); }
