/* Compiles C++, CUDA or HIP source at run time, and instantiates its templates. */
#ifndef PROTEUS_CPP_JIT_MODULE_H
#define PROTEUS_CPP_JIT_MODULE_H

#include <atomic>
#include <map>
#include <mutex>

#include "detail/module.h"

namespace proteus {

namespace detail {

/* How an instance on the host gets an argument: as the call gives it, so that the same overload is
   chosen. An array or a function becomes a pointer, or each length would be compiled apart. */
template <class A, class T = typename std::remove_reference<A>::type>
using passed = typename std::conditional<std::is_array<T>::value || std::is_function<T>::value,
                                         typename std::decay<A>::type, A>::type &&;

inline std::string spelled(const std::string &argument) { return argument; }

template <class T, class = typename std::enable_if<std::is_integral<T>::value>::type>
std::string spelled(T number) {
    return std::is_same<T, bool>::value ? (number ? "true" : "false") : std::to_string(number);
}

} // namespace detail

/* A template with its arguments. It is compiled at its first call, for the types of that call. A
   copy keeps its module's text. */
class Instance {
  public:
    Instance(std::shared_ptr<proteus_module> module, std::string name)
        : module_(std::move(module)), name_(std::move(name)) {}

    Instance(const Instance &other) : module_(other.module_), name_(other.name_) {}

    ~Instance() {
        for (use *next = uses_; use *each = next; delete each) next = each->next;
    }

    template <class R = void, class... A> R run(A &&...arguments) const {
        const use *own = use_for<false, R, detail::passed<A>...>();
        typedef R caller(detail::passed<A>...);
        return reinterpret_cast<caller *>(own->address)(std::forward<A>(arguments)...);
    }

    template <class... A>
    LaunchResult launch(LaunchDims grid, LaunchDims block, size_t shared_bytes, void *stream,
                        A... arguments) const {
        const use *own = use_for<true, void, A...>();
        return detail::launch(own->entry, grid, block, shared_bytes, stream, arguments...);
    }

  private:
    struct use {
        const proteus_type *types;
        bool is_kernel;
        proteus_entry *entry;
        void (*address)();
        use *next;
    };

    template <bool is_kernel, class R, class... A> const use *use_for() const {
        const proteus_type *types = detail::signature<R, A...>();
        for (const use *each = uses_; each; each = each->next)
            if (each->types == types && each->is_kernel == is_kernel) return each;
        proteus_entry *entry = detail::find<R, A...>(module_.get(), name_, true, is_kernel);
        use *made = new use{types, is_kernel, entry, proteus_entry_address(entry), uses_};
        while (!uses_.compare_exchange_weak(made->next, made)) continue;
        return made;
    }

    std::shared_ptr<proteus_module> module_;
    std::string name_;
    mutable std::atomic<use *> uses_{nullptr};
};

class CppJitModule : public detail::Module {
  public:
    /* `target` is "host", "cuda" or "hip", and `extra_args` are flags for the compiler. */
    CppJitModule(const std::string &target, const std::string &code,
                 const std::vector<std::string> &extra_args = {})
        : Module(target, code, false, extra_args), instances_(std::make_shared<instances>()) {}

    /* Each argument of the template is C++ text, such as "double", or an integer. The reference is
       good while this module or a copy of it lives. */
    template <class... A>
    Instance &instantiate(const std::string &name, const A &...template_arguments) const {
        std::string whole = name;
        const char *separator = "<";
        for (const std::string &each :
             std::initializer_list<std::string>{detail::spelled(template_arguments)...})
            whole.append(separator).append(each), separator = ", ";
        if (sizeof...(A) != 0) whole += '>';
        std::lock_guard<std::mutex> guard(instances_->lock);
        std::unique_ptr<Instance> &found = instances_->by_name[whole];
        if (!found) found.reset(new Instance(module_, whole));
        return *found;
    }

  private:
    struct instances {
        std::mutex lock;
        std::map<std::string, std::unique_ptr<Instance>> by_name;
    };

    std::shared_ptr<instances> instances_;
};

} // namespace proteus

#endif
