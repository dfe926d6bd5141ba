#include <algorithm>
#include <array>

#include "backends/cpu/chunks.hpp"
#include "backends/cpu/workload.hpp"
#include "core/strides.hpp"

namespace plait::cpu {
namespace {

enum Inputs { kX, kPads, kValue, kAxes };

enum class PadMode { kConstant, kReflect, kEdge, kWrap };

PadMode ModeOf(std::string_view name) {
  return name == "reflect" ? PadMode::kReflect
         : name == "edge"  ? PadMode::kEdge
         : name == "wrap"  ? PadMode::kWrap
                           : PadMode::kConstant;
}

/// Along one axis the output is `before` positions of padding, `kept` of the input, and `after` of padding.
struct PadAxis {
  int64_t before;
  int64_t kept;
  int64_t after;
  int64_t from_bytes;  ///< Between neighbours.
  int64_t to_bytes;
};

struct PadLayout {
  std::array<PadAxis, kMaxRank> axes;
  size_t rank;         ///< The axes after these have no padding, and move as one chunk.
  int64_t crop_bytes;  ///< Before the first element that is kept.
};

/// Which of `size` kept positions stands at `position`, which lies outside them.
int64_t SourceOf(PadMode mode, int64_t position, int64_t size) {
  if (mode == PadMode::kEdge || size == 1) {
    return position < 0 ? 0 : size - 1;
  }
  const int64_t period = mode == PadMode::kWrap ? size : 2 * (size - 1);
  // Most padding is within one period, and needs no division.
  const int64_t near = position >= -period && position < period ? position : position % period;
  const int64_t phase = near < 0 ? near + period : near;
  return phase < size ? phase : period - phase;
}

class Pad final : public Workload {
 public:
  explicit Pad(const Offer& offer)
      : Workload(offer.kernels, "pad"), mode_(ModeOf(offer.node.attributes.String("mode"))) {}

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    const Shape& input = tensors.Input(kX).shape;
    const Shape& output = tensors.Output().shape;
    const size_t rank = input.Rank();
    const Shape axes = AxesOf(tensors, kAxes, rank);
    Shape begins = Shape::Filled(rank, 0);
    for (size_t i = 0; i < axes.Rank(); ++i) {
      begins[axes[i]] = IntAt(tensors.Input(kPads), static_cast<int64_t>(i));
    }
    const int64_t bytes = ElementBytes(tensors.Output().type);
    PadLayout layout{};
    for (size_t axis = 0; axis < rank; ++axis) {
      const int64_t cropped = std::clamp<int64_t>(-begins[axis], 0, input[axis]);
      const int64_t before = std::clamp<int64_t>(begins[axis], 0, output[axis]);
      const int64_t kept = std::min(input[axis] - cropped, output[axis] - before);
      layout.axes[axis] = {before, kept, output[axis] - before - kept,
                           SizeOfAxes(input, axis + 1, rank) * bytes,
                           SizeOfAxes(output, axis + 1, rank) * bytes};
      layout.crop_bytes += cropped * layout.axes[axis].from_bytes;
      layout.rank = begins[axis] != 0 || input[axis] != output[axis] ? axis + 1 : layout.rank;
    }
    ExecutionData data{.kernel = Kernel()};
    data.SetState(layout);
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& /*context*/) const override {
    const auto& layout = data.State<PadLayout>();
    const PlannedTensor& output = tensors.Output();
    const std::byte* from = tensors.Input(kX).As<const std::byte>() + layout.crop_bytes;
    if (layout.rank == 0) {
      std::memcpy(output.data, from, ByteSize(output.type, output.shape));
      return;
    }
    const uint64_t zero = 0;
    const void* value = tensors.HasInput(kValue) ? tensors.Input(kValue).data : &zero;
    WriteAxis(layout, 0, {static_cast<const std::byte*>(value), ElementBytes(output.type)}, from,
              output.As<std::byte>());
  }

 private:
  struct Value {
    const std::byte* data;
    int64_t bytes;
  };

  /// Writes what is kept, and then the padding, for which the other modes copy from what was just written.
  void WriteAxis(const PadLayout& layout, size_t index, const Value& value, const std::byte* from,
                 std::byte* to) const {
    const PadAxis& axis = layout.axes[index];
    std::byte* middle = to + axis.before * axis.to_bytes;
    if (index + 1 == layout.rank) {
      CopyChunks(1, axis.kept * axis.to_bytes, middle, 0, from, 0);
    } else {
      for (int64_t i = 0; i < axis.kept; ++i) {
        WriteAxis(layout, index + 1, value, from + i * axis.from_bytes, middle + i * axis.to_bytes);
      }
    }
    WritePadding(axis, -axis.before, axis.before, value, middle);
    WritePadding(axis, axis.kept, axis.after, value, middle);
  }

  /// Writes `count` positions from `first` on, where position 0 is at `middle`.
  void WritePadding(const PadAxis& axis, int64_t first, int64_t count, const Value& value,
                    std::byte* middle) const {
    std::byte* to = middle + first * axis.to_bytes;
    if (mode_ == PadMode::kConstant) {
      CopyChunks(count * axis.to_bytes / value.bytes, value.bytes, to, value.bytes, value.data, 0);
    } else {
      CopyChunks(count, axis.to_bytes, to, axis.to_bytes,
                 [&](int64_t i) { return middle + SourceOf(mode_, first + i, axis.kept) * axis.to_bytes; });
    }
  }

  PadMode mode_;
};

}  // namespace

std::unique_ptr<IWorkload> CreatePad(const Offer& offer) {
  return offer.node.op == "Pad" ? std::make_unique<Pad>(offer) : nullptr;
}

}  // namespace plait::cpu
