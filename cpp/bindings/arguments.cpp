// From Python's arguments to the core's.
#include <bit>

#include "bindings.hpp"

namespace depstat::bindings {
namespace {

/// Tries the alternatives of DataView::Pointer in turn.
template <std::size_t Alternative = 0>
DataView::Pointer typed_pointer(const void* data, char kind, Index item_size) {
  if constexpr (Alternative == std::variant_size_v<DataView::Pointer>) {
    throw py::type_error("the array's element type is not supported");
  } else {
    using T = std::remove_pointer_t<std::variant_alternative_t<Alternative, DataView::Pointer>>;
    constexpr char integer_kind = std::is_signed_v<T> ? 'i' : 'u';
    if (item_size != sizeof(T) || kind != (std::is_integral_v<T> ? integer_kind : 'f')) {
      return typed_pointer<Alternative + 1>(data, kind, item_size);
    }
    if (reinterpret_cast<std::uintptr_t>(data) % alignof(T) != 0) {
      throw py::type_error("the array is not aligned");
    }
    return static_cast<T*>(data);
  }
}

}  // namespace

DataView view(const py::array& array) {
  const py::dtype type = array.dtype();
  const char swapped = std::endian::native == std::endian::little ? '>' : '<';
  if (array.ndim() < 1 || array.ndim() > 2 || type.byteorder() == swapped) {
    throw py::type_error("the array needs one or two dimensions and native byte order");
  }
  const Index item_size = type.itemsize();
  const DataView::Pointer first = typed_pointer(array.data(), type.kind(), item_size);
  const auto stride = [&](Index axis) -> Index {
    if (axis == array.ndim() || array.shape(axis) < 2) return 1;
    if (array.strides(axis) % item_size != 0) throw py::type_error("the array is not aligned");
    return array.strides(axis) / item_size;
  };
  return {first, array.shape(0), array.ndim() == 2 ? array.shape(1) : 1, stride(0), stride(1)};
}

std::vector<ShiftedVariable> shifted_variables(const std::vector<BoundVariable>& bound,
                                               const std::vector<BoundShifts>& shifts) {
  std::vector<ShiftedVariable> variables;
  variables.reserve(bound.size());
  for (std::size_t s = 0; s < bound.size(); ++s) {
    variables.push_back({.variable = variable(bound[s]),
                         .shifts = weights_of(shifts.at(s).first),
                         .fine_shifts = weights_of(shifts.at(s).second)});
  }
  return variables;
}

Options options(bool unbiased, const OptionalDoubles& weights, std::string_view algorithm) {
  Options result{
      .terms = {.form = unbiased ? Form::unbiased : Form::biased, .weights = weights_of(weights)}};
  if (algorithm == "sorted") result.algorithm = Algorithm::sorted;
  if (algorithm == "pairs") result.algorithm = Algorithm::pairs;
  return result;
}

}  // namespace depstat::bindings
