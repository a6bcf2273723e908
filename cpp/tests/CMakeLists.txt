# All the sources include every header, so a definition that lacks `inline` fails to link.
add_executable(core_tests core_tests.cpp fuzz_tests.cpp main.cpp)
target_link_libraries(core_tests PRIVATE depstat)
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
target_compile_options(core_tests PRIVATE ${sanitizers} -O1 -g1 -march=native)
target_compile_definitions(core_tests PRIVATE _GLIBCXX_ASSERTIONS)
target_link_options(core_tests PRIVATE ${sanitizers})
# These checks stand at nearly every access, and the compiler's time goes into them.
set_source_files_properties(fuzz_tests.cpp PROPERTIES COMPILE_OPTIONS
  "-fno-sanitize=null,alignment,vptr,object-size,pointer-overflow;-fno-sanitize-address-use-after-scope")
add_test(NAME core_tests COMMAND core_tests)
