/* The parts of XLA's foreign function interface (version 0.3) that are read here. Each structure
   starts with its size and a chain of extensions, and may have more members than are shown. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { XLA_MAJOR = 0, XLA_MINOR = 3 };
enum { XLA_METADATA = 1 }; /* a type of extension */
enum { XLA_SCALAR = 3 };   /* a type of attribute */
enum { XLA_INT64 = 5 };    /* a type of element */
enum { XLA_UNKNOWN = 2 };  /* a code of error */

typedef struct xla_error xla_error;

typedef struct {
    size_t size;
    void *extensions;
} xla_header;

typedef struct {
    xla_header header;
    int major, minor;
} xla_version;

typedef struct {
    size_t size;
    xla_version version;
    uint32_t traits;
} xla_metadata;

typedef struct {
    size_t size;
    int type;
    void *next;
    xla_metadata *metadata; /* if that is its type */
} xla_extension;

typedef struct {
    xla_header header;
    int element;
    char *data;
    int64_t rank, *shape;
} xla_buffer;

typedef struct {
    xla_header header;
    int64_t count;
    int *types;
    xla_buffer **items;
} xla_buffers;

typedef struct {
    int element;
    void *value;
} xla_scalar;

typedef struct {
    xla_header header;
    int64_t count;
    int *types;
    void **names, **values;
} xla_attributes;

typedef struct {
    xla_header header;
    const char *message;
    int code;
} xla_error_request;

typedef struct {
    xla_header header;
    void *context, *stream;
} xla_stream_request;

typedef struct {
    xla_header header;
    void *context;
    int32_t device;
} xla_device_request;

typedef struct {
    xla_header header;
    xla_version version;
    const void *internal;
    xla_error *(*create_error)(xla_error_request *);
    void *unused_before_stream[3];
    xla_error *(*get_stream)(xla_stream_request *);
    void *unused_before_device[12];
    xla_error *(*get_device)(xla_device_request *);
} xla_api;

typedef struct {
    xla_header header;
    const xla_api *api;
    void *context;
    int stage;
    xla_buffers operands, results;
    xla_attributes attributes;
} xla_frame;
