#include "runtime/signature.hpp"

#include <algorithm>
#include <numeric>

#include "core/element.hpp"

namespace plait {

std::string NamesOf(const std::vector<TensorInfo>& ports) {
  return Join(ports, [](const TensorInfo& port) { return Quote(port.name); });
}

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

PortIndex::PortIndex(const std::vector<TensorInfo>& ports, std::string_view kind)
    : ports_(ports), kind_(kind), by_name_(ports.size()) {
  std::iota(by_name_.begin(), by_name_.end(), 0);
  std::ranges::sort(by_name_, {}, [&](size_t port) { return std::string_view(ports[port].name); });
}

size_t PortIndex::Find(std::string_view name, size_t position) const {
  if (!name.empty() && (position >= ports_.size() || name != ports_[position].name)) {
    const auto found = std::ranges::lower_bound(
        by_name_, name, {}, [&](size_t port) { return std::string_view(ports_[port].name); });
    position = found != by_name_.end() ? *found : position;
  }
  return FindPort(ports_, name, position, kind_);
}

void CheckInput(const TensorInfo& port, DataType type, const Shape& shape) {
  const auto fits = [](Dim dim, int64_t size) { return !dim.IsKnown() || dim == size; };
  const auto is_within = [](int64_t bound, int64_t size) { return bound == kDynamic || size <= bound; };
  if (const int64_t* negative = std::ranges::find_if(shape, [](int64_t size) { return size < 0; });
      negative != shape.end()) {
    Refuse("input {} must be {}, but has the size {}", Quote(port.name), ToString(port.type), *negative);
  }
  if (type != port.type.element || (port.type.dims && !std::ranges::equal(*port.type.dims, shape, fits))) {
    Refuse("input {} must be {}, but is {}{}", Quote(port.name), ToString(port.type), ToString(type),
           ToString(shape));
  }
  if (port.max_shape && !std::ranges::equal(*port.max_shape, shape, is_within)) {
    Refuse("input {} is {}, which is larger than its bound {}", Quote(port.name), ToString(shape),
           ToString(*port.max_shape));
  }
}

void CheckInput(const TensorInfo& port, const ValueType& type) {
  if (const std::optional<Shape> shape = type.StaticShape()) {
    CheckInput(port, type.element, *shape);
  } else if (!MayFeed(type, port.type)) {
    Refuse("input {} must be {}, but is {}", Quote(port.name), ToString(port.type), ToString(type));
  }
}

bool HasLargestShape(const TensorInfo& port) {
  return port.max_shape ? std::ranges::count(*port.max_shape, kDynamic) == 0
                        : port.type.StaticShape().has_value();
}

Shape LargestShape(const TensorInfo& port) {
  const std::optional<Shape> shape = port.max_shape ? port.max_shape : port.type.StaticShape();
  if (port.role >= PortRole::kCooValues && !HasLargestShape(port)) {
    Refuse(
        "the size of sparse input {} is unknown: give its rows, columns and entries, or fix or bound them at "
        "load",
        Quote(port.name));
  }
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

void CheckAddress(const void* data, size_t bytes, DataType type, std::string_view kind,
                  std::string_view name) {
  if (bytes > 0 && (data == nullptr || !IsAligned(data, type))) {
    Refuse("the address of {} {} is null, or not aligned to its elements", kind, Quote(name));
  }
}

void CheckView(const TensorView& view, std::string_view kind, std::string_view name) {
  if (!view.device.empty()) {
    Refuse("{} {} lies on {}, but must be on the host", kind, Quote(name), Quote(view.device));
  }
  CheckViewAnywhere(view, kind, name);
}

void CheckViewAnywhere(const TensorView& view, std::string_view kind, std::string_view name) {
  if (view.type > kLastDataType) {
    Refuse("{} {} has no valid element type", kind, Quote(name));
  }
  const size_t bytes = ByteSize(view.type, view.shape);
  if (view.byte_size != bytes) {
    Refuse("{} {} is {}{}, which takes {} bytes, but it has {}", kind, Quote(name), ToString(view.type),
           ToString(view.shape), bytes, view.byte_size);
  }
  CheckAddress(view.data, bytes, view.type, kind, name);
}

bool MayFeed(const ValueType& given, const ValueType& wanted) {
  const auto may_agree = [](Dim a, Dim b) { return !a.IsKnown() || !b.IsKnown() || a.Size() == b.Size(); };
  return given.element == wanted.element &&
         (!given.dims || !wanted.dims || std::ranges::equal(*given.dims, *wanted.dims, may_agree));
}

}  // namespace plait
