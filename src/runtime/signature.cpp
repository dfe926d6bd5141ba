#include "runtime/signature.hpp"

#include <algorithm>
#include <functional>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "plan/planner.hpp"

namespace plait {
namespace {

template <class... Args>
[[noreturn]] void Refuse(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  VFail(ErrorCode::kInvalidArgument, pattern, fmt::make_format_args(arguments...));
}

std::string NamesOf(const std::vector<TensorInfo>& ports) {
  return Join(ports, [](const TensorInfo& port) { return Quote(port.name); });
}

void CheckInput(const TensorInfo& port, DataType type, const Shape& shape) {
  const auto fits = [](Dim dim, int64_t size) { return !dim.IsKnown() || dim == size; };
  const auto is_within = [](int64_t bound, int64_t size) { return bound == kDynamic || size <= bound; };
  const bool is_negative = std::ranges::any_of(shape, [](int64_t size) { return size < 0; });
  if (type != port.type.element || is_negative ||
      (port.type.dims && !std::ranges::equal(*port.type.dims, shape, fits))) {
    Refuse("input {} must be {}, but is {}{}", Quote(port.name), ToString(port.type), ToString(type),
           ToString(shape));
  }
  if (port.max_shape && !std::ranges::equal(*port.max_shape, shape, is_within)) {
    Refuse("input {} is {}, which is larger than its bound {}", Quote(port.name), ToString(shape),
           ToString(*port.max_shape));
  }
}

Shape LargestShape(const TensorInfo& port) {
  const std::optional<Shape> shape = port.max_shape ? port.max_shape : port.type.StaticShape();
  if (!port.type.dims) {
    Refuse("the rank of input {} is unknown: give its shape, or fix or bound it at load", Quote(port.name));
  }
  for (size_t axis = 0; axis < port.type.dims->size(); ++axis) {
    if ((shape ? (*shape)[axis] : (*port.type.dims)[axis].Size()) == kDynamic) {
      Refuse("dimension {} of input {} ({}) is unknown: give its shape, or fix or bound it at load", axis,
             Quote(port.name), ToString(port.type));
    }
  }
  return shape.value();
}

/// Sorts the caller's items into the order of the ports. Those that are left out stay null.
template <class Item>
void Match(const std::vector<TensorInfo>& ports, std::span<Item> items, std::vector<Item*>& matched,
           std::string_view kind) {
  std::ranges::fill(matched, nullptr);
  for (size_t position = 0; position < items.size(); ++position) {
    const size_t index = FindPort(ports, items[position].name, position, kind);
    if (matched[index] != nullptr) {
      Refuse("{} {} is given twice", kind, Quote(ports[index].name));
    }
    matched[index] = &items[position];
  }
}

template <class Item>
void RequireAll(const std::vector<TensorInfo>& ports, const std::vector<Item*>& matched,
                std::string_view kind) {
  if (const auto missing = std::ranges::find(matched, nullptr); missing != matched.end()) {
    const TensorInfo& port = ports[missing - matched.begin()];
    Refuse("{} {} ({}) is missing; the {}s are {}", kind, Quote(port.name), ToString(port.type), kind,
           NamesOf(ports));
  }
}

void CheckAddress(const TensorInfo& port, const void* data, size_t bytes, std::string_view kind) {
  if (bytes > 0 && (data == nullptr || !IsAligned(data, port.type.element))) {
    Refuse("the address of {} {} is null, or not aligned to its elements", kind, Quote(port.name));
  }
}

bool Overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  const auto first = reinterpret_cast<uintptr_t>(a);
  const auto second = reinterpret_cast<uintptr_t>(b);
  return std::max(first, second) < std::min(first + a_bytes, second + b_bytes);
}

}  // namespace

size_t FindPort(const std::vector<TensorInfo>& ports, std::string_view name, size_t position,
                std::string_view kind) {
  if (position < ports.size() && (name.empty() || name == ports[position].name)) {
    return position;
  }
  if (name.empty()) {
    Refuse("there is no {} at position {}; the {}s are {}", kind, position, kind, NamesOf(ports));
  }
  const auto found = std::ranges::find(ports, name, &TensorInfo::name);
  if (found == ports.end()) {
    Refuse("there is no {} named {}; the {}s are {}", kind, Quote(name), kind, NamesOf(ports));
  }
  return static_cast<size_t>(found - ports.begin());
}

bool HasLargestShapes(const std::vector<TensorInfo>& ports) {
  return std::ranges::all_of(ports, [](const TensorInfo& port) {
    return port.max_shape ? std::ranges::count(*port.max_shape, kDynamic) == 0
                          : port.type.StaticShape().has_value();
  });
}

void MatchShapes(const std::vector<TensorInfo>& ports, const InputShapes& shapes, Frontier& start) {
  std::vector<const InputShape*> matched(ports.size());
  Match(ports, std::span(shapes), matched, "input");
  for (size_t index = 0; index < ports.size(); ++index) {
    const TensorInfo& port = ports[index];
    const Shape shape = matched[index] != nullptr ? matched[index]->shape : LargestShape(port);
    CheckInput(port, port.type.element, shape);
    SetInput(start, index, port.type.element, shape);
  }
}

void RunArguments::MatchInputs(std::span<const TensorView> inputs, Frontier& start) {
  Match(info_.inputs, inputs, inputs_, "input");
  RequireAll(info_.inputs, inputs_, "input");
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const TensorInfo& port = info_.inputs[index];
    const TensorView& input = *inputs_[index];
    CheckInput(port, input.type, input.shape);
    const size_t bytes = ByteSize(input.type, input.shape);
    if (input.byte_size != bytes) {
      Refuse("input {} is {}{}, which takes {} bytes, but it has {}", Quote(port.name), ToString(input.type),
             ToString(input.shape), bytes, input.byte_size);
    }
    CheckAddress(port, input.data, bytes, "input");
    SetInput(start, index, input.type, input.shape);
  }
}

void RunArguments::MatchOutputs(std::span<OutputBuffer> outputs) {
  Match(info_.outputs, outputs, outputs_, "output");
  RequireAll(info_.outputs, outputs_, "output");
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const TensorInfo& port = info_.outputs[index];
    const OutputBuffer& output = *outputs_[index];
    if (output.type != port.type.element) {
      Refuse("output {} is {}, but its buffer is for {}", Quote(port.name), ToString(port.type),
             ToString(output.type));
    }
    CheckAddress(port, output.data, output.byte_size, "output");
  }
}

void RunArguments::SetOutputShapes(std::span<const Shape> shapes) {
  for (size_t index = 0; index < outputs_.size(); ++index) {
    outputs_[index]->shape = shapes[index];
  }
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const OutputBuffer& output = *outputs_[index];
    const std::string& name = info_.outputs[index].name;
    const size_t bytes = ByteSize(output.type, output.shape);
    if (output.byte_size < bytes) {
      Refuse("output {} is {}{}, which takes {} bytes, but its buffer has {}", Quote(name),
             ToString(output.type), ToString(output.shape), bytes, output.byte_size);
    }
    for (size_t input = 0; input < inputs_.size(); ++input) {
      if (Overlap(output.data, bytes, inputs_[input]->data, inputs_[input]->byte_size)) {
        Refuse("the buffer of output {} overlaps input {}", Quote(name), Quote(info_.inputs[input].name));
      }
    }
    for (size_t other = 0; other < index; ++other) {
      if (Overlap(output.data, bytes, outputs_[other]->data,
                  ByteSize(outputs_[other]->type, shapes[other]))) {
        Refuse("the buffer of output {} overlaps that of {}", Quote(name), Quote(info_.outputs[other].name));
      }
    }
  }
}

void RunArguments::CheckApartFrom(std::span<const std::byte> working, bool with_outputs) const {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (Overlap(working.data(), working.size(), inputs_[index]->data, inputs_[index]->byte_size)) {
      Refuse("input {} lies in the handle's working buffer", Quote(info_.inputs[index].name));
    }
  }
  for (size_t index = 0; with_outputs && index < outputs_.size(); ++index) {
    if (Overlap(working.data(), working.size(), outputs_[index]->data, outputs_[index]->byte_size)) {
      Refuse("output {} lies in the handle's working buffer", Quote(info_.outputs[index].name));
    }
  }
}

std::byte* RunArguments::AddressOf(const Block& block) const {
  // No workload writes to an input.
  return static_cast<std::byte*>(block.kind == Block::Kind::kInput
                                     ? const_cast<void*>(inputs_[block.position]->data)
                                     : outputs_[block.position]->data);
}

}  // namespace plait
