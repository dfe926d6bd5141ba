#include "graph/ops/attention.hpp"

#include <algorithm>

#include "backends/cuda/kernels/attention.hpp"
#include "backends/cuda/lines.hpp"
#include "backends/cuda/loops.hpp"
#include "core/arithmetic.hpp"
#include "core/fail.hpp"

namespace plait::cuda {
namespace {

using kernel::AttentionParams;
using kernel::kMostKeyParts;
using kernel::kNarrowTile;
using kernel::kShortTile;
using kernel::kTallTile;
using kernel::kTileKeys;
using kernel::kWideTile;

/// Two blocks for each multiprocessor of an H100. It is fixed, so that sums are alike on every device.
constexpr int64_t kEnoughTasks = 264;
/// With no more keys than these, a second launch would cost more than it saves.
constexpr int64_t kFewKeys = int64_t{3} * kTileKeys;

int64_t MostParts(int64_t keys) {
  return keys > kFewKeys ? std::min<int64_t>(DivideUp<int64_t>(keys, kTileKeys), kMostKeyParts) : 1;
}

kernel::AttentionOperand OperandOf(const PlannedTensor& tensor, const MatrixStrides& strides,
                                   int64_t columns) {
  const auto is_of_quads = [](int64_t count) { return count % 4 == 0; };
  return {tensor.data, strides.row, strides.column,
          strides.column == 1 && is_of_quads(columns) && is_of_quads(strides.row) &&
              std::ranges::all_of(strides.batch, is_of_quads) &&
              IsAlignedTo(tensor.data, 4 * ElementBytes(tensor.type))};
}

class Attention final : public Workload {
 public:
  explicit Attention(const Offer& offer)
      : Workload("attention"),
        attributes_(offer.node.attributes),
        narrow_{Build(offer, kShortTile, kNarrowTile), Build(offer, kTallTile, kNarrowTile)},
        wide_{Build(offer, kShortTile, kWideTile), Build(offer, kTallTile, kWideTile)},
        merge_(offer.Build<AttentionParams>(
            {"attention", Format("MergeAttention<{}>", NameOf(offer.OutputType()))})) {}

  bool AcceptsStrides(size_t /*input*/, const PlannedTensor& /*tensor*/) const override { return true; }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    const AttentionGeometry sizes = AttentionGeometryOf(attributes_, tensors);
    // Room for any smaller shape, which may be split when this one is not.
    const int64_t parts = MostParts(sizes.keys);
    const int64_t rows = sizes.batch.Elements() * sizes.rows * DivideUp<int64_t>(sizes.width, kWideTile);
    const int64_t partials = parts > 1 ? std::min(rows * parts, kEnoughTasks * kShortTile) : 0;
    return {.kernel = Kernel(), .scratch_bytes = partials * sizeof(kernel::AttentionPartial)};
  }

 private:
  struct Forms {
    KernelOf<AttentionParams> short_tiles;
    KernelOf<AttentionParams> tall_tiles;
  };

  static KernelOf<AttentionParams> Build(const Offer& offer, int rows, int columns) {
    const DataType mask = offer.node.HasInput(kMaskInput) ? offer.InputType(kMaskInput) : offer.OutputType();
    return offer.Build<AttentionParams>(
        {.family = "attention",
         .body = Format("Attend<{}, {}, {}, {}>", NameOf(offer.OutputType()), NameOf(mask), rows, columns),
         .threads = kernel::kAttentionThreads,
         .resident_blocks = rows == kTallTile && columns == kWideTile ? 3 : 2});
  }

  /// All but how the work is shared out.
  AttentionParams ParamsOf(const WorkingMemDescriptor& tensors) const {
    const AttentionGeometry sizes = AttentionGeometryOf(attributes_, tensors);
    const MatrixStrides keys_first{sizes.k.batch, sizes.k.column, sizes.k.row};
    return {.y = tensors.Output().data,
            .y_row_stride = sizes.y.row,
            .q = OperandOf(tensors.Input(0), sizes.q, sizes.depth),
            .k = OperandOf(tensors.Input(1), keys_first, sizes.depth),
            .v = OperandOf(tensors.Input(2), sizes.v, sizes.width),
            .mask = {tensors.HasInput(kMaskInput) ? tensors.Input(kMaskInput).data : nullptr, sizes.mask.row,
                     sizes.mask.column},
            .batch = LoopsOver<5>(sizes.batch, std::array{sizes.y.batch, sizes.q.batch, sizes.k.batch,
                                                          sizes.v.batch, sizes.mask.batch}),
            .matrices = sizes.batch.Elements(),
            .rows = sizes.rows,
            .keys = sizes.keys,
            .depth = sizes.depth,
            .width = sizes.width,
            .scale = static_cast<float>(attributes_.Float("scale")),
            .zeroes_nan = attributes_.Int("zero_nan") != 0 || sizes.keys == 0};
  }

  void Enqueue(const WorkingMemDescriptor& tensors, const ExecutionData& data,
               Stream& stream) const override {
    AttentionParams params = ParamsOf(tensors);
    params.column_tiles = DivideUp<int64_t>(params.width, kWideTile);
    const int64_t sheets = params.matrices * params.column_tiles;
    // Tall tiles do more for each word that they read, if there are rows to fill them and the device.
    const bool is_tall = params.rows > int64_t{2} * kShortTile &&
                         sheets * DivideUp<int64_t>(params.rows, kTallTile) >= kEnoughTasks;
    params.row_tiles = DivideUp<int64_t>(params.rows, is_tall ? kTallTile : kShortTile);
    const int64_t tiles = sheets * params.row_tiles;
    const int64_t parts = std::clamp<int64_t>(kEnoughTasks / tiles, 1, MostParts(params.keys));
    const int64_t key_tiles = std::max<int64_t>(DivideUp<int64_t>(params.keys, kTileKeys), 1);
    params.part_keys = DivideUp<int64_t>(key_tiles, parts) * kTileKeys;
    params.parts = DivideUp<int64_t>(key_tiles * kTileKeys, params.part_keys);
    params.partials = static_cast<kernel::AttentionPartial*>(data.scratch);

    const Forms& forms = std::max(params.depth, params.width) <= kNarrowTile ? narrow_ : wide_;
    LaunchTasks(is_tall ? forms.tall_tiles : forms.short_tiles, tiles * params.parts, params,
                params.first_task, stream);
    if (params.parts > 1) {
      stream.LaunchOver(merge_, tensors.Output().shape.Elements(), params);
    }
  }

  Attributes attributes_;
  Forms narrow_;
  Forms wide_;
  KernelOf<AttentionParams> merge_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateAttention(const Offer& offer) {
  const bool is_taken = offer.node.op == "Attention" && IsSingleOrHalf(offer.OutputType());
  return is_taken ? std::make_unique<Attention>(offer) : nullptr;
}

}  // namespace plait::cuda
