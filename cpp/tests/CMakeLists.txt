# Parsing the headers is most of each tool's work, so each gets a single unit.
set(tests core_tests.cpp fuzz_tests.cpp main.cpp)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

add_executable(core_tests ${tests})
target_link_libraries(core_tests PRIVATE depstat)
target_compile_options(core_tests PRIVATE -Og)
target_compile_definitions(core_tests PRIVATE _GLIBCXX_ASSERTIONS)
if(NOT CMAKE_CROSSCOMPILING)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  # These checks stand at nearly every access, and the compiler's time goes into them.
  set(left_out -fno-sanitize=null,alignment,vptr,object-size,pointer-overflow)
  target_compile_options(core_tests PRIVATE ${sanitizers} ${left_out} -g1)
  target_link_options(core_tests PRIVATE ${sanitizers})
endif()
add_test(NAME core_tests COMMAND core_tests)

# Never built: it tells clang-tidy how to read the bindings and the tests.
if(TARGET _core_baseline)
  file(GLOB bindings ../bindings/*.cpp)
  add_library(tidy OBJECT EXCLUDE_FROM_ALL ${bindings} ${tests})
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  target_compile_definitions(tidy PRIVATE $<TARGET_PROPERTY:_core_baseline,COMPILE_DEFINITIONS>)
  target_link_libraries(tidy PRIVATE depstat pybind11::module)
endif()
