# cmake -S capi/examples -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(latite_example C)

find_package(latite REQUIRED)

add_executable(run run.c)
target_link_libraries(run PRIVATE latite::latite)

add_executable(run_static run.c)
target_link_libraries(run_static PRIVATE latite::static)
