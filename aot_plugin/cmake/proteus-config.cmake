# add_proteus(target)  compiles the target's sources with proteus-cc, and links the runtime
# proteus::headers     <proteus/JitInterface.h> and <proteus/runtime.h>
# proteus::runtime     what a program with annotated objects must link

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

function(add_proteus target)
  if(NOT TARGET "${target}" OR ARGN)
    message(FATAL_ERROR "add_proteus takes one target that exists, not \"${ARGV}\"")
  endif()
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "INTERFACE_LIBRARY")
    message(FATAL_ERROR
      "${target} compiles nothing; call add_proteus on the targets that include its headers")
  endif()

  foreach(language C CXX CUDA)
    get_property(launcher TARGET ${target} PROPERTY ${language}_COMPILER_LAUNCHER)
    if(launcher MATCHES "proteus-cc")
      continue()
    endif()
    # A compiler cache has to stand next to the compiler, and proteus-cc knows those.
    list(LENGTH launcher position)
    if(launcher MATCHES "(ccache|distcc|icecc)$")
      math(EXPR position "${position} - 1")
    endif()
    list(APPEND launcher end)
    list(INSERT launcher ${position} "${PROTEUS_CC}")
    list(REMOVE_AT launcher -1)
    set_property(TARGET ${target} PROPERTY ${language}_COMPILER_LAUNCHER "${launcher}")
  endforeach()

  # target_link_libraries would force one of its two signatures on the project.
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES proteus::runtime)
  set_property(TARGET ${target} APPEND
    PROPERTY INTERFACE_LINK_LIBRARIES "$<BUILD_INTERFACE:proteus::headers>")
  if(type MATCHES "^(STATIC|OBJECT)_LIBRARY$")
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES proteus::runtime)
  endif()
endfunction()
