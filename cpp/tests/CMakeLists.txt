# Both files of tests include every header, so a definition that lacks `inline` fails to link.
add_executable(core_tests core_tests.cpp fuzz_tests.cpp main.cpp)
target_link_libraries(core_tests PRIVATE depstat)
target_compile_options(core_tests PRIVATE -O1)
target_compile_definitions(core_tests PRIVATE _GLIBCXX_ASSERTIONS)
if(NOT CMAKE_CROSSCOMPILING)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(core_tests PRIVATE ${sanitizers} -g1 -march=native)
  target_link_options(core_tests PRIVATE ${sanitizers})
  # These checks stand at nearly every access, and the compiler's time goes into them.
  set_source_files_properties(fuzz_tests.cpp PROPERTIES COMPILE_OPTIONS
    "-fno-sanitize=null,alignment,vptr,object-size,pointer-overflow;-fno-sanitize-address-use-after-scope")
endif()
add_test(NAME core_tests COMMAND core_tests)
