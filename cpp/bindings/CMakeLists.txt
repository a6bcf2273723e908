find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

# Objects that use Eigen under different -march crash when linked together, so each instruction
# set gets a module of its own, and Python picks one at import.
set(DEPSTAT_INSTRUCTION_SETS "" CACHE STRING
  "Some of avx512, avx2 and baseline, or all. By default this machine's best, and a quick baseline")
set(flags_avx2 -march=x86-64-v3)
set(flags_avx512 -march=x86-64-v4 -mprefer-vector-width=512)
include(CheckCXXSymbolExists)

string(REPLACE "," ";" full_sets "${DEPSTAT_INSTRUCTION_SETS}")
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$" OR CMAKE_OSX_ARCHITECTURES MATCHES arm64)
  set(full_sets baseline)
elseif(full_sets STREQUAL "all" OR (CMAKE_CROSSCOMPILING AND NOT full_sets))
  set(full_sets avx512 avx2 baseline)
elseif(NOT full_sets)
  set(CMAKE_REQUIRED_FLAGS -march=native)
  check_cxx_symbol_exists(__AVX512VL__ cstddef DEPSTAT_HAS_AVX512)
  check_cxx_symbol_exists(__AVX2__ cstddef DEPSTAT_HAS_AVX2)
  unset(CMAKE_REQUIRED_FLAGS)
  if(DEPSTAT_HAS_AVX512)
    set(full_sets avx512)
  elseif(DEPSTAT_HAS_AVX2)
    set(full_sets avx2)
  else()
    set(full_sets baseline)
  endif()
  # The installation may be shared with older processors.
  set(quick_sets baseline)
endif()
set(chosen_sets ${full_sets} ${quick_sets})
list(REMOVE_DUPLICATES chosen_sets)

if(OpenMP_CXX_FOUND)
  # GCC 12 has the function but reports an older _OPENMP, so only linking tells.
  set(CMAKE_REQUIRED_LIBRARIES OpenMP::OpenMP_CXX)
  check_cxx_symbol_exists(omp_pause_resource_all omp.h DEPSTAT_HAS_OMP_PAUSE)
endif()

# Each unit compiles all the headers that it uses. So there are only two, which share few, and each
# of which fits in 2 GB. The longer one starts first.
set(engines statistics.cpp information.cpp inference.cpp screening.cpp comparison.cpp)
set(others module.cpp arguments.cpp runtime.cpp geometry.cpp matrices.cpp genetics.cpp text.cpp
  features.cpp fields.cpp pgen.cpp panel.cpp sets.cpp blocks.cpp)
set_source_files_properties(${engines} PROPERTIES UNITY_GROUP engines)
set_source_files_properties(${others} PROPERTIES UNITY_GROUP others)

foreach(set IN LISTS chosen_sets)
  pybind11_add_module(_core_${set} NO_EXTRAS ${engines} ${others})
  set_target_properties(_core_${set} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  if(NOT set IN_LIST full_sets)
    target_compile_options(_core_${set} PRIVATE -O1)
  endif()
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
