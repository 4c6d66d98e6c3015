/* Says which values of a function or kernel to fold.

   Everything here is an ordinary inline function that does nothing, so a program builds and runs
   the same without proteus-cc. proteus-cc finds the calls, by name, in code that has not been
   optimized yet. */
#ifndef PROTEUS_JIT_INTERFACE_H
#define PROTEUS_JIT_INTERFACE_H

#include <stddef.h>

#ifdef __cplusplus
#include "Init.h"

/* Sources that were written for LLNL's Proteus count on these. Some builds find them and cannot
   compile them: a freestanding one, and clang's for a GPU without the vendor's headers. */
#if __has_include(<string>) && __STDC_HOSTED__ && !defined(__CUDACC_RTC__) &&                      \
    (!defined(__CUDA__) || defined(__CUDACC__)) &&                                                 \
    (!defined(__HIP__) || defined(__CLANG_HIP_RUNTIME_WRAPPER_H__) || defined(HIP_VERSION))
#ifndef assert
#include <cassert>
#endif
#include <cstdint>
#include <cstdlib> /* without CUDA's headers, clang's <new> for CUDA needs it first */
#include <cstring>
#include <string>
#include <type_traits>
#include <utility>
#endif
#endif

/* CMake's target defines them for the other sources of such a project too. */
#if defined(__HIP__) && !defined(PROTEUS_ENABLE_HIP)
#define PROTEUS_ENABLE_HIP 1
#elif (defined(__CUDACC__) || defined(__CUDA__)) && !defined(PROTEUS_ENABLE_CUDA)
#define PROTEUS_ENABLE_CUDA 1
#endif

/* proteus-cc does not count what lies between this and its counterpart as an annotation. */
struct proteus_interface_begins;

#if defined(__CUDACC__) || defined(__CUDA__)
#define PROTEUS_ANYWHERE_ __host__ __device__
#elif defined(__HIP__)
#define PROTEUS_ANYWHERE_ __attribute__((host, device))
#else
#define PROTEUS_ANYWHERE_
#endif

#ifdef __cplusplus

/* Where `bytes` folds to a constant, the specializer gives `storage` that size. proteus-cc
   learns of `bytes` from a second compile, whose PTX has the instruction and is never assembled. */
extern "C" PROTEUS_ANYWHERE_ inline void *__proteus_shared_array(void *storage,
                                                                 size_t bytes) noexcept {
#if defined(PROTEUS_SHOW_SHARED_SIZES_) && defined(__CUDA_ARCH__)
    asm volatile("proteus_shared_array %0, %1;" ::"l"(storage), "l"(bytes));
#endif
    return static_cast<void>(bytes), storage;
}

namespace proteus {

namespace detail {

/* A capture takes its type from its initializer, typedef and all. Debug info then shows which
   members of a closure were marked, in device code too, which never sees the lambda being made. */
template <typename T> struct marked {
    typedef T proteus_jit_variable;
};

template <typename P> struct explicit_pointer {};

template <typename T> struct explicit_pointer<T *> {
    typedef T *type;
    typedef T element;
};

#if (defined(__clang__) && defined(__CUDA__) && defined(__CUDA_ARCH__)) ||                         \
    defined(__HIP_DEVICE_COMPILE__)
/* Leaves a trace of the closure's type in device code. */
template <typename F>
__attribute__((used)) PROTEUS_ANYWHERE_ inline void registered(F *) noexcept {}
#else
template <typename F> PROTEUS_ANYWHERE_ inline void registered(F *) noexcept {}
#endif

} // namespace detail

/* Folds a parameter of the calling function, or a member of one. If it lies behind a pointer, a
   reference or `this`, it is folded only for the calls that leave it alone. */
template <typename T>
PROTEUS_ANYWHERE_ inline void jit_arg(const T &, size_t = sizeof(T)) noexcept {}

/* Folds the first `n` elements that a parameter points to, where `n` is a constant, another
   parameter, or like 2 * r + 1 or rows * columns. They are folded only for the calls that leave
   them alone. */
template <typename T>
PROTEUS_ANYWHERE_ inline void jit_array(T *, long long /* n */, size_t = sizeof(T)) noexcept {}

/* The same, for a call that names the pointer's type: jit_array<int *>(p, n). */
template <typename P>
PROTEUS_ANYWHERE_ inline void
jit_array(typename detail::explicit_pointer<P>::type, long long /* n */,
          size_t = sizeof(typename detail::explicit_pointer<P>::element)) noexcept {}

/* Folds a trivially copyable object that a parameter is, refers to or points to. It is folded only
   for the calls that leave it alone. */
template <typename T>
PROTEUS_ANYWHERE_ inline void jit_object(const T &, size_t = sizeof(T)) noexcept {}

template <typename T> PROTEUS_ANYWHERE_ inline void jit_object(T *, size_t = sizeof(T)) noexcept {}

/* Folds a lambda's capture: [=, a = proteus::jit_variable(a)]. */
#ifdef __NVCC__
#pragma nv_exec_check_disable
#endif
template <typename T>
PROTEUS_ANYWHERE_ constexpr typename detail::marked<T>::proteus_jit_variable jit_variable(T value) {
    return value;
}

/* Returns the lambda or functor. Any kernel that receives it is specialized, annotated or not.
   Under nvcc, if it has no jit_variable, those of its values that stay the same are folded. */
#ifdef __NVCC__
#pragma nv_exec_check_disable
#endif
template <typename F> PROTEUS_ANYWHERE_ inline F register_lambda(F &&lambda) {
    detail::registered(&lambda);
    return static_cast<F &&>(lambda);
}

/* Shared memory of `n` elements where `n` is folded, and of MAXN otherwise. Calls that differ in ID
   get different arrays. On the host each thread has an array of its own. */
template <typename T, size_t MAXN, int ID = 0>
PROTEUS_ANYWHERE_ inline T *shared_array(size_t n) noexcept {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    alignas(T) static __shared__ unsigned char storage[MAXN * sizeof(T)];
    return static_cast<T *>(__proteus_shared_array(storage, n * sizeof(T)));
#else
    alignas(T) static thread_local unsigned char storage[MAXN * sizeof(T)];
    return static_cast<void>(n), static_cast<T *>(static_cast<void *>(storage));
#endif
}

/* Whether this number or pointer is a constant in the code that is running, as a folded one is. It
   stands for __builtin_constant_p, which a kernel's compiler has answered before any launch. */
template <typename T> PROTEUS_ANYWHERE_ inline bool is_constant(T value) noexcept {
#ifdef __CUDA_ARCH__
    static_assert(sizeof(T) <= 8, "is_constant takes a number or a pointer");
    unsigned words[2] = {0, 0}, answer;
    __builtin_memcpy(words, &value, sizeof value);
    /* A field of no bits is 0. The specializer knows the instruction by its constants. */
    asm("bfe.u32 %0, %1, 211, 0;" : "=r"(answer) : "r"(words[0] ^ words[1]));
#ifndef __NVCC__
    if (__builtin_constant_p(value)) return true; /* A bundle is specialized from clang's IR. */
#endif
    return answer;
#else
    return __builtin_constant_p(value);
#endif
}

} // namespace proteus

#else /* C has no namespaces or templates, so it has macros with a prefix. */

static __inline__ void proteus_note_arg_(const volatile void *value, size_t size) {
    (void)value, (void)size;
}

static __inline__ void proteus_note_array_(const volatile void *first, ptrdiff_t n, size_t size) {
    (void)first, (void)n, (void)size;
}

static __inline__ void proteus_note_object_(const volatile void *object, size_t size) {
    (void)object, (void)size;
}

#define proteus_jit_arg(x) proteus_note_arg_(&(x), sizeof(x))
#define proteus_jit_array(p, n) proteus_note_array_((p), (ptrdiff_t)(n), sizeof *(p))
#define proteus_jit_object(p) proteus_note_object_((p), sizeof *(p))

#endif

#undef PROTEUS_ANYWHERE_

struct proteus_interface_ends;

#endif
