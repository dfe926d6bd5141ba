#include "inputs/slot.hpp"

#include <algorithm>

#include "errors.hpp"
#include "tensors/matrices.hpp"
#include "text/parse.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

std::string DeclaredType(const Slot& slot) {
  return slot.matrix ? ToString(slot.matrix->Type()) : ToString(slot.info->type);
}

/// Splits NAME=VALUE. Both may hold an equals sign, so the names of the inputs decide where.
std::pair<Slot*, std::string> Assignment(std::vector<Slot>& slots, std::string_view option,
                                         const std::string& text) {
  Slot* named = nullptr;
  std::string names;
  for (Slot& slot : slots) {
    const std::string& name = slot.info->name;
    if (text.starts_with(name + "=") && (named == nullptr || name.size() > named->info->name.size())) {
      named = &slot;
    }
    names += (names.empty() ? "" : ", ") + Quoted(name);
  }
  if (named != nullptr) {
    return {named, text.substr(named->info->name.size() + 1)};
  }
  std::error_code ignored;
  const size_t equals = text.find('=');
  if (equals != std::string::npos && !std::filesystem::exists(text, ignored)) {
    FailInput("{}: the model has no input {}; it has {}", option, Quoted(text.substr(0, equals)),
              slots.empty() ? "none" : names);
  }
  if (slots.size() != 1) {
    FailInput("{} {}: say which input, as NAME={}; the model has {}", option, Printable(text),
              Printable(text), slots.empty() ? "none" : names);
  }
  return {slots.data(), text};
}

}  // namespace

std::vector<Slot> ParseOptions(const NetworkInfo& network, const InputOptions& options) {
  std::vector<Slot> slots;
  for (const size_t port : WholePorts(network.inputs)) {
    const TensorInfo& input = network.inputs[port];
    slots.push_back({&input});
    if (SparseFormatOf(input.role)) {
      slots.back().matrix.emplace(network.inputs, input.name);
    }
  }
  for (const std::string& text : options.inputs) {
    const auto [slot, source] = Assignment(slots, "--input", text);
    if (slot->source) {
      FailInput("{} is given twice", slot->Label());
    }
    if (source.empty()) {
      FailInput("--input {} gives no file or number for {}", Quoted(text), slot->Label());
    }
    slot->source = source;
  }
  for (const std::string& text : options.shapes) {
    const std::pair<Slot*, std::string> assignment = Assignment(slots, "--shape", text);
    Slot& slot = *assignment.first;
    if (slot.shape) {
      FailInput("the shape of {} is given twice", slot.Label());
    }
    Within("--shape of " + slot.Label(), [&] {
      slot.shape = ParseShape(assignment.second);
      CheckShape(slot, *slot.shape);
    });
  }
  return slots;
}

std::optional<Shape> DeclaredShape(const Slot& slot) {
  const TensorInfo& input = *slot.info;
  if (slot.matrix) {
    return runner::DeclaredShape(slot.matrix->Type());
  }
  if (!input.type.dims) {
    return std::nullopt;
  }
  Shape shape;
  for (const Dim dim : *input.type.dims) {
    shape.Append(dim.Size());
  }
  return shape;
}

void CheckShape(const Slot& slot, const Shape& shape) {
  std::optional<Shape> declared = DeclaredShape(slot);
  if (declared && slot.matrix && shape.Rank() == 2) {
    declared = {(*declared)[0], (*declared)[1]};
  }
  const auto fits = [](int64_t wanted, int64_t size) { return wanted == kDynamic || wanted == size; };
  if (declared && !std::ranges::equal(*declared, shape, fits)) {
    FailInput("the model takes {}, not the shape {}", DeclaredType(slot), ToString(shape));
  }
}

}  // namespace plait::runner
