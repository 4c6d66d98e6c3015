/* Prints each argument times three, from a specialization for it. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((annotate("jit", 1))) long scale(long n, long factor) { return n * factor; }

int main(int count, char **words) {
    for (int i = 1; i < count; i++) printf("%ld\n", scale(atol(words[i]), 3));
}
