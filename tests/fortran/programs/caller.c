#include <stdio.h>

int solve(int n);

__attribute__((annotate("jit", 1))) int tripled(int n) { return 3 * n; }

int main(void) {
    for (int call = 0; call < 2; call++) printf("%d\n", solve(5));
}
