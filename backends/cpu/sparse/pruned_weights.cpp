#include "backends/cpu/sparse/pruned_weights.hpp"

#include <array>
#include <cstring>
#include <numeric>
#include <string>
#include <type_traits>
#include <vector>

#include "core/fail.hpp"

namespace plait::cpu {
namespace {

template <class Layout>
class Packer {
 public:
  /// With no `packed` memory, it only measures.
  Packer(const PrunedKernels& kernels, const WeightMatrix& weights, std::byte* packed)
      : weights_(weights), packed_(packed) {
    const int64_t blocks = DivideUp(weights.depth, kernels.most_block_depth);
    size_.block_depth = RoundUp(DivideUp(weights.depth, blocks), kBlockGrain);
    most_terms_ = size_.block_depth * (kHasBytes ? kMostParts : 1) + 1;
    terms_.resize(most_terms_ * std::min(weights.columns, kStripColumns));
  }

  PrunedSize Run() {
    const int64_t strips = DivideUp(weights_.columns, kStripColumns);
    size_.bytes = strips * sizeof(int64_t);
    if constexpr (kHasBytes) {
      column_sums_ = packed_ != nullptr ? reinterpret_cast<uint32_t*>(packed_ + size_.bytes) : nullptr;
      size_.bytes += RoundUp<int64_t>(weights_.columns, kBundleColumns) * sizeof(int32_t);
    }
    for (int64_t strip = 0; strip < strips; ++strip) {
      if (packed_ != nullptr) {
        reinterpret_cast<int64_t*>(packed_)[strip] = static_cast<int64_t>(size_.bytes);
      }
      for (int64_t first = 0; first < weights_.depth; first += size_.block_depth) {
        ReadBlock(strip * kStripColumns, first);
        WriteBlock(/*has_every_column=*/first == 0);
      }
    }
    size_.bytes += kPrunedSlack;
    return size_;
  }

 private:
  using Weight = typename Layout::Element;
  static constexpr bool kHasBytes = std::is_integral_v<Weight>;
  static constexpr int kBundleColumns = Layout::kGroups * Layout::kColumns;
  /// 255 is 127 + 127 + 1.
  static constexpr int kMostParts = 3;

  struct Term {
    uint8_t depth;
    Weight weight;
  };

  void ReadBlock(int64_t first_column, int64_t first_depth) {
    const int64_t columns = std::min(kStripColumns, weights_.columns - first_column);
    const int64_t depths = std::min(size_.block_depth, weights_.depth - first_depth);
    order_.resize(RoundUp<int64_t>(columns, kBundleColumns));
    std::iota(order_.begin(), order_.end(), 0);
    counts_.fill(0);
    // In the order of memory.
    const bool is_transposed = weights_.is_transposed;
    for (int64_t line = 0; line < (is_transposed ? columns : depths); ++line) {
      for (int64_t along = 0; along < (is_transposed ? depths : columns); ++along) {
        const int64_t column = first_column + (is_transposed ? line : along);
        const int64_t k = is_transposed ? along : line;
        ReadWeight(weights_.OffsetOf(first_depth + k, column), column, static_cast<uint8_t>(k));
      }
    }
    std::ranges::stable_sort(order_, std::greater(), [&](uint8_t column) { return counts_[column]; });
  }

  /// A zero is written too, but not counted, since a branch on it could not be foreseen.
  void Keep(size_t column, uint8_t depth, Weight weight) {
    terms_[column * most_terms_ + counts_[column]] = {depth, weight};
    counts_[column] += weight != 0 ? 1 : 0;
  }

  void ReadWeight(int64_t offset, int64_t column, uint8_t depth) {
    const size_t in_strip = static_cast<size_t>(column) % kStripColumns;
    if constexpr (kHasBytes) {
      int32_t rest = weights_.ByteAt(weights_.data, offset) - weights_.ZeroPointOf(column);
      if (column_sums_ != nullptr) {
        column_sums_[column] += static_cast<uint32_t>(rest);
      }
      do {
        const int32_t part = std::clamp(rest, INT8_MIN, INT8_MAX);
        Keep(in_strip, depth, static_cast<Weight>(part));
        rest -= part;
      } while (rest != 0);
    } else {
      Keep(in_strip, depth, static_cast<const float*>(weights_.data)[offset]);
    }
  }

  void WriteBlock(bool has_every_column) {
    const int64_t used = std::ranges::count_if(
        order_, [&](uint8_t column) { return has_every_column || counts_[column] > 0; });
    const int64_t bundles = DivideUp<int64_t>(used, kBundleColumns);
    Append(static_cast<uint32_t>(bundles));
    for (int64_t bundle = 0; bundle < bundles; ++bundle) {
      WriteBundle(order_.data() + bundle * kBundleColumns);
    }
  }

  void WriteBundle(const uint8_t* columns) {
    std::array<typename Layout::Group, Layout::kGroups> groups{};
    for (size_t index = 0; auto& group : groups) {
      std::copy_n(columns + index++ * Layout::kColumns, Layout::kColumns, group.columns);
      group.steps = DivideUp<size_t>(counts_[group.columns[0]], Layout::kTerms);
      size_.steps += group.steps;
    }
    size_.groups += Layout::kGroups;
    Append(groups);
    const auto terms_of = [&](size_t step) {
      const auto left = std::ranges::count_if(
          groups, [&](const auto& group) { return !Layout::kIsRagged || group.steps > step; });
      return static_cast<uint8_t>(left * Layout::kColumns * Layout::kTerms);
    };
    const size_t steps = groups[0].steps;
    for (size_t step = 0; Layout::kIsRagged && step < RoundUp(steps, sizeof(uint32_t)); ++step) {
      Append(terms_of(step));
    }
    for (size_t step = 0; step < steps; ++step) {
      WriteStep(columns, step, terms_of(step));
    }
  }

  void WriteStep(const uint8_t* columns, size_t step, size_t terms) {
    for (size_t place = 0; packed_ != nullptr && place < terms; ++place) {
      const size_t column = columns[place / Layout::kTerms];
      const size_t at = step * Layout::kTerms + place % Layout::kTerms;
      const Term term = at < counts_[column] ? terms_[column * most_terms_ + at]
                                             : Term{static_cast<uint8_t>(size_.block_depth), 0};
      packed_[size_.bytes + place] = std::byte{term.depth};
      std::memcpy(packed_ + size_.bytes + terms + place * sizeof(Weight), &term.weight, sizeof(Weight));
    }
    size_.bytes += terms * (1 + sizeof(Weight));
  }

  template <class Record>
  void Append(const Record& record) {
    if (packed_ != nullptr) {
      std::memcpy(packed_ + size_.bytes, &record, sizeof(record));
    }
    size_.bytes += sizeof(record);
  }

  const WeightMatrix& weights_;
  std::byte* packed_;
  uint32_t* column_sums_ = nullptr;
  PrunedSize size_;
  // Of the current block.
  size_t most_terms_;
  std::vector<Term> terms_;
  std::array<size_t, kStripColumns> counts_{};
  std::vector<uint8_t> order_;
};

PrunedSize Pack(const Kernels& kernels, const WeightMatrix& weights, void* packed) {
  const PrunedKernels& own = PrunedKernelsOf(kernels, weights);
  auto* bytes = static_cast<std::byte*>(packed);
  if (weights.type == DataType::kFloat32) {
    return own.groups == PrunedWideFloats::kGroups ? Packer<PrunedWideFloats>(own, weights, bytes).Run()
                                                   : Packer<PrunedFloats>(own, weights, bytes).Run();
  }
  switch (own.groups) {
    case PrunedWideBytes::kGroups:
      return Packer<PrunedWideBytes>(own, weights, bytes).Run();
    case PrunedMediumBytes::kGroups:
      return Packer<PrunedMediumBytes>(own, weights, bytes).Run();
    default:
      return Packer<PrunedBytes>(own, weights, bytes).Run();
  }
}

/// All that the packed bytes depend on, beside the constant.
std::string FormOf(const Kernels& kernels, const WeightMatrix& weights) {
  std::string form = Format("pruned.{}.{}.{}x{}.{}.", kernels.isa, ToString(weights.type), weights.depth,
                            weights.columns, weights.is_transposed);
  if (weights.zero_points != nullptr) {
    form.append(static_cast<const char*>(weights.zero_points),
                weights.zero_point_stride != 0 ? weights.columns : 1);
  }
  return form;
}

}  // namespace

const PrunedKernels& PrunedKernelsOf(const Kernels& kernels, const WeightMatrix& weights) {
  return weights.type == DataType::kFloat32 ? *kernels.pruned : *kernels.pruned_integer;
}

PrunedWeights::PrunedWeights(const Offer& offer, const WeightMatrix& weights)
    : columns_(weights.columns),
      size_(offer.context.IsTrial() ? PrunedSize() : Pack(offer.kernels, weights, nullptr)),
      packed_(static_cast<const std::byte*>(
          offer.context.Pack(weights.data, FormOf(offer.kernels, weights), size_.bytes,
                             [&](void* packed) { Pack(offer.kernels, weights, packed); }))) {}

PrunedStrip PrunedWeights::Strip(int64_t index) const {
  const auto* offsets = reinterpret_cast<const int64_t*>(packed_);
  return {.weights = packed_ + offsets[index],
          .columns = std::min(kStripColumns, columns_ - index * kStripColumns),
          .column_sums = reinterpret_cast<const int32_t*>(offsets + Strips()) + index * kStripColumns};
}

}  // namespace plait::cpu
