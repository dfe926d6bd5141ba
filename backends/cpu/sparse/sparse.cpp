#include "backends/cpu/sparse/sparse.hpp"

#include <cstring>

#include "core/fail.hpp"

namespace plait::cpu {
namespace {

using Factory = std::unique_ptr<IWorkload> (*)(const Offer& offer);

constexpr std::pair<std::string_view, Factory> kFactories[] = {
    {"SpMV", CreateSparseProduct},          {"SpMM", CreateSparseProduct},
    {"SpMM24", CreateSparseProduct},        {"SDDMM", CreateSddmm},
    {"SparseConvert", CreateSparseConvert}, {"SparseToDense", CreateSparseToDense},
    {"SpGEMMCount", CreateSpGemm},          {"SpGEMM", CreateSpGemm},
};

DataType ValuesOf(const Offer& offer) {
  return offer.node.inputs[SparsePart::kValues].type->element;
}

/// Has a bit set in each group of four bits whose second place is not above its first.
uint64_t BrokenGroups(uint64_t places) {
  constexpr uint64_t kOnes = 0x1111'1111'1111'1111;
  constexpr uint64_t kPlaces = (kGroupColumns - 1) * kOnes;
  return ~((places >> kPlaceBits & kPlaces) + kPlaces - (places & kPlaces)) & kGroupColumns * kOnes;
}

/// Whether the places in these rows of a 2:4 matrix ascend.
bool ArePlacesValid(const SparseParts& matrix, IndexRange rows) {
  constexpr int64_t kWordBytes = sizeof(uint64_t);
  constexpr uint64_t kFirstGroup = 0x0f;
  constexpr uint64_t kFirstByte = 0xff;
  const int64_t whole_bytes = matrix.values.shape[1] / kPlacesPerByte;
  const int64_t bytes = matrix.inner.shape[1];
  uint64_t broken = 0;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const uint8_t* places = matrix.inner.As<const uint8_t>() + row * bytes;
    int64_t byte = 0;
    for (uint64_t word = 0; byte + kWordBytes <= whole_bytes; byte += kWordBytes) {
      std::memcpy(&word, places + byte, kWordBytes);
      broken |= BrokenGroups(word);
    }
    for (; byte < bytes; ++byte) {
      broken |= BrokenGroups(places[byte]) & (byte < whole_bytes ? kFirstByte : kFirstGroup);
    }
  }
  return broken == 0;
}

}  // namespace

SparseWorkload::SparseWorkload(const Offer& offer, std::string_view family, SparseFormat format)
    : Workload(offer.kernels, family),
      format_(format),
      typed_(ValuesOf(offer) == DataType::kFloat32 ? Sparse().f32 : Sparse().f64) {}

bool SparseWorkload::AreOffsets(const PlannedTensor& offsets, int64_t entries,
                                const RunContext& context) const {
  const int64_t lines = offsets.shape[0] - 1;
  return IndexAt(offsets, 0) == 0 && IndexAt(offsets, lines) == entries &&
         AllShares(context, lines, 1, [&](IndexRange share, size_t /*worker*/) {
           return Sparse().count_falls(IndicesOf(offsets), share, /*or_equal=*/false) == 0;
         });
}

bool SparseWorkload::AreBelow(const PlannedTensor& indices, int64_t limit, const RunContext& context) const {
  return AllShares(context, indices.shape[0], 1, [&](IndexRange share, size_t /*worker*/) {
    return AreWithin(Sparse().bounds(IndicesOf(indices), share), {0, limit});
  });
}

void SparseWorkload::Check(const SparseParts& matrix, const RunContext& context) const {
  using enum SparseFormat;
  bool is_valid = false;
  if (matrix.format == kTwoOfFour) {
    is_valid = AllShares(context, matrix.rows, matrix.inner.shape[1],
                         [&](IndexRange rows, size_t /*worker*/) { return ArePlacesValid(matrix, rows); });
  } else if (matrix.format == kCoo) {
    is_valid =
        AreBelow(matrix.outer, matrix.rows, context) && AreBelow(matrix.inner, matrix.columns, context);
  } else {
    const int64_t block_width = matrix.format == kBsr ? matrix.values.shape[2] : 1;
    is_valid =
        AreOffsets(matrix.outer, matrix.inner.shape[0], context) &&
        AreBelow(matrix.inner, matrix.format == kCsc ? matrix.rows : matrix.columns / block_width, context);
  }
  if (!is_valid) {
    FailEntries(matrix);
  }
}

void FailEntries(const SparseParts& matrix) {
  CheckEntries(matrix);
  Fail(ErrorCode::kInvalidArgument, "the sparse matrix changed while it was read");
}

int64_t FindLine(const PlannedTensor& offsets, int64_t target, int64_t line_weight) {
  int64_t low = 0;
  for (int64_t high = offsets.shape[0] - 1; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    if (IndexAt(offsets, middle) >= target - middle * line_weight) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

std::unique_ptr<IWorkload> CreateSparse(const Offer& offer) {
  for (const auto& [op, factory] : kFactories) {
    if (op == offer.node.op &&
        (ValuesOf(offer) == DataType::kFloat32 || ValuesOf(offer) == DataType::kFloat64)) {
      return factory(offer);
    }
  }
  return nullptr;
}

}  // namespace plait::cpu
