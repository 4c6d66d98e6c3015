include("${CMAKE_CURRENT_LIST_DIR}/ask-proteus-cc.cmake")
_proteus_ask(--version PACKAGE_VERSION)
string(REGEX MATCH "[0-9]+(\\.[0-9]+)*" PACKAGE_VERSION "${PACKAGE_VERSION}")

# A release keeps all that earlier ones offered. Without the command, the package itself says why
# it cannot be used.
if(NOT PACKAGE_VERSION OR NOT PACKAGE_VERSION VERSION_LESS PACKAGE_FIND_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_VERSION VERSION_EQUAL PACKAGE_FIND_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
