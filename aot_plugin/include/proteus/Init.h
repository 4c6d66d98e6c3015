/* Switches specializing on and off. */
#ifndef PROTEUS_INIT_H
#define PROTEUS_INIT_H

#ifdef PROTEUS_CC
/* A use of these brings the runtime into the link, though this binary may have nothing annotated.
 */
extern "C" void proteus_enable(void);
extern "C" void proteus_disable(void);
#define PROTEUS_IF_LINKED_(function) function()
#else
/* Another part of the program may have the runtime. If none has, these are null. */
extern "C" void proteus_enable(void) __attribute__((weak));
extern "C" void proteus_disable(void) __attribute__((weak));
#define PROTEUS_IF_LINKED_(function) (function ? function() : void())
#endif

namespace proteus {

/* These act on the whole process. */
inline void enable() noexcept { PROTEUS_IF_LINKED_(proteus_enable); }

inline void disable() noexcept { PROTEUS_IF_LINKED_(proteus_disable); }

/* The runtime starts and stops by itself. */
inline void init() noexcept {}
inline void finalize() noexcept {}

} // namespace proteus

#undef PROTEUS_IF_LINKED_

#endif
