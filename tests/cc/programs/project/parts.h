#pragma once

#define JIT(...) __attribute__((annotate("jit", __VA_ARGS__)))

extern int ticks;
int tick(int by);
int from_static(int n, int x);
int from_shared(int n, int x);
