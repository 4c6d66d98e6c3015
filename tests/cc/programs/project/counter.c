#include "parts.h"

int ticks;
int tick(int by) { return ticks += by; }
