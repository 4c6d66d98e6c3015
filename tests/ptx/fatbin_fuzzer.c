/* Walks damaged copies of a fatbin, each in a buffer of its own size, and reads all that it is
   given. Prints how many had both their entries, and how many had not. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "run/fatbin.h"

enum { ROUNDS = 50000 };

uint8_t sink[1 << 16];

int main(int count, char **words) {
    static uint8_t whole[1 << 16];
    FILE *file = fopen(words[count - 1], "r");
    size_t size = fread(whole, 1, sizeof whole, file), starts[3] = {0}, outcomes[2] = {0};
    fclose(file);
    pj_fatbin_entry entry;
    pj_bytes rest = pj_fatbin_entries((pj_bytes){whole, size});
    for (int i = 1; i < 3 && pj_fatbin_take(&rest, &entry); i++)
        starts[i] = entry.bytes.data - whole;
    for (int round = 0; round < ROUNDS; round++) {
        size_t own = rand() % 8 ? size : rand() % size + 1, found = 0;
        uint8_t *copy = memcpy(malloc(own), whole, own);
        for (int n = rand() % 4; n > 0; n--)
            copy[(starts[rand() % 3] + rand() % 32) % own] = rand() % 2 ? rand() : -(rand() % 2);
        for (rest = pj_fatbin_entries((pj_bytes){copy, own}); pj_fatbin_take(&rest, &entry);
             found++)
            memcpy(sink, entry.bytes.data, entry.bytes.size);
        outcomes[found != 2]++;
        free(copy);
    }
    printf("%zu %zu\n", outcomes[0], outcomes[1]);
}
