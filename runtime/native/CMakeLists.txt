# The library that annotated programs link. It goes beside proteus-cc, with the list of the
# functions that the linker has to wrap.
set(sources
  background.c binaries.c budget.c cache.c cache_entry.c cache_folder.c cache_toolchain.c choices.c
  code.c contest.c detached.c events.c files.c fortran.c graphs.c host.c job.c json.c kernels.c key.c
  launch.c linking.c links.c messages.c msgpack.c placement.c process.c profiles.c recording.c
  regime.c settings.c sha256.c sharing.c site.c stats.c stats_files.c worker.c wrappers.c
  ../selection/candidate.c ../selection/evidence.c ../selection/selection.c ../selection/standings.c
  ../selection/stopwatch.c ../selection/variations.c ../selection/verdict.c ../selection/watch.c
  ../capture.c ../cuda.c ../hip.c ../idle.c ../image.c ../nvtx.c ../stack.c ../table.c)
get_filename_component(root "${CMAKE_CURRENT_SOURCE_DIR}/../.." ABSOLUTE)
set(version_file "${root}/proteus_py/core/version.py")
file(GLOB headers *.h ../*.h ../selection/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  ${sources} ${headers} "${version_file}")

file(STRINGS "${version_file}" version REGEX "^__version__")
string(REGEX MATCH "\".*\"" version "${version}")

set(digest "${version}")
foreach(file IN LISTS sources headers)
  get_filename_component(file "${file}" ABSOLUTE)
  file(SHA256 "${file}" part)
  string(SHA256 digest "${digest}${part}")
endforeach()
set_source_files_properties(process.c PROPERTIES COMPILE_DEFINITIONS PJ_SOURCE_DIGEST="${digest}")

add_library(proteus STATIC ${sources})
target_include_directories(proteus PRIVATE "${root}/aot_plugin/include")
target_compile_definitions(proteus PRIVATE PJ_VERSION=${version})

file(STRINGS wrappers.c wrapped REGEX "^WRAP\\(")
list(TRANSFORM wrapped REPLACE "^WRAP\\(([A-Za-z_]+).*" "\\1\n")
file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/wrapped.txt" ${wrapped})

install(TARGETS proteus DESTINATION aot_plugin/lib)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/wrapped.txt" DESTINATION aot_plugin/lib)
