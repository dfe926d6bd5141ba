/// SDDMM, SparseConvert and SparseToDense, which see a matrix of any format as a list of entries.
#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "backends/cpu/sparse/sparse.hpp"
#include "backends/cpu/types.hpp"

namespace plait::cpu {
namespace {

using enum SparseFormat;

/// Gives the rows and columns of a valid matrix's values, a batch at a time.
class EntryReader {
 public:
  EntryReader(const SparseKernels& kernels, const SparseParts& matrix, IndexRange positions)
      : kernels_(kernels), matrix_(matrix), first_(positions.begin), end_(positions.end) {
    if (matrix.format != kCoo && matrix.format != kTwoOfFour && first_ < end_) {
      const int64_t block_size = matrix.values.shape.Elements() / matrix.values.shape[0];
      line_ = FindLine(matrix.outer, first_ / block_size + 1) - 1;
    }
  }

  /// False at the end.
  bool Next() {
    first_ += count_;
    count_ = std::min(kBatch, end_ - first_);
    if (count_ == 0) {
      return false;
    }
    if (matrix_.format == kBsr) {
      ReadBlocks();
    } else if (matrix_.format == kTwoOfFour) {
      ReadGroups();
    } else {
      matrix_.inner.type == DataType::kInt64 ? ReadIndices<int64_t>() : ReadIndices<int32_t>();
    }
    return true;
  }

  int64_t First() const { return first_; }
  int64_t Count() const { return count_; }
  const int64_t* Rows() const { return rows_.data(); }
  const int64_t* Columns() const { return columns_.data(); }

 private:
  static constexpr int64_t kBatch = 256;

  template <class Index>
  void ReadIndices() {
    const bool by_column = matrix_.format == kCsc;
    std::copy_n(matrix_.inner.As<const Index>() + first_, count_, by_column ? rows_.data() : columns_.data());
    if (matrix_.format == kCoo) {
      std::copy_n(matrix_.outer.As<const Index>() + first_, count_, rows_.data());
      return;
    }
    std::array<Index, kBatch + kSparseSlack> lines{};
    const int64_t before = line_;
    line_ = kernels_.expand(IndicesOf(matrix_.outer), line_, {first_, first_ + count_}, lines.data());
    // As differences, which are right even where there are more lines than an index can count.
    std::transform(
        lines.begin(), lines.begin() + count_, by_column ? columns_.data() : rows_.data(), [&](Index line) {
          using Unsigned = std::make_unsigned_t<Index>;
          return before + static_cast<int64_t>(static_cast<Unsigned>(line) - static_cast<Unsigned>(before));
        });
  }

  void ReadBlocks() {
    const int64_t height = matrix_.values.shape[1];
    const int64_t width = matrix_.values.shape[2];
    int64_t block = first_ / (height * width);
    int64_t row = first_ / width % height;
    int64_t column = first_ % width;
    for (int64_t entry = 0; entry < count_; ++block, row = 0) {
      while (IndexAt(matrix_.outer, line_ + 1) <= block) {
        ++line_;
      }
      const int64_t left = IndexAt(matrix_.inner, block) * width;
      for (; row < height && entry < count_; ++row, column = 0) {
        for (; column < width && entry < count_; ++column, ++entry) {
          rows_[entry] = line_ * height + row;
          columns_[entry] = left + column;
        }
      }
    }
  }

  void ReadGroups() {
    const int64_t length = matrix_.values.shape[1];
    int64_t along = first_ % length;
    for (int64_t entry = 0, row = first_ / length; entry < count_; ++row, along = 0) {
      const uint8_t* places = matrix_.inner.As<const uint8_t>() + row * matrix_.inner.shape[1];
      for (; along < length && entry < count_; ++along, ++entry) {
        const int place = places[along / kPlacesPerByte] >> along % kPlacesPerByte * kPlaceBits;
        rows_[entry] = row;
        columns_[entry] = along / kGroupEntries * kGroupColumns + place % kGroupColumns;
      }
    }
  }

  const SparseKernels& kernels_;
  const SparseParts& matrix_;
  int64_t first_;
  int64_t end_;
  int64_t count_ = 0;
  int64_t line_ = 0;
  std::array<int64_t, kBatch> rows_{};
  std::array<int64_t, kBatch> columns_{};
};

/// Calls `visit(row, column, position)` for these values of a valid matrix.
template <class Visit>
void Walk(const SparseKernels& kernels, const SparseParts& matrix, IndexRange positions, const Visit& visit) {
  for (EntryReader reader(kernels, matrix, positions); reader.Next();) {
    for (int64_t entry = 0, count = reader.Count(), first = reader.First(); entry < count; ++entry) {
      visit(reader.Rows()[entry], reader.Columns()[entry], first + entry);
    }
  }
}

class Sddmm final : public SparseWorkload {
 public:
  explicit Sddmm(const Offer& offer)
      : SparseWorkload(offer, "sparse.sampled", FormatOf(offer.node.attributes)) {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    const SparseParts pattern = MatrixOf(tensors);
    Check(pattern, context);
    const int64_t depth = tensors.Input(kDenseOperand).shape[1];
    const auto task = [&](int64_t begin, int64_t end, size_t /*worker*/) {
      for (EntryReader reader(Sparse(), pattern, {begin, end}); reader.Next();) {
        const int64_t offset = reader.First() * ElementBytes(pattern.values.type);
        Typed().sample({.values = pattern.values.As<const std::byte>() + offset,
                        .rows = reader.Rows(),
                        .columns = reader.Columns(),
                        .count = reader.Count(),
                        .a = tensors.Input(kDenseOperand).data,
                        .b = tensors.Input(kDenseOperand + 1).data,
                        .depth = depth,
                        .y = tensors.Output().As<std::byte>() + offset});
      }
    };
    ForEachShare(context, pattern.values.shape.Elements(), 4 + depth / 4, task);
  }
};

template <class T>
class ToDense final : public SparseWorkload {
 public:
  explicit ToDense(const Offer& offer)
      : SparseWorkload(offer, "sparse.to_dense", FormatOf(offer.node.attributes)) {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    const SparseParts a = MatrixOf(tensors);
    Check(a, context);
    T* y = tensors.Output().As<T>();
    ForEachShare(context, a.rows * a.columns, 1,
                 [&](int64_t begin, int64_t end, size_t /*worker*/) { std::fill(y + begin, y + end, T{0}); });
    Walk(Sparse(), a, {0, a.values.shape.Elements()}, [&](int64_t row, int64_t column, int64_t position) {
      y[row * a.columns + column] += a.values.As<const T>()[position];
    });
  }
};

/// `Index` is that of the result.
template <class T, class Index>
class Convert final : public SparseWorkload {
 public:
  explicit Convert(const Offer& offer)
      : SparseWorkload(offer, "sparse.convert", FormatOf(offer.node.attributes)),
        to_(FormatOf(offer.node.attributes, "to")) {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    const SparseParts a = MatrixOf(tensors);
    Check(a, context);
    const T* from = a.values.As<const T>();
    T* values = tensors.Output(SparsePart::kValues).As<T>();
    auto* inner = tensors.Output(SparsePart::kInner).As<Index>();
    auto* outer = tensors.Output(SparsePart::kOuter).As<Index>();
    const int64_t entries = a.values.shape.Elements();
    if (to_ == kCoo) {
      return ForEachShare(context, entries, 4, [&](int64_t begin, int64_t end, size_t /*worker*/) {
        std::copy(from + begin, from + end, values + begin);
        Walk(Sparse(), a, {begin, end}, [&](int64_t row, int64_t column, int64_t position) {
          outer[position] = static_cast<Index>(row);
          inner[position] = static_cast<Index>(column);
        });
      });
    }
    // A counting sort, in which each line's length turns into its start, and then into its end.
    const bool by_row = to_ == kCsr;
    const int64_t lines = by_row ? a.rows : a.columns;
    Index* ends = outer + 1;
    std::fill_n(outer, lines + 1, 0);
    Walk(Sparse(), a, {0, entries},
         [&](int64_t row, int64_t column, int64_t /*position*/) { ++ends[by_row ? row : column]; });
    Index start = 0;
    for (Index& end : std::span(ends, lines)) {
      start += std::exchange(end, start);
    }
    Walk(Sparse(), a, {0, entries}, [&](int64_t row, int64_t column, int64_t position) {
      const Index place = ends[by_row ? row : column]++;
      values[place] = from[position];
      inner[place] = static_cast<Index>(by_row ? column : row);
    });
  }

 private:
  SparseFormat to_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateSddmm(const Offer& offer) {
  return std::make_unique<Sddmm>(offer);
}

std::unique_ptr<IWorkload> CreateSparseToDense(const Offer& offer) {
  return ForType<float, double>(offer.node.outputs[0].element,
                                [&]<class T>(T) { return std::make_unique<ToDense<T>>(offer); });
}

std::unique_ptr<IWorkload> CreateSparseConvert(const Offer& offer) {
  return ForType<float, double>(offer.node.outputs[SparsePart::kValues].element, [&]<class T>(T) {
    return ForType<int32_t, int64_t>(offer.node.outputs[SparsePart::kInner].element, [&]<class Index>(Index) {
      return std::make_unique<Convert<T, Index>>(offer);
    });
  });
}

}  // namespace plait::cpu
