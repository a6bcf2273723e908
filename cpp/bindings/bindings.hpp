// What all bindings share: arrays in, and calls that run without the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <string_view>

#include "depstat/inference/designs/classes.hpp"
#include "depstat/inference/many_tests.hpp"
#include "depstat/statistics/information.hpp"
#include "depstat/statistics/joint_hsic.hpp"

namespace depstat::bindings {

namespace py = pybind11;

template <class T>
using Contiguous = py::array_t<T, py::array::c_style>;

template <class T>
std::span<const T> span_of(const Contiguous<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

using Doubles = Contiguous<double>;
using OptionalDoubles = std::optional<Doubles>;

/// Views an aligned array of one or two dimensions in native byte order.
DataView view(const py::array& array);

/// An array with its geometry, as Python passes them.
using BoundVariable = std::pair<py::array, const Geometry*>;

inline Variable variable(const BoundVariable& bound) {
  return {.data = view(bound.first), .geometry = bound.second};
}

inline Weights weights_of(const OptionalDoubles& weights) {
  return weights ? Weights(weights->data(), weights->size()) : Weights();
}

/// The shifts and the fine shifts of a ShiftedVariable.
using BoundShifts = std::pair<OptionalDoubles, OptionalDoubles>;

std::vector<ShiftedVariable> shifted_variables(const std::vector<BoundVariable>& bound,
                                               const std::vector<BoundShifts>& shifts);

/// An array, and whether it is categorical.
using BoundMeasurement = std::pair<py::array, bool>;

inline Measurement measurement(const BoundMeasurement& bound) {
  return {.data = view(bound.first), .categorical = bound.second};
}

inline std::optional<Measurement> measurement(const std::optional<BoundMeasurement>& bound) {
  return bound ? std::optional(measurement(*bound)) : std::nullopt;
}

/// An optional array of labels, which Python gives only if they differ.
class BoundStrata {
 public:
  explicit BoundStrata(const std::optional<py::array>& labels) {
    if (labels) labels_ = view(*labels);
  }

  /// Null without labels. It needs no GIL.
  const RowCodes* find(Execution& execution) {
    if (!labels_) return nullptr;
    codes_ = find_classes(*labels_, execution).rows;
    return &codes_;
  }

 private:
  std::optional<DataView> labels_;
  RowCodes codes_;
};

Options options(bool unbiased, const OptionalDoubles& weights, std::string_view algorithm);

/// Lets Ctrl-C through, when called from Python's main thread.
std::function<void()> signal_poll();

/// Calls work(execution) with the GIL released.
template <class Work>
auto without_gil(int threads, const Work& work) {
  Execution execution(threads, signal_poll());
  const py::gil_scoped_release released;
  return work(execution);
}

/// Takes the share of the work that is done.
using Report = std::optional<py::function>;

template <class Work>
auto without_gil(int threads, const Report& report, const Work& work) {
  const std::function<void()> signals = signal_poll();
  Execution execution(threads, [&] {
    if (signals) signals();
    if (!report) return;
    const py::gil_scoped_acquire held;
    (*report)(execution.progress().share());
  });
  const py::gil_scoped_release released;
  return work(execution);
}

/// The arrays of logs, routes, bound flags and deviates.
py::tuple to_arrays(const PValues& p);

void register_runtime(py::module_& module);
void register_geometry(py::module_& module);
void register_matrices(py::module_& module);
void register_statistics(py::module_& module);
void register_blocks(py::module_& module);
void register_information(py::module_& module);
void register_inference(py::module_& module);
void register_features(py::module_& module);
void register_genetics(py::module_& module);
void register_pgen(py::module_& module);
void register_panel(py::module_& module);
void register_sets(py::module_& module);
void register_fields(py::module_& module);
void register_screening(py::module_& module);
void register_comparison(py::module_& module);
void register_text(py::module_& module);

}  // namespace depstat::bindings
