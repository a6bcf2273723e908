cmake_minimum_required(VERSION 3.20)
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
project(calls LANGUAGES CXX)

add_subdirectory(../.. depstat)
add_library(calls SHARED calls.cpp)
target_link_libraries(calls PRIVATE depstat::depstat)
target_compile_options(calls PRIVATE -march=native)
