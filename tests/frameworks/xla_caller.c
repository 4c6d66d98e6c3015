/* Calls a handler as XLA does on a GPU, with the structures of XLA's own header. */
#include <string.h>

#include "xla/ffi/api/c_api.h"

static char message[1000];
static void *stream;
static int device;

static XLA_FFI_Error *create_error(XLA_FFI_Error_Create_Args *args) {
    return (XLA_FFI_Error *)strncpy(message, args->message, sizeof message - 1);
}

static XLA_FFI_Error *get_stream(XLA_FFI_Stream_Get_Args *args) {
    args->stream = args->struct_size >= XLA_FFI_Stream_Get_Args_STRUCT_SIZE ? stream : NULL;
    return NULL;
}

static XLA_FFI_Error *get_device(XLA_FFI_DeviceOrdinal_Get_Args *args) {
    args->device_ordinal = device;
    return NULL;
}

/* With one operand and one result, both vectors. It returns the error's message, or null. */
const char *call(XLA_FFI_Handler *handler, int64_t id, int on_device, void *on_stream, void *x,
                 void *y) {
    XLA_FFI_Api api = {.XLA_FFI_Error_Create = create_error,
                       .XLA_FFI_Stream_Get = get_stream,
                       .XLA_FFI_DeviceOrdinal_Get = get_device};
    int64_t length = 0;
    XLA_FFI_Buffer operand = {.data = x, .rank = 1, .dims = &length}, result = operand;
    result.data = y;
    XLA_FFI_CallFrame frame = {
        .api = &api,
        .args = {.size = 1, .args = (void *[]){&operand}},
        .rets = {.size = 1, .rets = (void *[]){&result}},
        .attrs = {.size = 1,
                  .types = (XLA_FFI_AttrType[]){XLA_FFI_AttrType_SCALAR},
                  .attrs = (void *[]){&(XLA_FFI_Scalar){XLA_FFI_DataType_S64, &id}}}};
    device = on_device;
    stream = on_stream;
    return (const char *)handler(&frame);
}
