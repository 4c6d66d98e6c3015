cmake_minimum_required(VERSION 3.24)
project(mixed C Fortran)
find_package(proteus CONFIG REQUIRED)

add_library(solver STATIC settings.f90 solver.F90)
target_compile_definitions(solver PRIVATE FOLD_ORDER)
add_proteus(solver)

add_executable(mixed caller.c)
target_link_libraries(mixed solver)
add_proteus(mixed)
