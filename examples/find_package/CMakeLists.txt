cmake_minimum_required(VERSION 3.20)
project(parabola LANGUAGES CXX)

find_package(depstat REQUIRED)
add_executable(parabola parabola.cpp)
target_link_libraries(parabola PRIVATE depstat::depstat)
