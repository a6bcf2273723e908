# Both sources include every header, so a definition that lacks `inline` fails to link.
add_executable(core_tests core_tests.cpp main.cpp)
target_link_libraries(core_tests PRIVATE depstat)
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
target_compile_options(core_tests PRIVATE ${sanitizers} -O1 -g1 -march=native)
target_compile_definitions(core_tests PRIVATE _GLIBCXX_ASSERTIONS)
target_link_options(core_tests PRIVATE ${sanitizers})
add_test(NAME core_tests COMMAND core_tests)
