/* Describes C++ types to the runtime, which compares them with those of a module's function. */
#ifndef PROTEUS_DETAIL_TYPES_H
#define PROTEUS_DETAIL_TYPES_H

#include <cstring>
#include <type_traits>

#include "../module.h"

namespace proteus {
namespace detail {

/* Clang and gcc both end the function's name with "T = int]". */
inline const char *copy_type(char *name, const char *pretty) {
    const char *start = std::strstr(pretty, "T = ") + 4;
    std::memcpy(name, start, static_cast<size_t>(std::strrchr(start, ']') - start));
    return name;
}

template <class T> const char *name_of() {
    static char room[sizeof __PRETTY_FUNCTION__];
    static const char *const name = copy_type(room, __PRETTY_FUNCTION__);
    return name;
}

template <class T, bool = std::is_enum<T>::value> struct number {
    typedef T type;
};

template <class T> struct number<T, true> {
    typedef typename std::underlying_type<T>::type type;
};

template <class T> constexpr proteus_kind kind_of() {
    return std::is_void<T>::value             ? PROTEUS_KIND_VOID
           : std::is_same<T, bool>::value     ? PROTEUS_KIND_BOOL
           : std::is_floating_point<T>::value ? PROTEUS_KIND_FLOAT
           : std::is_signed<T>::value         ? PROTEUS_KIND_SIGNED
           : std::is_unsigned<T>::value       ? PROTEUS_KIND_UNSIGNED
                                              : PROTEUS_KIND_OTHER;
}

template <class T> struct value {
    static constexpr proteus_kind kind = kind_of<typename number<T>::type>();
    static constexpr size_t size = sizeof(T);
    typedef void element;
};

template <> struct value<void> {
    static constexpr proteus_kind kind = PROTEUS_KIND_VOID;
    static constexpr size_t size = 0;
    typedef void element;
};

/* What a pointer leads to counts as void, unless it is a number, a pointer or a class that is
   defined. */
template <class T, class = void> struct pointee {
    typedef void type;
};

template <class T> struct pointee<T, typename std::enable_if<std::is_arithmetic<T>::value>::type> {
    typedef T type;
};

template <class T> struct pointee<T *> {
    typedef void *type;
};

template <class T> struct pointee<T, decltype(static_cast<int T::*>(nullptr), void(sizeof(T)))> {
    typedef T type;
};

template <class T> struct value<T *> {
    static constexpr proteus_kind kind = PROTEUS_KIND_POINTER;
    static constexpr size_t size = sizeof(T *);
    typedef typename pointee<typename std::remove_cv<T>::type>::type element;
};

template <class T> struct value<T &> : value<T *> {};
template <class T> struct value<T &&> : value<T *> {};
template <> struct value<decltype(nullptr)> : value<void *> {};

template <class T> proteus_type describe() {
    typedef value<typename std::remove_cv<T>::type> own;
    typedef value<typename own::element> element;
    return {name_of<T>(), own::kind, own::size, element::kind, element::size};
}

/* It is never destroyed, so a module works in the destructor of a global too. Its address tells
   one signature from another. */
template <class... T> const proteus_type *signature() {
    static const proteus_type types[] = {describe<T>()...};
    return types;
}

} // namespace detail
} // namespace proteus

#endif
