# cmake -S executorch/example -B build -DCMAKE_PREFIX_PATH="LATITE_PREFIX;EXECUTORCH/share/cmake" && cmake --build build
cmake_minimum_required(VERSION 3.19)
project(latite_executorch_example CXX)

find_package(executorch REQUIRED)
find_package(latite REQUIRED)
add_subdirectory(.. latite_executorch)

add_executable(run run.cpp)
target_link_libraries(run PRIVATE latite::executorch)

add_executable(overhead EXCLUDE_FROM_ALL overhead.cpp)
target_link_libraries(overhead PRIVATE latite::executorch)
