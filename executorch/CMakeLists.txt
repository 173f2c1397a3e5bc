# Defines latite::executorch, for add_subdirectory. Link it directly to the app or shared library that loads models.
cmake_minimum_required(VERSION 3.19)
project(latite_executorch CXX)

option(LATITE_EXECUTORCH_STATIC "Link latite's static library, not its shared one" OFF)

find_package(latite REQUIRED)
if(NOT TARGET executorch::runtime AND NOT TARGET executorch_core)
  find_package(executorch REQUIRED)
endif()

# Nothing refers to the object that registers the backend, so a linker would drop it from an archive.
add_library(latite_executorch OBJECT latite_backend.cpp)
add_library(latite::executorch ALIAS latite_executorch)
set_target_properties(latite_executorch PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(latite_executorch PUBLIC cxx_std_17)

target_link_libraries(latite_executorch PUBLIC $<IF:$<BOOL:${LATITE_EXECUTORCH_STATIC}>,latite::static,latite::latite>)

if(TARGET executorch::runtime)
  # ExecuTorch's wheel.
  target_link_libraries(latite_executorch PUBLIC executorch::runtime)
elseif(TARGET executorch_core)
  # Its source tree.
  target_link_libraries(latite_executorch PUBLIC executorch_core)
else()
  # The wheel defines no targets for CMake before 3.28.
  target_include_directories(latite_executorch PUBLIC ${EXECUTORCH_INCLUDE_DIRS})
  target_compile_definitions(latite_executorch PUBLIC ${EXECUTORCH_COMPILE_DEFINITIONS})
  target_link_libraries(latite_executorch PUBLIC ${EXECUTORCH_LIBRARIES})
endif()
