/* What CppJitModule and LLVMIRJitModule share. */
#ifndef PROTEUS_DETAIL_MODULE_H
#define PROTEUS_DETAIL_MODULE_H

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "../Init.h"
#include "types.h"

/* The size of a grid or of a block. */
struct LaunchDims {
    unsigned X, Y, Z;

    constexpr LaunchDims() : X(1), Y(1), Z(1) {}

    template <class A, class B = unsigned, class C = unsigned,
              class = typename std::enable_if<std::is_convertible<A, unsigned>::value>::type>
    constexpr LaunchDims(A x, B y = 1, C z = 1)
        : X(static_cast<unsigned>(x)), Y(static_cast<unsigned>(y)), Z(static_cast<unsigned>(z)) {}

    /* From a dim3. */
    template <class D, class = decltype(std::declval<D>().x + std::declval<D>().z)>
    constexpr LaunchDims(const D &sizes) : X(sizes.x), Y(sizes.y), Z(sizes.z) {}
};

namespace proteus {

/* A module does not compile or load, or is asked for what it does not have. */
struct Error : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/* The result of a launch. It converts to int, and to cudaError_t or hipError_t. */
struct LaunchResult {
    int code;

    constexpr operator int() const { return code; }

    template <class E, class = typename std::enable_if<std::is_enum<E>::value>::type>
    constexpr operator E() const {
        return static_cast<E>(code);
    }
};

namespace detail {

[[noreturn]] inline void fail(char *message) {
    std::string text = std::string("proteus: ") + (message ? message : "out of memory");
    std::free(message);
#ifdef __cpp_exceptions
    throw Error(text);
#else
    std::fprintf(stderr, "%s\n", text.c_str());
    std::abort();
#endif
}

template <class R, class... A>
proteus_entry *find(proteus_module *module, const std::string &name, bool is_instance,
                    bool is_kernel) {
    proteus_use use = {name.c_str(), is_instance, is_kernel, signature<R, A...>(),
                       1 + sizeof...(A)};
    char *error;
    proteus_entry *entry = proteus_module_find(module, &use, &error);
    if (!entry) fail(error);
    return entry;
}

template <class... A>
LaunchResult launch(proteus_entry *entry, LaunchDims grid, LaunchDims block, size_t shared_bytes,
                    void *stream, const A &...arguments) {
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM) || defined(HIP_API_PER_THREAD_DEFAULT_STREAM)
    if (!stream) stream = reinterpret_cast<void *>(2);
#endif
    const unsigned sizes[] = {grid.X, grid.Y, grid.Z, block.X, block.Y, block.Z};
    const void *addresses[] = {std::addressof(arguments)..., nullptr};
    char *error;
    int code = proteus_entry_launch(entry, sizes, shared_bytes, stream,
                                    const_cast<void **>(addresses), &error);
    if (code < 0) fail(error);
    return {code};
}

} // namespace detail

template <class Signature> class FunctionHandle;
template <class Signature> class KernelHandle;

/* It stays good after its module is gone, since code is never unloaded. */
template <class R, class... A> class FunctionHandle<R(A...)> {
  public:
    FunctionHandle(const std::shared_ptr<proteus_module> &module, const std::string &name)
        : address_(reinterpret_cast<R (*)(A...)>(
              proteus_entry_address(detail::find<R, A...>(module.get(), name, false, false)))) {}

    R run(A... arguments) const { return address_(std::forward<A>(arguments)...); }

  private:
    R (*address_)(A...);
};

/* It keeps its module's text, from which another GPU's code may have to be built. */
template <class R, class... A> class KernelHandle<R(A...)> {
  public:
    KernelHandle(const std::shared_ptr<proteus_module> &module, const std::string &name)
        : module_(module), entry_(detail::find<R, A...>(module.get(), name, false, true)) {}

    LaunchResult launch(LaunchDims grid, LaunchDims block, size_t shared_bytes, void *stream,
                        A... arguments) const {
        static_assert(std::is_same<void(A...), void(typename std::decay<A>::type...)>::value,
                      "a kernel takes its arguments by value");
        return detail::launch(entry_, grid, block, shared_bytes, stream, arguments...);
    }

  private:
    std::shared_ptr<proteus_module> module_;
    proteus_entry *entry_;
};

namespace detail {

class Module {
  public:
    /* Compiles now. Otherwise the first use does. */
    void compile() const {
        char *error;
        if (!proteus_module_compile(module_.get(), &error)) fail(error);
    }

    template <class Signature>
    FunctionHandle<Signature> getFunction(const std::string &name) const {
        return {module_, name};
    }

    template <class Signature> KernelHandle<Signature> getKernel(const std::string &name) const {
        return {module_, name};
    }

  protected:
    Module(const std::string &target, const std::string &code, bool is_ir,
           const std::vector<std::string> &flags) {
        std::vector<const char *> words;
        for (const std::string &flag : flags) words.push_back(flag.c_str());
        proteus_module_text text = {target.c_str(), code.data(),  code.size(), is_ir,
                                    words.data(),   words.size(), nullptr};
#ifdef PROTEUS_BUILT_BY
        text.python = PROTEUS_BUILT_BY;
#endif
        char *error;
        proteus_module *opened = proteus_module_open(&text, &error);
        if (!opened) fail(error);
        module_.reset(opened, proteus_module_close);
    }

    std::shared_ptr<proteus_module> module_;
};

} // namespace detail
} // namespace proteus

#endif
