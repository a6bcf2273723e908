// The module `_cpu`, which tells which builds of the core this processor can run.
#include <Python.h>

#include <array>

namespace {

PyObject* instruction_sets(PyObject* /*module*/, PyObject* /*arguments*/) {
#ifdef __x86_64__
  // The builtin also asks whether the operating system saves the wide registers.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  if (avx2 && avx512) return Py_BuildValue("(sss)", "avx512", "avx2", "baseline");
  if (avx2) return Py_BuildValue("(ss)", "avx2", "baseline");
#endif
  return Py_BuildValue("(s)", "baseline");
}

}  // namespace

PyMODINIT_FUNC PyInit__cpu() {  // NOLINT(bugprone-reserved-identifier): Python fixes the name
  static std::array<PyMethodDef, 2> methods{
      PyMethodDef{"instruction_sets", instruction_sets, METH_NOARGS, nullptr}, PyMethodDef{}};
  static PyModuleDef module{PyModuleDef_HEAD_INIT,
                            "_cpu",
                            nullptr,
                            0,
                            methods.data(),
                            nullptr,
                            nullptr,
                            nullptr,
                            nullptr};
  return PyModule_Create(&module);
}
