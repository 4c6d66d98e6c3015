# The library that annotated programs link. It goes beside proteus-cc, with the list of the
# functions that the linker has to wrap.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
get_filename_component(root "${CMAKE_CURRENT_SOURCE_DIR}/../.." ABSOLUTE)
file(GLOB_RECURSE digested CONFIGURE_DEPENDS
     *.[ch] ../support/*.[ch] ../devices/*.[ch] ../engine/*.[ch])
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${digested})

set(digest "${version}")
foreach(file IN LISTS digested)
  file(SHA256 "${file}" part)
  string(SHA256 digest "${digest}${part}")
endforeach()
set_source_files_properties(process/process.c
                            PROPERTIES COMPILE_DEFINITIONS PJ_SOURCE_DIGEST="${digest}")

list(FILTER sources EXCLUDE REGEX "/gpu/wrappers.c$")
add_library(proteus_program OBJECT ${sources})
target_include_directories(proteus_program PUBLIC "${root}/aot_plugin/include")
add_library(proteus STATIC gpu/wrappers.c $<TARGET_OBJECTS:proteus_core>)
target_link_libraries(proteus PRIVATE proteus_program)

file(STRINGS gpu/wrappers.c wrapped REGEX "^WRAP\\(")
list(TRANSFORM wrapped REPLACE "^WRAP\\(([A-Za-z_]+).*" "\\1\n")
file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/wrapped.txt" ${wrapped})

install(TARGETS proteus DESTINATION aot_plugin/lib)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/wrapped.txt" DESTINATION aot_plugin/lib)
