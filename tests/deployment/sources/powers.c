/* Prints 3 to the power of each argument. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((annotate("jit", 1))) long power(int exponent, long x) {
    long result = 1;
    while (exponent--) result *= x;
    return result;
}

int main(int count, char **words) {
    for (int i = 1; i < count; i++) printf("%ld\n", power(atoi(words[i]), 3));
}
