// Living inside a Python process: signals, forks, and what was built.
#include <pthread.h>

#include "bindings.hpp"

namespace depstat::bindings {
namespace {

std::atomic<unsigned long> main_thread = 0;

void before_fork() {
#ifdef DEPSTAT_HAS_OMP_PAUSE
  // A child would wait for ever on libgomp's threads, which a fork does not copy.
  omp_pause_resource_all(omp_pause_soft);
#endif
}

}  // namespace

std::function<void()> signal_poll() {
  if (PyThread_get_thread_ident() != main_thread) return {};
  return [] {
    const py::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  };
}

void register_runtime(py::module_& module) {
  main_thread =
      py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>();
  pthread_atfork(before_fork, nullptr, [] { main_thread = PyThread_get_thread_ident(); });

  py::register_local_exception<NonFiniteError>(module, "NonFiniteError", PyExc_ValueError);
  module.def("default_threads", [] { return Execution().threads(); });
#ifdef _OPENMP
  module.attr("openmp") = true;
#else
  module.attr("openmp") = false;
#endif
  module.attr("compiler") = DEPSTAT_COMPILER;
  module.attr("eigen") =
      py::str("{}.{}.{}").format(EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION);
}

}  // namespace depstat::bindings
