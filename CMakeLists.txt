cmake_minimum_required(VERSION 3.20)
project(depstat LANGUAGES CXX)

option(DEPSTAT_OPENMP "Use OpenMP if the compiler has it" ON)
option(DEPSTAT_WERROR "Turn warnings on, and make them errors" OFF)
option(DEPSTAT_PYTHON "Build the Python extension" OFF)
option(DEPSTAT_CPP_TESTS "Build the C++ tests, under ASan and UBSan unless cross-compiling" OFF)

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
include(extern/eigen.cmake)

add_library(depstat INTERFACE)
add_library(depstat::depstat ALIAS depstat)
target_include_directories(depstat INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>)
target_compile_features(depstat INTERFACE cxx_std_20)
target_link_libraries(depstat INTERFACE Eigen3::Eigen)
# Eigen's own threads would make the order of its sums depend on their number.
target_compile_definitions(depstat INTERFACE EIGEN_DONT_PARALLELIZE)
# These let loops vectorise and change no value. -ffast-math would, and hides NaN.
target_compile_options(depstat INTERFACE -fno-math-errno -fno-trapping-math)

find_package(Threads REQUIRED)
target_link_libraries(depstat INTERFACE Threads::Threads)
if(DEPSTAT_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
endif()
if(OpenMP_CXX_FOUND)
  target_link_libraries(depstat INTERFACE OpenMP::OpenMP_CXX)
endif()

if(DEPSTAT_WERROR)
  add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Werror)
  # GCC 12 reports the deliberately undefined vectors inside its own AVX-512 intrinsics.
  add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-uninitialized>")
endif()

# By default GCC lets its memory double before it collects garbage.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-expand=20>")

if(DEPSTAT_PYTHON)
  add_subdirectory(cpp/bindings)
else()
  include(cmake/install.cmake)
endif()
if(DEPSTAT_CPP_TESTS)
  enable_testing()
  add_subdirectory(cpp/tests)
endif()
