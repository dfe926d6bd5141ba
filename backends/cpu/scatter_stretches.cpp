/// A ScatterND with constant indices that name long runs of neighbours. PyTorch exports an assignment to a
/// slice in this way, with an index for each element.
#include <cstring>
#include <vector>

#include "backends/cpu/indexing.hpp"
#include "core/fail.hpp"
#include "core/strides.hpp"

namespace plait::cpu {
namespace {

enum Inputs { kTable, kIndices, kUpdates };

/// The next `length` updates go to `offset`. Both count elements.
struct Stretch {
  int64_t offset;
  int64_t length;
};

/// Nothing if an index is out of range, which the run will report.
std::optional<std::vector<Stretch>> FindStretches(const Shape& table, const PlannedTensor& indices) {
  const auto depth = static_cast<size_t>(indices.shape.Back());
  const Strides strides = DenseStrides(table);
  const int64_t length = SizeOfAxes(table, depth, table.Rank());
  std::vector<Stretch> stretches;
  for (int64_t next = 0; next < indices.shape.Elements();) {
    int64_t offset = 0;
    for (size_t axis = 0; axis < depth; ++axis) {
      const int64_t index = IntAt(indices, next++);
      if (index < -table[axis] || index >= table[axis]) {
        return std::nullopt;
      }
      offset += (index < 0 ? index + table[axis] : index) * strides[axis];
    }
    if (!stretches.empty() && stretches.back().offset + stretches.back().length == offset) {
      stretches.back().length += length;
    } else {
      stretches.push_back({offset, length});
    }
  }
  return stretches;
}

class ScatterStretches final : public Workload {
 public:
  ScatterStretches(const Offer& offer, const Shape& table, std::span<const Stretch> stretches)
      : Workload(offer.kernels, "scatter.stretches"), count_(stretches.size()) {
    const Operand& indices = offer.node.inputs[kIndices];
    stretches_ = static_cast<const Stretch*>(offer.context.Pack(
        indices.constant, Format("stretches {} {}", ToString(*indices.type), ToString(table)),
        stretches.size_bytes(),
        [&](void* packed) { std::memcpy(packed, stretches.data(), stretches.size_bytes()); }));
  }

  bool OwnsInput(size_t input) const override { return input == kIndices; }
  bool CanOverwrite(size_t input) const override { return input == kTable; }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& /*context*/) const override {
    const PlannedTensor& y = tensors.Output();
    const int64_t bytes = ElementBytes(y.type);
    if (y.data != tensors.Input(kTable).data) {
      std::memcpy(y.data, tensors.Input(kTable).data, y.shape.Elements() * bytes);
    }
    const auto* updates = tensors.Input(kUpdates).As<const std::byte>();
    for (const Stretch& stretch : std::span(stretches_, count_)) {
      std::memcpy(y.As<std::byte>() + stretch.offset * bytes, updates, stretch.length * bytes);
      updates += stretch.length * bytes;
    }
  }

 private:
  const Stretch* stretches_ = nullptr;
  size_t count_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateScatterStretches(const Offer& offer) {
  constexpr int64_t kLeastMerged = 4;
  const NodeInfo& node = offer.node;
  if (node.op != "ScatterND" || node.attributes.String("reduction") != "none" ||
      node.inputs[kIndices].constant == nullptr || BitsOf(node.outputs[0].element) < 8) {
    return nullptr;
  }
  const ValueType& type = *node.inputs[kIndices].type;
  const PlannedTensor indices = PlannedTensor::Dense(type.element, type.StaticShape().value(),
                                                     const_cast<void*>(node.inputs[kIndices].constant));
  const std::optional<Shape> table = node.inputs[kTable].type->StaticShape();
  if (!table || indices.shape.Elements() == 0) {
    return nullptr;
  }
  const std::optional<std::vector<Stretch>> stretches = FindStretches(*table, indices);
  const bool gains =
      stretches && std::ssize(*stretches) * kLeastMerged <= indices.shape.Elements() / indices.shape.Back();
  return gains ? std::make_unique<ScatterStretches>(offer, *table, *stretches) : nullptr;
}

}  // namespace plait::cpu
