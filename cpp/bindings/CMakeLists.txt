find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

# Objects that use Eigen under different -march crash when linked together, so each instruction
# set gets a module of its own, and Python picks one at import.
set(all_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES arm64)
  list(PREPEND all_sets avx512 avx2)
endif()
set(DEPSTAT_INSTRUCTION_SETS "${all_sets}" CACHE STRING "Which of avx512, avx2 and baseline to build")
set(flags_avx2 -march=x86-64-v3)
set(flags_avx512 -march=x86-64-v4 -mprefer-vector-width=512)

if(OpenMP_CXX_FOUND)
  # GCC 12 has the function but reports an older _OPENMP, so only linking tells.
  include(CheckCXXSymbolExists)
  set(CMAKE_REQUIRED_LIBRARIES OpenMP::OpenMP_CXX)
  check_cxx_symbol_exists(omp_pause_resource_all omp.h DEPSTAT_HAS_OMP_PAUSE)
endif()

string(REPLACE "," ";" chosen_sets "${DEPSTAT_INSTRUCTION_SETS}")
foreach(set IN LISTS chosen_sets)
  pybind11_add_module(_core_${set} NO_EXTRAS
    module.cpp arguments.cpp runtime.cpp geometry.cpp matrices.cpp statistics.cpp information.cpp
    inference.cpp screening.cpp genetics.cpp comparison.cpp text.cpp fields.cpp pgen.cpp)
  # One translation unit instantiates the engines once.
  set_target_properties(_core_${set} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(_core_${set} PRIVATE depstat)
  target_compile_options(_core_${set} PRIVATE ${flags_${set}} -ffp-contract=fast)
  target_compile_definitions(_core_${set} PRIVATE
    DEPSTAT_MODULE=_core_${set}
    DEPSTAT_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
    $<$<BOOL:${DEPSTAT_HAS_OMP_PAUSE}>:DEPSTAT_HAS_OMP_PAUSE>)
  install(TARGETS _core_${set} DESTINATION depstat)
endforeach()

Python_add_library(_cpu MODULE WITH_SOABI cpu.cpp)
target_compile_features(_cpu PRIVATE cxx_std_20)
install(TARGETS _cpu DESTINATION depstat)
