cmake_minimum_required(VERSION 3.18)
project(proteus LANGUAGES C)

option(PROTEUS_WERROR "Treat compiler warnings as errors" ON)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra $<$<BOOL:${PROTEUS_WERROR}>:-Werror>)

find_package(Threads REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)

# The part that knows nothing of Python.
add_library(proteus_core OBJECT
  runtime/block.c runtime/capture.c runtime/idle.c
  runtime/cpu.c runtime/cuda.c runtime/fiber.c runtime/image.c runtime/pool.c
  runtime/hip.c runtime/nvtx.c runtime/stack.c runtime/table.c runtime/selection/standings.c
  runtime/selection/candidate.c runtime/selection/evidence.c runtime/selection/selection.c
  runtime/selection/stopwatch.c runtime/selection/variations.c runtime/selection/verdict.c
  runtime/selection/watch.c)
target_link_libraries(proteus_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

Python_add_library(_runtime MODULE WITH_SOABI
  runtime/python/arguments.c runtime/python/arrays.c runtime/python/dispatcher.c
  runtime/python/embedding.c runtime/python/executable.c
  runtime/python/launcher.c runtime/python/module.c runtime/python/stack.c
  runtime/python/plan.c runtime/python/run.c runtime/python/selection.c runtime/python/watch.c)
target_link_libraries(_runtime PRIVATE proteus_core Python::NumPy)
install(TARGETS _runtime DESTINATION proteus_py)
install(FILES docs/stats.schema.json DESTINATION proteus_py)

add_subdirectory(runtime/native)

# With this, find_package(proteus) works wherever the environment is active.
if(SKBUILD)
  install(DIRECTORY aot_plugin/cmake/ DESTINATION "${SKBUILD_DATA_DIR}/share/cmake/proteus")
endif()
