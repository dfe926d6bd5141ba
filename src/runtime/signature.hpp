/// Checks what a caller passes against a network's inputs and outputs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <plait/value_type.hpp>

#include "core/fail.hpp"

namespace plait {

template <class... Args>
[[noreturn]] void Refuse(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  VFail(ErrorCode::kInvalidArgument, pattern, fmt::make_format_args(arguments...));
}

std::string NamesOf(const std::vector<TensorInfo>& ports);

/// The input or output of this name, or at `position` if the name is empty. `kind` is "input" or "output".
size_t FindPort(const std::vector<TensorInfo>& ports, std::string_view name, size_t position,
                std::string_view kind);

/// FindPort() for many names, without a search through all the ports for each.
class PortIndex {
 public:
  PortIndex(const std::vector<TensorInfo>& ports, std::string_view kind);

  size_t Find(std::string_view name, size_t position) const;

 private:
  const std::vector<TensorInfo>& ports_;
  std::string_view kind_;
  std::vector<size_t> by_name_;
};

/// Throws unless the input takes such a tensor.
void CheckInput(const TensorInfo& port, DataType type, const Shape& shape);

/// The same as far as the tensor's shape is known.
void CheckInput(const TensorInfo& port, const ValueType& type);

/// Whether every size is fixed or bounded.
bool HasLargestShape(const TensorInfo& port);
/// Throws, naming a dimension, if it has none.
Shape LargestShape(const TensorInfo& port);

/// Whether some tensor has both types.
bool MayFeed(const ValueType& given, const ValueType& wanted);

/// `kind` and `name` are for the message.
void CheckAddress(const void* data, size_t bytes, DataType type, std::string_view kind,
                  std::string_view name);
/// Throws unless the view's size and address suit its type and shape.
void CheckViewAnywhere(const TensorView& view, std::string_view kind, std::string_view name);
/// The same for one that must lie on the host.
void CheckView(const TensorView& view, std::string_view kind, std::string_view name);

}  // namespace plait
