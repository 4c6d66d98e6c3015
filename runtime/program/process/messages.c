#include "messages.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../support/files.h"
#include "process.h"

/* One write keeps the lines of many ranks apart. */
void pj_say(const char *level, const char *text) {
    char *line;
    if (asprintf(&line, "proteus: %s%s\n", level, text) < 0) line = NULL;
    pj_write_all(STDERR_FILENO, pj_bytes_of(line ?: text));
    free(line);
}

bool pj_is_news(const char *text) {
    pj_lock();
    bool news = !pj_table_find(&pj_this->warnings, text, strlen(text));
    if (news) pj_table_add(&pj_this->warnings, text, strlen(text), pj_this);
    pj_unlock();
    return news;
}

void pj_warn(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) >= 0) {
        if (pj_is_news(text)) pj_say("warning: ", text);
        free(text);
    }
    va_end(arguments);
}
