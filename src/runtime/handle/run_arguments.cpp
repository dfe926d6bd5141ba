#include "runtime/handle/run_arguments.hpp"

#include <algorithm>

#include "plan/planner.hpp"
#include "runtime/signature.hpp"
#include "sparse/ports.hpp"

namespace plait {
namespace {

bool Overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  const auto first = reinterpret_cast<uintptr_t>(a);
  const auto second = reinterpret_cast<uintptr_t>(b);
  return std::max(first, second) < std::min(first + a_bytes, second + b_bytes);
}

}  // namespace

void RunArguments::Ports::SetBound(std::span<const size_t> bound) {
  open.clear();
  for (size_t port = 0; port < all.size(); ++port) {
    if (std::ranges::count(bound, port) == 0) {
      open.push_back(port);
    }
  }
}

bool RunArguments::Ports::IsOpen(size_t port) const {
  return open.size() == all.size() ? port < all.size() : std::ranges::binary_search(open, port);
}

template <class Item>
void RunArguments::Ports::Match(std::span<Item> items, std::vector<Item*>& matched,
                                bool may_name_bound) const {
  std::ranges::fill(matched, nullptr);
  for (size_t position = 0; position < items.size(); ++position) {
    const std::string_view name = items[position].name;
    if (name.empty() && position >= open.size() && open.size() < all.size()) {
      Refuse("there is no {} at position {}: {} of the {} are bound to the handle's state", kind, position,
             all.size() - open.size(), all.size());
    }
    const size_t port = index.Find(name, position < open.size() ? open[position] : position);
    if (!may_name_bound && !IsOpen(port)) {
      Refuse("{} {} is bound to the handle's state", kind, Quote(name));
    }
    if (matched[port] != nullptr) {
      Refuse("{} {} is given twice", kind, Quote(all[port].name));
    }
    matched[port] = &items[position];
  }
}

template <class Item>
void RunArguments::Ports::RequireAll(const std::vector<Item*>& matched) const {
  for (const size_t port : open) {
    if (matched[port] == nullptr && all[port].role >= PortRole::kSparseInner) {
      const size_t values =
          port - 1 - (static_cast<size_t>(all[port].role) - static_cast<size_t>(PortRole::kSparseInner));
      Refuse("{} {} is {}, not a dense tensor: its part {} is missing", kind, Quote(all[values].name),
             KindOf(all[values].role), Quote(all[port].name));
    }
    if (matched[port] == nullptr) {
      Refuse("{} {} ({}) is missing; the {}s are {}", kind, Quote(all[port].name), ToString(all[port].type),
             kind, NamesOf(all));
    }
  }
}

RunArguments::RunArguments(const NetworkInfo& info, const Program& program)
    : program_(program),
      inputs_{info.inputs, "input"},
      outputs_{info.outputs, "output"},
      start_(StartOf(program)),
      views_(info.inputs.size()),
      buffers_(info.outputs.size()),
      input_addresses_(program.inputs.size()),
      output_addresses_(program.outputs.size()),
      extents_(info.inputs.size() + info.outputs.size()) {
  SetBound({}, {});
}

std::byte* RunArguments::AddressOf(const Block& block) const {
  // No workload writes to an input.
  return static_cast<std::byte*>(block.kind == Block::Kind::kInput
                                     ? const_cast<void*>(input_addresses_[block.position])
                                     : output_addresses_[block.position]);
}

void RunArguments::SetBound(std::span<const size_t> inputs, std::span<const size_t> outputs) {
  inputs_.SetBound(inputs);
  outputs_.SetBound(outputs);
  SetOutputsStay(false);
}

void RunArguments::SetInput(size_t input, DataType type, const Shape& shape, SpaceId space,
                            const void* data) {
  // An input's type never changes, and its shape seldom does. One that was never set has no bytes.
  const PlacedTensor& before = start_.values[input].tensor;
  if (start_.blocks[input].bytes == 0 || before.space != space || before.shape != shape) {
    plait::SetInput(start_, input, type, shape, space);
  }
  input_addresses_[input] = data;
}

SpaceId RunArguments::Locate(std::string_view device, const void* data, size_t bytes, std::string_view kind,
                             std::string_view name) {
  const std::optional<SpaceId> space = program_.SpaceNamed(device);
  if (!space) {
    Refuse("{} {} lies on {}, where the network does not work; it works on {}", kind, Quote(name),
           Quote(device), Join(program_.spaces, [](const Space& own) {
             return own.backend->Memory() != nullptr ? own.id : "the host";
           }));
  }
  if (*space != kHostSpace) {
    if (bytes > 0 && !program_.spaces[*space].backend->Memory()->Contains(data, bytes)) {
      Refuse("{} {} is said to lie on {}, but its {} bytes are not in that device's memory", kind,
             Quote(name), Quote(device), bytes);
    }
    callers_devices_ |= uint64_t{1} << *space;
  }
  return *space;
}

void RunArguments::SetInput(size_t input, const TensorView& view) {
  const TensorInfo& port = inputs_.all[input];
  CheckInput(port, view.type, view.shape);
  CheckViewAnywhere(view, "input", port.name);
  SetInput(input, view.type, view.shape, Locate(view.device, view.data, view.byte_size, "input", port.name),
           view.data);
}

void RunArguments::SetOutputsStay(bool stay) {
  // On the host alone it makes no difference, and so must not make another plan.
  for (size_t output = 0; program_.spaces.size() > 1 && output < program_.outputs.size(); ++output) {
    start_.output_spaces[output] = stay || !outputs_.IsOpen(output) ? kAnySpace : kHostSpace;
  }
}

void RunArguments::MatchShapes(const InputShapes& given) {
  const InputShapes shapes = SpellOutMatrices(inputs_.all, given, /*needs_sizes=*/true);
  std::vector<const InputShape*> matched(inputs_.all.size());
  inputs_.Match(std::span(shapes), matched, /*may_name_bound=*/true);
  for (size_t input = 0; input < matched.size(); ++input) {
    const TensorInfo& port = inputs_.all[input];
    const bool is_open = inputs_.IsOpen(input);
    if (matched[input] != nullptr || is_open || HasLargestShape(port)) {
      const Shape shape = matched[input] != nullptr ? matched[input]->shape : LargestShape(port);
      CheckInput(port, port.type.element, shape);
      SetInput(input, port.type.element, shape, is_open ? kHostSpace : start_.blocks[input].space, nullptr);
    }
  }
  SetOutputsStay(false);
}

bool RunArguments::HasLargestShapes() const {
  return std::ranges::all_of(inputs_.open, [&](size_t input) { return HasLargestShape(inputs_.all[input]); });
}

void RunArguments::MatchInputs(std::span<const TensorView> inputs) {
  inputs_.Match(inputs, views_);
  inputs_.RequireAll(views_);
  callers_devices_ = 0;
  for (const size_t input : inputs_.open) {
    SetInput(input, *views_[input]);
  }
  SetOutputsStay(false);
}

std::vector<size_t> RunArguments::MatchNames(std::span<const TensorView> inputs) {
  inputs_.Match(inputs, views_);
  inputs_.RequireAll(views_);
  callers_devices_ = 0;
  std::vector<size_t> ports(inputs.size());
  for (const size_t input : inputs_.open) {
    ports[views_[input] - inputs.data()] = input;
  }
  return ports;
}

void RunArguments::MatchOutputs(std::span<OutputBuffer> outputs) {
  outputs_.Match(outputs, buffers_);
  outputs_.RequireAll(buffers_);
  for (const size_t output : outputs_.open) {
    const TensorInfo& port = outputs_.all[output];
    const OutputBuffer& buffer = *buffers_[output];
    if (buffer.type != port.type.element) {
      Refuse("output {} is {}, but its buffer is for {}", Quote(port.name), ToString(port.type),
             ToString(buffer.type));
    }
    CheckAddress(buffer.data, buffer.byte_size, buffer.type, "output", port.name);
    start_.output_spaces[output] = Locate(buffer.device, buffer.data, buffer.byte_size, "output", port.name);
    output_addresses_[output] = buffer.data;
  }
}

void RunArguments::SetOutputShapes(std::span<const PlannedOutput> planned) {
  for (const size_t output : outputs_.open) {
    buffers_[output]->shape = planned[output].shape;
  }
  for (const size_t output : outputs_.open) {
    const OutputBuffer& buffer = *buffers_[output];
    const std::string& name = outputs_.all[output].name;
    const size_t bytes = ByteSize(buffer.type, buffer.shape);
    if (buffer.byte_size < bytes) {
      Refuse("output {} is {}{}, which takes {} bytes, but its buffer has {}", Quote(name),
             ToString(buffer.type), ToString(buffer.shape), bytes, buffer.byte_size);
    }
  }
  CheckOutputsApart();
}

void RunArguments::CheckOutputsApart() {
  size_t count = 0;
  const auto add = [&](const void* data, size_t bytes, size_t port, bool is_output) {
    if (const auto begin = reinterpret_cast<uintptr_t>(data); bytes > 0) {
      extents_[count++] = {begin, begin + bytes, port, is_output};
    }
  };
  for (const size_t input : inputs_.open) {
    add(views_[input]->data, views_[input]->byte_size, input, false);
  }
  for (const size_t output : outputs_.open) {
    add(buffers_[output]->data, ByteSize(buffers_[output]->type, buffers_[output]->shape), output, true);
  }
  const std::span extents = std::span(extents_).first(count);
  std::ranges::sort(extents, {}, &Extent::begin);
  // Those that reach furthest so far.
  Extent input;
  Extent output;
  for (const Extent& next : extents) {
    if (next.is_output && next.begin < output.end) {
      Refuse("the buffer of output {} overlaps that of {}",
             Quote(outputs_.all[std::max(next.port, output.port)].name),
             Quote(outputs_.all[std::min(next.port, output.port)].name));
    }
    const bool meets_other_kind = next.begin < (next.is_output ? input : output).end;
    if (Extent& furthest = next.is_output ? output : input; meets_other_kind || next.end > furthest.end) {
      furthest = next;
    }
    if (meets_other_kind) {
      Refuse("the buffer of output {} overlaps input {}", Quote(outputs_.all[output.port].name),
             Quote(inputs_.all[input.port].name));
    }
  }
}

void RunArguments::CheckApartFrom(std::span<const std::byte> working, bool with_buffers) const {
  for (const size_t input : inputs_.open) {
    const Block& block = start_.blocks[input];
    if (block.space == kHostSpace &&
        Overlap(working.data(), working.size(), input_addresses_[input], block.bytes)) {
      Refuse("input {} lies in the handle's working buffer", Quote(inputs_.all[input].name));
    }
  }
  for (const size_t output : outputs_.open) {
    if (with_buffers &&
        Overlap(working.data(), working.size(), buffers_[output]->data, buffers_[output]->byte_size)) {
      Refuse("output {} lies in the handle's working buffer", Quote(outputs_.all[output].name));
    }
  }
}

}  // namespace plait
