#include "trace.h"

#include <stdlib.h>

#include "../../support/json.h"

static void print_event(FILE *file, const pj_trace *trace, const pj_timeline_event *event) {
    fputs(",\n    {\"name\": \"", file);
    pj_print_escaped(file, pj_bytes_of(event->kind));
    fputs(": ", file);
    pj_print_escaped(file, pj_bytes_of(event->kernel));
    pj_print_text(file, "\", \"cat\": ", pj_bytes_of(event->kind));
    fprintf(file, ", \"ph\": \"%c\"", event->seconds ? 'X' : 'i');
    if (event->seconds) pj_print_size(file, ", \"dur\": ", event->seconds * 1e6 + 0.5);
    pj_print_size(file, ", \"ts\": ", (trace->started + event->start) * 1e6 + 0.5);
    pj_print_size(file, ", \"pid\": ", trace->pid);
    pj_print_size(file, ", \"tid\": ", event->thread);
    pj_print_text(file, ", \"args\": {\"key\": ", pj_bytes_of(event->key));
    pj_print_text(file, ", \"text\": ", pj_bytes_of(event->text));
    fputs("}}", file);
}

char *pj_trace_json(const pj_trace *trace) {
    char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    if (!file) return NULL;
    pj_print_text(file, "{\n  \"otherData\": {\"runtime\": ", pj_bytes_of(trace->runtime));
    pj_print_text(file, ", \"id\": ", pj_bytes_of(trace->id));
    fprintf(file, "},\n  \"traceEvents\": [\n    {\"name\": \"process_name\", \"ph\": \"M\", ");
    fprintf(file, "\"pid\": %ld, \"args\": {\"name\": \"", trace->pid);
    if (trace->rank >= 0) fprintf(file, "rank %ld on ", trace->rank);
    pj_print_escaped(file, pj_bytes_of(trace->host));
    fputs("\"}}", file);
    for (size_t i = 0; i < trace->event_count; i++) print_event(file, trace, &trace->events[i]);
    fputs("\n  ]\n}\n", file);
    return fclose(file) == 0 ? text : (free(text), NULL);
}
