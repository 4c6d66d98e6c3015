cmake_minimum_required(VERSION 3.18)
project(parts C)
find_package(proteus 0.1 CONFIG REQUIRED)

add_library(shared SHARED shared.c counter.c)
add_proteus(shared)

add_library(static STATIC static.c)
add_proteus(static)
target_link_libraries(static PRIVATE shared)

# It has no annotation, and gets the runtime from the static library.
add_executable(app main.c)
target_link_libraries(app static shared)
