/// The extension module behind the Python package. It deals in plain tuples and raw arrays; the package gives
/// them their names and NumPy types. python/plait/_native.pyi declares the same interface.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/variant.h>

#include <plait/limits.hpp>
#include <plait/value_type.hpp>
#include <plait/working_mem_handle.hpp>

namespace plait::python {

namespace nb = nanobind;

using Sizes = std::vector<int64_t>;
using NamedSizes = std::vector<std::pair<std::string, Sizes>>;
/// In the order of its fields.
using RawLimits = std::array<size_t, sizeof(Limits) / sizeof(size_t)>;
using RawBytes = nb::ndarray<const uint8_t, nb::c_contig, nb::device::cpu>;

using HostArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

/// A dense tensor of the caller's, which came through DLPack.
struct Borrowed {
  Borrowed(nb::ndarray<nb::ro> tensor, std::string place)
      : array(std::move(tensor)), backend(std::move(place)) {}
  Borrowed(Borrowed&&) = default;
  /// The lender's deleter may run Python code, which must not find an exception on its way.
  ~Borrowed() {
    const nb::error_scope pending;
    array = {};
  }

  nb::ndarray<nb::ro> array;
  std::string backend;  ///< As TensorView::device.
};

/// The number of a DataType, a shape, and what holds the elements' bytes.
using RawTensor = std::tuple<int, Sizes, std::variant<const Borrowed*, HostArray>>;

inline Limits LimitsOf(const RawLimits& raw) {
  return std::bit_cast<Limits>(raw);
}

DataType DataTypeFrom(int number);
/// Valid as long as `raw`, and the Python object that it came from.
TensorView ViewOf(const RawTensor& raw);
std::vector<TensorView> ViewsOf(const std::vector<RawTensor>& tensors);
/// For tensors that were borrowed to be written.
std::vector<OutputBuffer> BuffersOf(const std::vector<RawTensor>& tensors);
InputShapes ShapesOf(const NamedSizes& named);
/// Like a RawTensor, with a NumPy array of bytes that owns the elements.
nb::tuple ToPython(Tensor tensor);
nb::list ToPython(std::vector<Tensor> tensors);
nb::tuple ToPython(const Shape& shape);
/// The shapes that a run wrote.
nb::list ToPython(const std::vector<OutputBuffer>& buffers);
/// (element type, sizes or None), with None for a dynamic size.
nb::tuple ToPython(const ValueType& type);
/// A list of (name, type, role, quantisation), the last being None or (scales, zero points, axis).
nb::list ToPython(const std::vector<TensorInfo>& ports);
/// Text from a model need not be UTF-8.
nb::str Text(std::string_view text);

void BindAllocations(nb::module_& module);
void BindArrays(nb::module_& module);
void BindBuilder(nb::module_& module);
void BindDlpack(nb::module_& module);
void BindHandle(nb::module_& module);
void BindPlainRun(nb::module_& module);
void BindRequests(nb::module_& module);
void BindRunOptions(nb::module_& module);
void BindRuntime(nb::module_& module);
void BindSparse(nb::module_& module);

}  // namespace plait::python
