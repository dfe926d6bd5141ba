/// SpMV, SpMM and SpMM24.
#include "backends/cpu/sparse/products.hpp"

#include <algorithm>

namespace plait::cpu {
namespace {

/// CSR and BSR: each task writes rows of its own.
class ProductByRows final : public SparseWorkload {
 public:
  ProductByRows(const Offer& offer, SparseFormat format)
      : SparseWorkload(offer, format == SparseFormat::kBsr ? "sparse.blocks" : "sparse.rows", format) {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    const SparseParts a = MatrixOf(tensors);
    const SparseProduct product = ProductOf(a, tensors);
    const int64_t block_size = product.block_height * product.block_width;
    const auto multiply = block_size > 1 ? Typed().multiply_blocks : Typed().multiply_rows;
    const auto task = [&](IndexRange rows, size_t /*worker*/) { return multiply(product, rows); };
    const int64_t cost = std::min(block_size, kTaskCost) * DivideUp(product.width, kProductsPerCost);
    if (IndexAt(a.outer, 0) != 0 || IndexAt(a.outer, a.outer.shape[0] - 1) != product.entries ||
        !AllLines(context, a.outer, product.entries, cost, task)) {
      FailEntries(a);
    }
  }
};

class TwoOfFourProduct final : public SparseWorkload {
 public:
  explicit TwoOfFourProduct(const Offer& offer)
      : SparseWorkload(offer, "sparse.two_of_four", SparseFormat::kTwoOfFour) {}

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    const SparseParts a = MatrixOf(tensors);
    // A wide product asks for the planes too, so that a narrower one never needs more.
    const int64_t width = WidthOf(tensors);
    const size_t planes = ByteSize(a.values.type, {std::min(width, MostNarrow()), kPlanes, PlaneLength(a)});
    return {.kernel = Kernel(),
            .scratch_bytes = std::max(planes, width > MostNarrow() ? workers * PanelBytes(a) : 0)};
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const SparseParts a = MatrixOf(tensors);
    const SparseProduct product = ProductOf(a, tensors);
    Check(a, context);
    if (product.width > MostNarrow()) {
      const int64_t panels = DivideUp(product.width, Typed().panel_width);
      const int64_t parts = DivideUp(a.rows, kPanelTaskRows);
      const int64_t rows = DivideUp(a.rows, parts);
      return ForEachItem(context, parts * panels, rows * a.columns, [&](int64_t task, size_t worker) {
        const int64_t first = task / panels * rows;
        Typed().multiply_panel(product, {first, std::min(first + rows, a.rows)},
                               task % panels * Typed().panel_width,
                               static_cast<std::byte*>(data.scratch) + worker * PanelBytes(a));
      });
    }
    a.values.type == DataType::kFloat32 ? Spread(product, PlaneLength(a), static_cast<float*>(data.scratch))
                                        : Spread(product, PlaneLength(a), static_cast<double*>(data.scratch));
    constexpr int64_t kStrip = 4;
    ForEachShare(
        context, DivideUp(a.rows, kStrip), a.columns, [&](int64_t begin, int64_t end, size_t /*worker*/) {
          Typed().multiply_planes(product, {begin * kStrip, std::min(end * kStrip, a.rows)}, data.scratch);
        });
  }

 private:
  /// Up to half a vector of columns, lanes along the rows are faster.
  int64_t MostNarrow() const { return std::max<int64_t>(Typed().panel_width / 8, 1); }
  static int64_t PlaneLength(const SparseParts& a) { return RoundUp(a.values.shape[1], kWordEntries); }
  size_t PanelBytes(const SparseParts& a) const {
    const int64_t rows = std::min(RoundUp<int64_t>(a.rows, 2), kPanelTaskRows);
    return kPanelBlockBytes + ByteSize(a.values.type, {rows, Typed().panel_width});
  }

  template <class T>
  static void Spread(const SparseProduct& product, int64_t length, T* planes) {
    for (int64_t plane = 0; plane < product.width * kPlanes; ++plane, planes += length) {
      const T* b = static_cast<const T*>(product.b) + plane / kPlanes;
      int64_t entry = 0;
      for (int64_t row = plane % kPlanes; row < product.columns; row += kGroupColumns) {
        planes[entry++] = b[row * product.width];
        planes[entry++] = b[(row + 1) * product.width];
      }
      std::fill(planes + entry, planes + length, 0);
    }
  }
};

}  // namespace

std::unique_ptr<IWorkload> CreateSparseProduct(const Offer& offer) {
  using enum SparseFormat;
  const SparseFormat format = FormatOf(offer.node.attributes);
  if (format == kTwoOfFour) {
    return std::make_unique<TwoOfFourProduct>(offer);
  }
  if (format == kCoo || format == kCsc) {
    return CreateScatteredProduct(offer);
  }
  return std::make_unique<ProductByRows>(offer, format);
}

}  // namespace plait::cpu
