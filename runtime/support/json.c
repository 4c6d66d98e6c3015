#include "json.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Of the character that starts here; 0 if there is none. */
static size_t utf8_length(const uint8_t *at, size_t left) {
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (*at < 0x80) return 1;
    size_t length = *at >= 0xF8 ? 0 : *at >= 0xF0 ? 4 : *at >= 0xE0 ? 3 : *at >= 0xC0 ? 2 : 0;
    if (!length || length > left) return 0;
    uint32_t point = *at & 0x7F >> length;
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80) return 0;
        point = point << 6 | (at[i] & 0x3F);
    }
    bool is_surrogate = point >> 11 == 0xD800 >> 11;
    return point >= least[length] && point <= 0x10FFFF && !is_surrogate ? length : 0;
}

void pj_print_escaped(FILE *file, pj_bytes text) {
    for (size_t done = 0, length; done < text.size; done += length ?: 1) {
        const uint8_t *at = text.data + done;
        if (!(length = utf8_length(at, text.size - done))) fputs("\\ufffd", file);
        else if (*at == '"' || *at == '\\' || *at < ' ') fprintf(file, "\\u%04x", *at);
        else fwrite(at, 1, length, file);
    }
}

void pj_print_text(FILE *file, const char *before, pj_bytes text) {
    fprintf(file, "%s%s", before, text.data ? "\"" : "null");
    pj_print_escaped(file, text);
    if (text.data) fputc('"', file);
}

void pj_print_float(FILE *file, double number, bool is_single, int fewest_digits) {
    char text[40];
    for (int digits = fewest_digits; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if ((is_single ? strtof(text, NULL) : strtod(text, NULL)) == number) break;
    }
    int whole = strspn(text, "+-0123456789aefin"); /* the locale's point follows, if any does */
    const char *fraction = strpbrk(text + whole, "0123456789");
    fprintf(file, "%.*s%s%s", whole, text, fraction ? "." : "", fraction ?: "");
}

void pj_print_real(FILE *file, const char *before, double number) {
    fputs(before, file);
    if (__builtin_isfinite(number)) pj_print_float(file, number, false, 15);
    else fputs("null", file);
}

void pj_print_size(FILE *file, const char *before, int64_t size) {
    if (size < 0) fprintf(file, "%snull", before);
    else fprintf(file, "%s%" PRId64, before, size);
}
