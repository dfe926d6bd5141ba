// A backend to start from, as the plug-in "skeleton". It works in the host's memory, and takes Neg and some
// products of f32. docs/extending.md says how to build and test it.
#include <cstring>

#include <plait/backend.hpp>

namespace {

using plait::ExecutionData;
using plait::PlannedTensor;
using plait::RunContext;
using plait::WorkingMemDescriptor;

// The least that a workload has. Its tensors are dense, since it accepts no strides.
class Negate final : public plait::IWorkload {
 public:
  std::string_view Kernel() const override { return "negate"; }
  bool CanOverwrite(size_t /*input*/) const override { return true; }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& /*context*/) const override {
    const auto* x = tensors.Input(0).As<const float>();
    std::transform(x, x + tensors.Input(0).shape.Elements(), tensors.Output().As<float>(), std::negate());
  }
};

// Rows times a constant matrix, plus a bias. It packs its weights at load, has scratch in the handle, and
// uses the run's threads.
class Product final : public plait::IWorkload {
 public:
  static bool Takes(const plait::NodeInfo& node) {
    return node.inputs.size() <= kBias + 1 && node.attributes.String("activation") == "None" &&
           node.inputs[1].constant != nullptr && node.inputs[1].type->dims->size() == 2;
  }

  Product(const plait::Operand& weights, plait::ILoadContext& context)
      : depth_(weights.type->dims->front().Size()), columns_(weights.type->dims->back().Size()) {
    const size_t bytes = plait::ByteSize(plait::DataType::kFloat64, {depth_, columns_});
    weights_ =
        static_cast<const double*>(context.Pack(weights.constant, "skeleton.wide", bytes, [&](void* to) {
          std::copy_n(static_cast<const float*>(weights.constant), depth_ * columns_,
                      static_cast<double*>(to));
        }));
  }

  std::string_view Kernel() const override { return "product"; }
  bool OwnsInput(size_t input) const override { return input == 1; }

  ExecutionData Plan(const WorkingMemDescriptor& /*tensors*/, size_t workers) const override {
    return {.kernel = Kernel(), .scratch_bytes = workers * columns_ * sizeof(double)};
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    context.ParallelFor(tensors.Output().shape.Elements() / columns_, [&](int64_t row, size_t worker) {
      const float* x = tensors.Input(0).As<const float>() + row * depth_;
      double* sums = static_cast<double*>(data.scratch) + worker * columns_;
      if (tensors.HasInput(kBias)) {
        std::copy_n(tensors.Input(kBias).As<const float>(), columns_, sums);
      } else {
        std::fill_n(sums, columns_, 0);
      }
      for (int64_t k = 0; k < depth_; ++k) {
        for (int64_t column = 0; column < columns_; ++column) {
          sums[column] += x[k] * weights_[k * columns_ + column];
        }
      }
      std::copy_n(sums, columns_, tensors.Output().As<float>() + row * columns_);
    });
  }

 private:
  static constexpr size_t kBias = 2;

  int64_t depth_;
  int64_t columns_;
  const double* weights_;
};

// Every backend has this: it makes a view of any type and strides dense.
class Copy final : public plait::IWorkload {
 public:
  std::string_view Kernel() const override { return "copy"; }
  bool AcceptsStrides(size_t /*input*/, const PlannedTensor& /*tensor*/) const override { return true; }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& /*context*/) const override {
    const PlannedTensor& x = tensors.Input(0);
    const auto* from = x.As<const uint8_t>();
    auto* to = tensors.Output().As<uint8_t>();
    const auto bytes = static_cast<int64_t>(plait::BitsOf(x.type) / 8);
    for (int64_t index = 0, count = x.shape.Elements(); index < count; ++index) {
      const int64_t offset = OffsetOf(x, index);
      if (bytes > 0) {
        std::memcpy(to + index * bytes, from + offset * bytes, bytes);
      } else {
        const int half = from[offset >> 1] >> (offset & 1) * 4 & 0xf;
        to[index / 2] = index % 2 == 0 ? half : to[index / 2] | half << 4;
      }
    }
  }

 private:
  static int64_t OffsetOf(const PlannedTensor& x, int64_t index) {
    int64_t offset = 0;
    for (size_t axis = x.shape.Rank(); axis-- > 0; index /= x.shape[axis]) {
      offset += index % x.shape[axis] * x.strides[axis];
    }
    return offset;
  }
};

// For a device, also override Memory() and CreateContext().
class Backend final : public plait::IBackend {
 public:
  plait::BackendId Id() const override { return "skeleton"; }

  std::unique_ptr<plait::IWorkload> CreateWorkload(const plait::NodeInfo& node,
                                                   plait::ILoadContext& context) const override {
    if (node.outputs[0].element != plait::DataType::kFloat32) {
      return nullptr;
    }
    if (node.op == "Neg") {
      return std::make_unique<Negate>();
    }
    if (node.op == "MatMul" && Product::Takes(node)) {
      return std::make_unique<Product>(node.inputs[1], context);
    }
    return nullptr;
  }

  std::unique_ptr<plait::IWorkload> CreateCopy() const override { return std::make_unique<Copy>(); }
};

std::vector<plait::DeviceInfo> ListDevices(const plait::PluginSettings& /*settings*/) {
  return {{.backend = "skeleton", .description = "a backend to start from"}};
}

std::shared_ptr<const plait::IBackend> Open(const plait::PluginSettings& /*settings*/,
                                            const plait::BackendId& id, size_t number) {
  if (number != 0) {
    throw plait::Error(plait::ErrorCode::kUnsupported, "there is one device, and no " + id);
  }
  return std::make_shared<Backend>();
}

}  // namespace

extern "C" PLAIT_API const plait::Plugin plait_plugin = {.list_devices = ListDevices, .open = Open};
