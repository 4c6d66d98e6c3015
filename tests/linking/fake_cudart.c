/* The fake driver, with as much of CUDA's runtime as a program of one kernel needs. That kernel has
   three parameters of 8 bytes. Each launch prints "generic", or the digest of its cubin. */
#define cuFuncGetAttribute plain_attribute
#include "../fake_cuda.c"
#undef cuFuncGetAttribute

#define CUDART_VERSION 13000 /* so that it declares no function of the runtime */
#include "../../runtime/program/gpu/cuda_api.h"

enum { PARAMETERS = 3, NOT_SUPPORTED = 801 };

typedef struct {
    function function;
    uint32_t digest;
} library;

static function generic = {.dynamic_shared = SHARED_DEFAULT};
static const void *stub;
static pj_launch_config pushed;

int cuFuncGetAttribute(int *value, int attribute, function *kernel) {
    if (attribute == PJ_FUNCTION_VIRTUAL_ARCHITECTURE) return *value = fake_architecture, 0;
    return plain_attribute(value, attribute, kernel);
}

int cuFuncGetParamInfo(function *kernel, size_t index, size_t *offset, size_t *size) {
    return index < PARAMETERS ? *offset = 8 * index, *size = 8, 0 : INVALID_VALUE;
}

/* Adler-32. The program headers end a cubin. */
static uint32_t digest_of(const uint8_t *image) {
    const Elf64_Ehdr *header = (const void *)image;
    uint32_t low = 1, high = 0;
    for (size_t i = 0; i < header->e_phoff + header->e_phnum * header->e_phentsize; i++)
        low = (low + image[i]) % 65521, high = (high + low) % 65521;
    return high << 16 | low;
}

int cuLibraryLoadData(library **loaded, const char *image) {
    function *found;
    if (cuModuleGetFunction(&found, image, "pj_entry")) return INVALID_IMAGE;
    if (found->parameter_bytes != 8 * PARAMETERS) return INVALID_IMAGE;
    *loaded = malloc(sizeof **loaded);
    **loaded = (library){*found, digest_of((const uint8_t *)image)};
    return 0;
}

int cuLibraryGetKernel(library **kernel, library *loaded) { return *kernel = loaded, 0; }
int cuKernelGetFunction(function **found, library *kernel) { return *found = &kernel->function, 0; }

#define UNUSED(name)                                                                               \
    int name(void) { return NOT_SUPPORTED; }
UNUSED(cuGraphClone)
UNUSED(cuGraphDestroy)
UNUSED(cuGraphExecKernelNodeSetParams_v2)
UNUSED(cuGraphExecUpdate_v2)
UNUSED(cuGraphGetNodes)
UNUSED(cuGraphKernelNodeGetAttribute)
UNUSED(cuGraphKernelNodeGetParams_v2)
UNUSED(cuGraphKernelNodeSetParams_v2)
UNUSED(cuKernelSetAttribute)
UNUSED(cuKernelSetCacheConfig)
UNUSED(cuLibraryGetGlobal)
UNUSED(cuMemcpyAsync)
UNUSED(cuStreamGetCtx)
UNUSED(cudaGetSymbolAddress)
UNUSED(__cudaInitModule)
UNUSED(__cudaRegisterFatBinaryEnd)
UNUSED(__cudaRegisterVar)
UNUSED(__cudaUnregisterFatBinary)

void *__cudaRegisterFatBinary(void *image) { return fake_architecture = ARCHITECTURE, image; }
int __cudaRegisterFunction(void *module, const void *host) { return stub = host, 0; }
int __cudaGetKernel(const void **kernel, const void *host) { return *kernel = host, 0; }
int cudaGetLastError(void) { return 0; }
int cudaPeekAtLastError(void) { return 0; }

int cudaGetFuncBySymbol(void **found, const void *host) {
    return host == stub ? *found = &generic, 0 : NOT_FOUND;
}

int cudaMalloc(char **pointer, size_t size) {
    return cuCtxPushCurrent_v2(FIRST_CONTEXT) ?: cuMemAlloc_v2(pointer, size);
}
int cudaMemset(void *to, int value, size_t size) { return memset(to, value, size), 0; }
int cudaMemcpy(void *to, const void *from, size_t size) { return memcpy(to, from, size), 0; }

int __cudaPushCallConfiguration(pj_dim3 grid, pj_dim3 block) {
    return pushed = (pj_launch_config){.grid = grid, .block = block}, 0;
}

int __cudaPopCallConfiguration(pj_dim3 *grid, pj_dim3 *block, size_t *shared, void **stream) {
    return *grid = pushed.grid, *block = pushed.block, *shared = 0, *stream = NULL, 0;
}

int cudaLaunchKernel(const library *kernel) {
    return kernel == stub ? puts("generic") : printf("%u\n", kernel->digest), 0;
}
int __cudaLaunchKernel(const library *kernel) { return cudaLaunchKernel(kernel); }
