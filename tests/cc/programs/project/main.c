#include <stdio.h>

#include "parts.h"

int main(void) {
    for (int round = 0; round < 2; round++) {
        printf("%d\n", from_static(3, round));
        printf("%d\n", from_shared(3, round));
        ticks *= 2;
    }
    printf("%d\n", ticks);
}
