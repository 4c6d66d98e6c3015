# add_proteus(target)  compiles the target's sources with proteus-cc, and links the runtime
# proteus::headers     <proteus/JitInterface.h> and <proteus/runtime.h>
# proteus::runtime     what a program with annotated objects must link

cmake_policy(VERSION 3.18...4.1)
include("${CMAKE_CURRENT_LIST_DIR}/ask-proteus-cc.cmake")

if(NOT TARGET proteus::runtime)
  _proteus_ask(--include-dir _proteus_include)
  _proteus_ask(--libs _proteus_libs)
  if(NOT _proteus_include OR NOT _proteus_libs)
    set(proteus_FOUND FALSE)
    set(proteus_NOT_FOUND_MESSAGE "The proteus-cc command was not found, or failed. \
Put it on the PATH, or set PROTEUS_CC to it.")
    return()
  endif()
  separate_arguments(_proteus_libs UNIX_COMMAND "${_proteus_libs}")
  list(REMOVE_ITEM _proteus_libs -Xlinker)

  add_library(proteus::headers INTERFACE IMPORTED GLOBAL)
  set_property(TARGET proteus::headers PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${_proteus_include}")
  add_library(proteus::runtime INTERFACE IMPORTED GLOBAL)
  set_property(TARGET proteus::runtime
    PROPERTY INTERFACE_LINK_LIBRARIES proteus::headers ${_proteus_libs})
  unset(_proteus_include)
  unset(_proteus_libs)
endif()

function(_proteus_add_launcher target property)
  get_property(launcher TARGET ${target} PROPERTY ${property})
  if(launcher MATCHES "proteus-cc")
    return()
  endif()
  # A compiler cache has to stand next to the compiler, and proteus-cc knows those.
  if(launcher MATCHES "(ccache|buildcache|distcc|icecc)$")
    list(INSERT launcher -1 "${PROTEUS_CC}")
  else()
    list(APPEND launcher "${PROTEUS_CC}")
  endif()
  set_property(TARGET ${target} PROPERTY ${property} "${launcher}")
endfunction()

# A rule's launcher stands before all others, and may put another compiler in place of the one that
# follows, as kokkos_launch_compiler does. So proteus-cc goes before it. The target's own property
# hides that of its directory, and that the global one.
function(_proteus_rule_launcher target property result)
  get_property(launcher TARGET ${target} PROPERTY ${property})
  get_property(directory TARGET ${target} PROPERTY SOURCE_DIR)
  while(directory AND NOT launcher)
    get_property(launcher DIRECTORY "${directory}" PROPERTY ${property})
    get_property(directory DIRECTORY "${directory}" PROPERTY PARENT_DIRECTORY)
  endwhile()
  if(NOT launcher)
    get_property(launcher GLOBAL PROPERTY ${property})
  endif()
  set(${result} "${launcher}" PARENT_SCOPE)
endfunction()

function(_proteus_precede_rule target property launcher)
  if(NOT launcher MATCHES "proteus-cc")
    set_property(TARGET ${target} PROPERTY ${property} "\"${PROTEUS_CC}\" ${launcher}")
  endif()
endfunction()

function(add_proteus target)
  if(NOT TARGET "${target}" OR ARGN)
    message(FATAL_ERROR "add_proteus takes one target that exists, not \"${ARGV}\"")
  endif()
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "INTERFACE_LIBRARY")
    message(FATAL_ERROR
      "${target} compiles nothing; call add_proteus on the targets that include its headers")
  endif()

  _proteus_rule_launcher(${target} RULE_LAUNCH_COMPILE launch_compile)
  if(launch_compile)
    _proteus_precede_rule(${target} RULE_LAUNCH_COMPILE "${launch_compile}")
  else()
    foreach(language C CXX CUDA Fortran)
      _proteus_add_launcher(${target} ${language}_COMPILER_LAUNCHER)
    endforeach()
  endif()
  # Ninja preprocesses Fortran apart, which drops the directives. proteus-cc goes back to the
  # source for them, and needs the macros to tell which of them count.
  set(CMAKE_Fortran_COMPILE_WITH_DEFINES ON PARENT_SCOPE)

  # Kernels that call the device functions of other files are completed by the link.
  # Under a wrapper such as nvcc_wrapper, C++ sources have kernels too.
  if(NOT type MATCHES "^(STATIC|OBJECT)_LIBRARY$")
    _proteus_rule_launcher(${target} RULE_LAUNCH_LINK launch_link)
    if(CMAKE_VERSION VERSION_GREATER_EQUAL 4.1 AND NOT launch_link)
      foreach(language C CXX CUDA)
        _proteus_add_launcher(${target} ${language}_LINKER_LAUNCHER)
      endforeach()
    else()
      _proteus_precede_rule(${target} RULE_LAUNCH_LINK "${launch_link}")
    endif()
  endif()

  # target_link_libraries would force one of its two signatures on the project.
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES proteus::runtime)
  set_property(TARGET ${target} APPEND
    PROPERTY INTERFACE_LINK_LIBRARIES "$<BUILD_INTERFACE:proteus::headers>")
  if(type MATCHES "^(STATIC|OBJECT)_LIBRARY$")
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES proteus::runtime)
  endif()
endfunction()
