# Defines latite::latite, the shared library, and latite::static.

get_filename_component(_latite_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET latite::latite)
  add_library(latite::latite SHARED IMPORTED)
  set_target_properties(latite::latite PROPERTIES
    IMPORTED_LOCATION "${_latite_prefix}/lib/liblatite_c${CMAKE_SHARED_LIBRARY_SUFFIX}"
    INTERFACE_INCLUDE_DIRECTORIES "${_latite_prefix}/include")

  find_package(Threads REQUIRED)
  add_library(latite::static STATIC IMPORTED)
  set_target_properties(latite::static PROPERTIES
    IMPORTED_LOCATION "${_latite_prefix}/lib/liblatite_c.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_latite_prefix}/include"
    INTERFACE_LINK_LIBRARIES "Threads::Threads;${CMAKE_DL_LIBS};m")
endif()

unset(_latite_prefix)
