/* Leaves a function to be supplied at run time, and names the code that supplies it. */
#ifndef PROTEUS_LINK_H
#define PROTEUS_LINK_H

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

/* Stands in place of a function's body:

       extern "C" __device__ double func(double, double) PROTEUS_EXTERN

   Annotated functions and kernels then call the definition that a link input has. Any other call
   is a fault. The function may be inline, but not static. */
#define PROTEUS_EXTERN                                                                             \
    {                                                                                              \
        proteus_unlinked_(__func__);                                                               \
    }

#ifdef __cplusplus
extern "C" {
#endif

/* Adds an input, in front of the earlier ones, for the whole process. It is LLVM bitcode or IR,
   CUDA source that includes only CUDA's headers, PTX, a cubin, a fatbin or LTO IR, and is copied
   now. Both return NULL, or a message that is valid until this thread's next call. */
const char *proteus_link_file(const char *path);
const char *proteus_link_data(const void *data, size_t size);

/* Forgets all inputs. */
void proteus_link_reset(void);

#if defined(__CUDACC__) || defined(__CUDA__) || defined(__HIP__)
#define PROTEUS_INLINE_ __attribute__((host, device)) inline
#elif defined(__cplusplus)
#define PROTEUS_INLINE_ inline
#else
#define PROTEUS_INLINE_ static __inline__
#endif

/* proteus-cc knows a function to leave out by its call of this one. */
PROTEUS_INLINE_ __attribute__((noreturn)) void proteus_unlinked_(const char *name) {
#define PROTEUS_UNLINKED_                                                                          \
    "proteus: error: %s is PROTEUS_EXTERN, and was called from code that is not specialized\n"
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    printf(PROTEUS_UNLINKED_, name);
#ifdef __NVCC__
    __trap();
    __builtin_unreachable();
#else
    __builtin_trap();
#endif
#else
    fprintf(stderr, PROTEUS_UNLINKED_, name);
    exit(EXIT_FAILURE);
#endif
#undef PROTEUS_UNLINKED_
}

#undef PROTEUS_INLINE_

#ifdef __cplusplus
}
#endif

#endif
