cmake_minimum_required(VERSION 3.18)
project(proteus LANGUAGES C)

option(PROTEUS_WERROR "Treat compiler warnings as errors" ON)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra $<$<BOOL:${PROTEUS_WERROR}>:-Werror>)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS proteus_py/core/version.py)
file(STRINGS proteus_py/core/version.py version REGEX "^__version__")
string(REGEX MATCH "\".*\"" version "${version}")
add_compile_definitions(PJ_VERSION=${version})

find_package(Threads REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)

# What the extension and the library for native programs share. It knows of neither.
file(GLOB_RECURSE shared CONFIGURE_DEPENDS
     runtime/support/*.c runtime/devices/*.c runtime/engine/*.c)
add_library(proteus_core OBJECT ${shared})
target_link_libraries(proteus_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB binding CONFIGURE_DEPENDS runtime/python/*.c)
Python_add_library(_runtime MODULE WITH_SOABI ${binding})
target_link_libraries(_runtime PRIVATE proteus_core Python::NumPy m)
install(TARGETS _runtime DESTINATION proteus_py)
install(FILES docs/stats.schema.json DESTINATION proteus_py)

add_subdirectory(runtime/program)

# `proteus-py run` preloads this into a program that was not rebuilt. It passes dlsym on by a jump,
# which takes the optimizer, and its own calls of dlsym go to the C library.
file(GLOB preloaded CONFIGURE_DEPENDS runtime/run/*.c)
add_library(proteus-run MODULE ${preloaded})
target_compile_options(proteus-run PRIVATE -O2 -foptimize-sibling-calls)
target_link_libraries(proteus-run PRIVATE proteus_program proteus_core m)
target_link_options(proteus-run PRIVATE -Wl,--wrap=dlsym,-Bsymbolic,-z,nodelete
                    "-Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/runtime/run/exports.map")
install(TARGETS proteus-run DESTINATION proteus_py)

# proteus-cc preloads this into wrappers and build tools.
add_library(proteus-cc MODULE aot_plugin/driver/interceptor.c)
target_link_libraries(proteus-cc PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS proteus-cc DESTINATION aot_plugin/lib)

# With this, find_package(proteus) works wherever the environment is active.
if(SKBUILD)
  install(DIRECTORY aot_plugin/cmake/ DESTINATION "${SKBUILD_DATA_DIR}/share/cmake/proteus")
endif()
