#include "backends/harness.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <numeric>

#include <plait/graph_builder.hpp>

#include "backends/device_mirror.hpp"
#include "backends/guarded_buffer.hpp"
#include "backends/upper_halves.hpp"
#include "core/arithmetic.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"
#include "core/strides.hpp"
#include "graph/op.hpp"
#include "os/float_mode.hpp"
#include "support/heap_counter.hpp"

namespace plait::test {
namespace {

TensorView ViewOf(const Array& array) {
  return {"", array.type, array.shape, array.bytes.data(), array.bytes.size()};
}

struct NodeTypes {
  std::vector<ValueType> inputs;
  std::vector<ValueType> outputs;
};

template <class IsConstant>
NodeTypes Infer(const Node& node, bool dynamic_sizes, const IsConstant& is_constant) {
  GraphBuilder builder;
  NodeTypes types;
  Values inputs;
  for (const std::optional<Array>& input : node.inputs) {
    Value value;
    if (input && is_constant(inputs.size())) {
      value = builder.Constant(ViewOf(*input));
    } else if (input) {
      const Dims dims = dynamic_sizes ? Dims(input->shape.Rank(), Dim::Dynamic())
                                      : Dims(input->shape.begin(), input->shape.end());
      value = builder.Input(Format("input{}", inputs.size()), input->type, dims);
    }
    inputs.push_back(value);
    types.inputs.push_back(value ? builder.TypeOf(value) : ValueType());
  }
  for (const Value output : builder.Node(node.op, inputs, node.attributes)) {
    types.outputs.push_back(builder.TypeOf(output));
  }
  return types;
}

Strides StridesFor(Layout layout, const Shape& shape) {
  const size_t rank = shape.Rank();
  std::vector<size_t> fastest_first(rank);
  std::iota(fastest_first.rbegin(), fastest_first.rend(), 0);
  if (layout == Layout::kTransposed) {
    std::ranges::reverse(fastest_first);
  } else if (layout == Layout::kSwapped && rank > 1) {
    std::swap(fastest_first[0], fastest_first[1]);
  }
  Strides strides = shape;
  int64_t stride = layout == Layout::kBackwards ? -2 : 1;
  for (const size_t axis : fastest_first) {
    strides[axis] = stride;
    stride *= shape[axis] + (layout == Layout::kSliced ? 1 : 0);
  }
  return strides;
}

/// Writes the elements of `array` at their strides, and leaves what lies between them.
void Scatter(const Array& array, const PlannedTensor& to) {
  if (to.IsDense()) {
    std::copy(array.bytes.begin(), array.bytes.end(), to.As<std::byte>());
    return;
  }
  const size_t width = BitsOf(array.type) / 8;
  Shape index = Shape::Filled(array.shape.Rank(), 0);
  int64_t position = 0;
  do {
    const int64_t offset = OffsetOf(to.strides, index);
    if (width == 0) {
      const int shift = (offset & 1) != 0 ? 4 : 0;
      const int64_t nibble = LoadInt(DataType::kUInt4, array.bytes.data(), position);
      uint8_t& pair = to.As<uint8_t>()[offset >> 1];
      pair = static_cast<uint8_t>((pair & ~(0xf << shift)) | nibble << shift);
    } else {
      std::memcpy(to.As<std::byte>() + offset * static_cast<int64_t>(width), &array.bytes[position * width],
                  width);
    }
    ++position;
  } while (NextIndex(index, array.shape));
}

/// The highest worker goes first and so takes every task, in the last of the scratch that was asked for.
class LastWorkerFirst final : public IExecutor {
 public:
  explicit LastWorkerFirst(size_t workers) : workers_(workers) {}
  size_t Workers() const override { return workers_; }
  void Run(size_t workers, Job job, void* argument) noexcept override {
    while (workers-- > 0) {
      job(argument, workers);
    }
  }

 private:
  size_t workers_;
};

/// One node in one variant, from load to results.
class Trial final : public ILoadContext {
 public:
  Trial(const IBackend& backend, const Node& node, const Variant& variant)
      : backend_(backend), node_(node), variant_(variant), op_(GetOp(node.op)) {
    if (backend.Memory() != nullptr) {
      mirror_.emplace(backend);
    }
  }

  std::optional<std::vector<Array>> Run() {
    const std::unique_ptr<IWorkload> workload = Load();
    if (workload == nullptr) {
      return std::nullopt;
    }
    const auto decides_shape = [&](size_t input) { return op_.shape_inputs.Contains(input); };
    std::vector<const PlannedTensor*> outputs;
    for (const ValueType& type : Infer(node_, /*dynamic_sizes=*/false, decides_shape).outputs) {
      outputs.push_back(NewDense(type.element, type.StaticShape().value()));
    }
    if (std::ranges::any_of(outputs, [](const PlannedTensor* y) { return y->shape.Elements() > 0; })) {
      std::vector<const PlannedTensor*> inputs;
      inputs.reserve(node_.inputs.size());
      for (size_t i = 0; i < node_.inputs.size(); ++i) {
        inputs.push_back(node_.inputs[i] ? PrepareInput(*workload, i, outputs[0]->shape) : nullptr);
      }
      if (variant_.in_place) {
        OverlayOutput(*workload, inputs, *outputs[0]);
      }
      Execute(*workload, {inputs, outputs});
    }
    std::vector<Array> results;
    for (const PlannedTensor* y : outputs) {
      const std::byte* data = y->As<std::byte>();
      results.push_back({y->type, y->shape, {data, data + ByteSize(y->type, y->shape)}});
    }
    return results;
  }

  const void* Pack(const void* constant, std::string_view form, size_t bytes,
                   const std::function<void(void* packed)>& fill) override {
    const void*& packed = packed_[{constant, std::string(form)}];
    if (packed == nullptr) {
      const GuardedBuffer& buffer = NewBuffer(RoundUp(bytes, kMemoryAlignment));
      std::memset(buffer.Data(), 0, bytes);
      fill(buffer.Data());
      packed = Share(buffer, /*is_read_only=*/true);
    }
    return packed;
  }

 private:
  bool IsConstant(size_t input) const {
    return variant_.constants == (input == 0 ? Constants::kFirst : Constants::kAllButFirst);
  }

  /// All that the backend is shown here is gone by the time that it runs.
  std::unique_ptr<IWorkload> Load() {
    if (node_.op == kCopy) {
      return backend_.CreateCopy();
    }
    const NodeTypes types = Infer(node_, variant_.dynamic_sizes, [&](size_t i) { return IsConstant(i); });
    std::deque<GuardedBuffer> constants;
    std::vector<Operand> operands(node_.inputs.size());
    for (size_t i = 0; i < operands.size(); ++i) {
      const std::optional<Array>& input = node_.inputs[i];
      operands[i].type = input ? &types.inputs[i] : nullptr;
      if (input && IsConstant(i)) {
        std::byte* data =
            constants.emplace_back(input->bytes.size(), variant_.flush_at_start, Poison()).Data();
        std::copy(input->bytes.begin(), input->bytes.end(), data);
        operands[i].constant = data;
      }
    }
    const Attributes attributes = CompleteAttributes(op_, node_.attributes);
    return backend_.CreateWorkload({node_.op, attributes, operands, types.outputs}, *this);
  }

  const PlannedTensor* PrepareInput(const IWorkload& workload, size_t input, const Shape& output_shape) {
    const Array& array = *node_.inputs[input];
    const bool owned = IsConstant(input) && workload.OwnsInput(input);
    const bool always_dense = IsConstant(input) || op_.shape_inputs.Contains(input);
    PlannedTensor tensor = owned ? PlannedTensor::Dense(array.type, array.shape)
                                 : Place(array, always_dense ? Layout::kDense : variant_.layout,
                                         op_.shape_inputs.Contains(input));
    if (op_.broadcast_inputs.Contains(input)) {
      tensor = BroadcastTo(tensor, output_shape);
    }
    const PlannedTensor* placed = &tensors_.emplace_back(tensor);
    if (owned || tensor.IsDense() || node_.op == kCopy || workload.AcceptsStrides(input, tensor)) {
      return placed;
    }
    const PlannedTensor* dense = NewDense(tensor.type, tensor.shape);
    Execute(*backend_.CreateCopy(), {{&placed, 1}, {&dense, 1}});
    return dense;
  }

  /// Moves the last input that may be overwritten into the output's memory.
  void OverlayOutput(const IWorkload& workload, std::vector<const PlannedTensor*>& inputs,
                     const PlannedTensor& output) {
    for (size_t i = inputs.size(); i-- > 0;) {
      const PlannedTensor* x = inputs[i];
      if (x != nullptr && !IsConstant(i) && x->IsDense() && x->shape == output.shape &&
          BitsOf(x->type) == BitsOf(output.type) && workload.CanOverwrite(i)) {
        CopyToDense(*x, output.data);
        inputs[i] = &tensors_.emplace_back(PlannedTensor::Dense(x->type, x->shape, output.data));
        return;
      }
    }
  }

  void Execute(const IWorkload& workload, const WorkingMemDescriptor& tensors) {
    ExecutionData data = Plan(workload, tensors);
    if (data.scratch_bytes > 0) {
      data.scratch = NewWritable(RoundUp(data.scratch_bytes, kMemoryAlignment));
    }
    if (mirror_) {
      mirror_->Run(workload, tensors, data);
      return;
    }
    const RunOptions options;
    LastWorkerFirst executor(variant_.workers);
    const os::FloatModeScope float_mode;
    const size_t allocations = HeapAllocations();
    ClearUpperHalves();
    workload.Run(tensors, data, RunContext(options, nullptr, &executor));
    if (AreUpperHalvesInUse() && backend_.Id() == "cpu") {
      Fail(ErrorCode::kInternal, "kernel {} ended without vzeroupper", data.kernel);
    }
    if (HeapAllocations() != allocations) {
      Fail(ErrorCode::kInternal, "kernel {} allocated while it ran", data.kernel);
    }
    if (!std::ranges::all_of(buffers_, &GuardedBuffer::IsSlackUntouched)) {
      Fail(ErrorCode::kInternal, "kernel {} wrote outside a buffer", data.kernel);
    }
  }

  /// When the runtime plans, only the operands that decide shapes have an address yet.
  ExecutionData Plan(const IWorkload& workload, const WorkingMemDescriptor& tensors) {
    const auto unplaced = [&](std::span<const PlannedTensor* const> placed, InputSet readable) {
      std::vector<const PlannedTensor*> result(placed.begin(), placed.end());
      for (size_t i = 0; i < result.size(); ++i) {
        if (result[i] != nullptr && !readable.Contains(i)) {
          result[i] =
              &tensors_.emplace_back(PlannedTensor{result[i]->type, result[i]->shape, result[i]->strides});
        }
      }
      return result;
    };
    const auto inputs = unplaced(tensors.inputs, op_.shape_inputs);
    const auto outputs = unplaced(tensors.outputs, {});
    return workload.Plan({inputs, outputs}, variant_.workers);
  }

  /// A read-only copy of `array`, in a buffer that just holds its first and last element.
  PlannedTensor Place(const Array& array, Layout layout, bool stays_on_host) {
    PlannedTensor tensor{array.type, array.shape, StridesFor(layout, array.shape)};
    int64_t below = 0;
    int64_t above = 0;
    if (!array.bytes.empty()) {
      above = 1;
      for (size_t axis = 0; axis < array.shape.Rank(); ++axis) {
        (tensor.strides[axis] < 0 ? below : above) +=
            (array.shape[axis] - 1) * std::abs(tensor.strides[axis]);
      }
    }
    const GuardedBuffer& buffer = NewBuffer(ByteSize(array.type, {below + above}));
    tensor.data = buffer.Data() + ByteSize(array.type, {below});
    Scatter(array, tensor);
    if (stays_on_host) {
      buffer.MakeReadOnly();
    } else {
      Share(buffer, /*is_read_only=*/true);
    }
    return tensor;
  }

  const PlannedTensor* NewDense(DataType type, const Shape& shape) {
    return &tensors_.emplace_back(PlannedTensor::Dense(type, shape, NewWritable(ByteSize(type, shape))));
  }

  std::byte* NewWritable(size_t bytes) {
    const GuardedBuffer& buffer = NewBuffer(bytes);
    Share(buffer, /*is_read_only=*/false);
    return buffer.Data();
  }

  /// Returns the buffer's address for the backend.
  void* Share(const GuardedBuffer& buffer, bool is_read_only) {
    if (is_read_only) {
      buffer.MakeReadOnly();
    }
    return mirror_ ? mirror_->Add(buffer.Bytes(), is_read_only) : buffer.Data();
  }

  const GuardedBuffer& NewBuffer(size_t bytes) {
    return buffers_.emplace_back(bytes, variant_.flush_at_start, Poison());
  }

  /// As floats, a NaN and a huge number: either could be the right answer somewhere, but not both.
  std::byte Poison() const { return variant_.flush_at_start ? std::byte{0x7b} : std::byte{0xff}; }

  const IBackend& backend_;
  const Node& node_;
  const Variant& variant_;
  const OpDef& op_;
  std::deque<GuardedBuffer> buffers_;
  std::optional<DeviceMirror> mirror_;
  std::deque<PlannedTensor> tensors_;
  std::map<std::pair<const void*, std::string>, const void*> packed_;
};

std::string DescribeValue(const AttributeValue& value) {
  return std::visit(
      []<class T>(const T& held) {
        if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
          return "[" + Join(held, [](int64_t element) { return std::to_string(element); }) + "]";
        } else {
          return Format("{}", held);
        }
      },
      value);
}

}  // namespace

std::string Describe(const Node& node) {
  const auto input = [](const std::optional<Array>& array) {
    return array ? ToString(ValueType::Of(array->type, array->shape)) : "-";
  };
  const auto attribute = [](const Attribute& given) { return given.name + "=" + DescribeValue(given.value); };
  return Format("{}({}) {}", node.op, Join(node.inputs, input), Join(node.attributes.All(), attribute, " "));
}

std::optional<std::vector<Array>> Run(const IBackend& backend, const Node& node, const Variant& variant) {
  return Trial(backend, node, variant).Run();
}

}  // namespace plait::test
