# add_proteus(target [FORCE_JIT_ANNOTATE_ALL])
#                   compiles the target's sources with proteus-cc, and links the runtime. With the
#                   option, kernels that have no annotation are specialized too
# proteus::headers  the include path and the macros
# proteus::runtime  what a program with annotated objects or with modules must link
# proteus           the same, by the name that it has in LLNL's Proteus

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
  # These are evaluated after the whole project has been read, so a language may be enabled later.
  set(_proteus_cuda "$<OR:$<BOOL:$<CUDA_COMPILER_ID>>,$<TARGET_EXISTS:CUDA::cudart>>")
  set(_proteus_hip "$<TARGET_EXISTS:hip::host>")
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.21)
    set(_proteus_hip "$<OR:$<BOOL:$<HIP_COMPILER_ID>>,${_proteus_hip}>")
  endif()
  _proteus_ask(--defines _proteus_defines)
  string(REGEX REPLACE "^-D" "" _proteus_defines "${_proteus_defines}")
  set_property(TARGET proteus::headers PROPERTY INTERFACE_COMPILE_DEFINITIONS
    "$<${_proteus_cuda}:PROTEUS_ENABLE_CUDA=1>" "$<${_proteus_hip}:PROTEUS_ENABLE_HIP=1>"
    "$<$<NOT:$<COMPILE_LANGUAGE:Fortran>>:${_proteus_defines}>")
  add_library(proteus::runtime INTERFACE IMPORTED GLOBAL)
  set_property(TARGET proteus::runtime
    PROPERTY INTERFACE_LINK_LIBRARIES proteus::headers ${_proteus_libs})
  foreach(_proteus_name include libs cuda hip defines)
    unset(_proteus_${_proteus_name})
  endforeach()
endif()
if(NOT TARGET proteus)
  add_library(proteus INTERFACE IMPORTED GLOBAL)
  set_property(TARGET proteus PROPERTY INTERFACE_LINK_LIBRARIES proteus::runtime)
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
  if(NOT TARGET "${target}" OR NOT "${ARGN}" MATCHES "^(FORCE_JIT_ANNOTATE_ALL)?$")
    message(FATAL_ERROR "add_proteus takes one target that exists, and optionally \
FORCE_JIT_ANNOTATE_ALL, not \"${ARGV}\"")
  endif()
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "INTERFACE_LIBRARY")
    message(FATAL_ERROR
      "${target} compiles nothing; call add_proteus on the targets that include its headers")
  endif()

  if(ARGN)
    # This is what `proteus-cc --auto` becomes.
    set_property(TARGET ${target} APPEND PROPERTY COMPILE_DEFINITIONS PROTEUS_AUTO=1)
  endif()

  _proteus_rule_launcher(${target} RULE_LAUNCH_COMPILE launch_compile)
  if(launch_compile)
    _proteus_precede_rule(${target} RULE_LAUNCH_COMPILE "${launch_compile}")
  else()
    foreach(language C CXX CUDA HIP Fortran)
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
