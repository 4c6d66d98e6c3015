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
  if(launcher MATCHES "(ccache|distcc|icecc)$")
    list(INSERT launcher -1 "${PROTEUS_CC}")
  else()
    list(APPEND launcher "${PROTEUS_CC}")
  endif()
  set_property(TARGET ${target} PROPERTY ${property} "${launcher}")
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

  foreach(language C CXX CUDA Fortran)
    _proteus_add_launcher(${target} ${language}_COMPILER_LAUNCHER)
  endforeach()
  # Ninja preprocesses Fortran apart, which drops the directives. proteus-cc goes back to the
  # source for them, and needs the macros to tell which of them count.
  set(CMAKE_Fortran_COMPILE_WITH_DEFINES ON PARENT_SCOPE)

  # Kernels that call the device functions of other files are completed by the link.
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if("CUDA" IN_LIST languages AND NOT type MATCHES "^(STATIC|OBJECT)_LIBRARY$")
    get_property(launch_link TARGET ${target} PROPERTY RULE_LAUNCH_LINK)
    if(CMAKE_VERSION VERSION_GREATER_EQUAL 4.1)
      foreach(language C CXX CUDA)
        _proteus_add_launcher(${target} ${language}_LINKER_LAUNCHER)
      endforeach()
    elseif(NOT launch_link MATCHES "proteus-cc")
      set_property(TARGET ${target} PROPERTY RULE_LAUNCH_LINK "${launch_link} \"${PROTEUS_CC}\"")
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
