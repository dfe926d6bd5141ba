/// Operators that an application adds. docs/extending.md has an example.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <plait/backend.hpp>
#include <plait/model.hpp>

namespace plait {

/// One launch of a kernel, on a grid of one dimension.
struct PtxLaunch {
  int64_t blocks = 0;
  std::vector<std::byte> parameters{};  ///< As the kernel's parameters are laid out.

  /// For a kernel whose one parameter is this struct, or whose parameters are its members.
  template <class Parameters>
  static PtxLaunch Of(int64_t blocks, const Parameters& parameters) {
    static_assert(std::is_trivially_copyable_v<Parameters>);
    PtxLaunch launch{blocks, std::vector<std::byte>(sizeof(parameters))};
    std::memcpy(launch.parameters.data(), &parameters, sizeof(parameters));
    return launch;
  }
};

/// A kernel for the `cuda` backend, which assembles it for its device at load.
struct PtxKernel {
  std::string ptx{};
  std::string entry{};
  int threads = 256;  ///< In a block.
  /// Gets dense tensors on the device, except for the shape inputs, which are on the host. A launch may be
  /// captured and replayed, so it must follow from the tensors' shapes and addresses alone.
  std::function<PtxLaunch(const WorkingMemDescriptor& tensors)> launch{};
};

/// An operator whose results depend on its inputs and attributes alone. Its functions are called from any
/// number of threads at once, and refuse a node by throwing Error. Each model and network that has it keeps
/// it alive.
struct CustomOperator {
  /// "DOMAIN.TYPE" of an ONNX node, or the name of a TFLite custom operator.
  std::string name{};
  /// A `.plait` file stores it, and is refused with another.
  uint32_t version = 1;
  size_t inputs = 1;           ///< From 1 to 32, with the optional ones.
  size_t optional_inputs = 0;  ///< Which follow those.
  size_t outputs = 1;
  /// Each that it takes, with its default. A node that has any other is refused.
  Attributes attributes{};
  /// The inputs whose elements decide a shape. Each has at most 64.
  std::vector<size_t> shape_inputs{};

  /// Gives the outputs' types: at load, where sizes and even ranks may be unknown, and for each new set of
  /// shapes, where it must give all sizes. Only shape inputs have elements, and only once these are known.
  std::function<std::vector<ValueType>(const Attributes& attributes, std::span<const Operand> inputs)>
      infer{};

  // Either may be left out, or give nothing for a node that it does not take.
  std::function<std::unique_ptr<IWorkload>(const NodeInfo& node, ILoadContext& context)> cpu{};
  std::function<std::optional<PtxKernel>(const NodeInfo& node)> cuda{};
};

}  // namespace plait
