# This folder is installed twice: as <prefix>/share/cmake/proteus, where find_package looks, and in
# <prefix>/lib/python3.x/site-packages/aot_plugin. The command knows where everything else is.
find_program(PROTEUS_CC proteus-cc
  HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../bin" "${CMAKE_CURRENT_LIST_DIR}/../../../../../bin"
  DOC "The proteus-cc command")

# Leaves `answer` empty if the command is missing or fails.
function(_proteus_ask question answer)
  set(output "")
  if(PROTEUS_CC)
    execute_process(COMMAND "${PROTEUS_CC}" ${question}
      OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE)
  endif()
  set(${answer} "${output}" PARENT_SCOPE)
endfunction()
