/* Gives each input to one of the runtime's readers, and prints 1 if it was accepted, or else 0.
   The file holds inputs, each after its size in 4 bytes: FILE entry KEY, or FILE bundle IMPORTS. */
#include <stdlib.h>
#include <string.h>

#include "../engine/cache/cache_entry.h"
#include "keys/code.h"

static volatile uint8_t sink;

/* The sanitizer sees whether what a reader gave lies in its input. */
static bool visit(pj_bytes bytes) {
    for (size_t i = 0; i < bytes.size; i++) sink = bytes.data[i];
    return bytes.data;
}

static bool read_entry(pj_bytes input, const char *key) {
    return visit(pj_contents(pj_field(pj_entry_value(pj_entry_payload(input, key)), "binary")));
}

static bool read_bundle(pj_bytes input, const char *imports) {
    proteus_function_v1 function = {.import_count = atoi(imports)};
    proteus_unit_v1 unit = {input.data, input.size, &function, 1, NULL};
    visit(pj_name_of(pj_item_of(&unit, 0)));
    pj_code code;
    pj_error error;
    if (!pj_code_read(&code, &unit, 0, &error)) return false;
    for (size_t i = 0; i < code.fold_count; i++) {
        visit(code.folds[i].name);
        visit((pj_bytes){code.folds[i].mask, code.folds[i].mask_size});
        if (code.folds[i].argument >= code.argument_sizes.count) abort();
    }
    while (code.imports.count) visit(pj_contents(pj_take(&code.imports)));
    pj_code_release(&code);
    return true;
}

int main(int count, char **words) {
    FILE *inputs = count == 4 ? fopen(words[1], "rb") : NULL;
    if (!inputs) return 1;
    for (uint32_t size; fread(&size, sizeof size, 1, inputs) == 1;) {
        uint8_t *data = malloc(size);
        if (fread(data, 1, size, inputs) != size) return 1;
        bool is_entry = strcmp(words[2], "entry") == 0;
        putchar('0' + (is_entry ? read_entry : read_bundle)((pj_bytes){data, size}, words[3]));
        free(data);
    }
    return fclose(inputs);
}
