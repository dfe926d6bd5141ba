#include "backends/cpu/cost_model.hpp"

#include <cmath>
#include <numeric>

#include "backends/cpu/kernels/pruned_table.hpp"
#include "graph/ops/pruned.hpp"

namespace plait::cpu {
namespace {

// The terms of a dense product,
enum DenseTerm { kDenseCalls, kMultiplyAdds, kWeightLoads, kInputs, kResults, kColdWeights };
// and those of a pruned one. A visit is one column in one block.
enum PrunedTerm {
  kPrunedCalls,
  kKeptByTiles,
  kKeptByVectors,
  kVisitsByTiles,
  kVisitsByVectors,
  kDepthByVectors,
  kColumnsByVectors,
  kColdKept,
  // A few rows have a kernel of their own.
  kFewCalls,
  kKeptByPasses,
  kVisitsByPasses,
  kElementsByRows,
  kKeptByRows,
  kVisitsByRows
};

enum Arithmetic { kFloats, kBytes, kVnni, kVbmi };

struct Prices {
  int64_t vector_width;
  Arithmetic arithmetic;
  CostTerms dense;
  CostTerms pruned;
};

// What bench/fit_prices prints on an AMD EPYC: for 16 lanes and for bytes in 8 on a Zen 5, and otherwise on a
// Zen 3.
constexpr Prices kPrices[] = {
    {16,
     kFloats,
     {430, 0.696, 1.51, 0.221, 0.64, 9.58},
     {390, 1.07, 1.23, 0, 5.33, 4.89, 1.9, 0.451, 464, 0.24, 3.18, 0.502, 0.293, 0.553}},
    {16,
     kBytes,
     {526, 0.5, 0.358, 5.45, 3.9, 2.43},
     {981, 1.9, 0.664, 8.15, 5.11, 7.49, 9.21, 0.137, 802, 0.135, 2.02, 0.418, 0.101, 1.29}},
    {16,
     kVnni,
     {565, 0.166, 0.345, 2.09, 5.41, 4.28},
     {1110, 2.25, 0.313, 9.26, 6.48, 8.23, 12.7, 0.319, 853, 0.172, 2.38, 0.491, 0.0826, 1.76}},
    {16,
     kVbmi,
     {522, 0.181, 0.3, 1.91, 4.08, 2.41},
     {949, 1.91, 0.133, 7.16, 3.97, 6.11, 10.4, 0.166, 800, 0.106, 2.18, 0.505, 0.0273, 1.05}},
    {8,
     kVnni,
     {292, 0.1, 0.155, 0.0843, 1.83, 0.962},
     {508, 0.97, 0.0287, 6.67, 0, 3.45, 4.31, 0.129, 345, 0.348, 2.22, 0.22}},
    {8,
     kFloats,
     {222, 0.299, 0.871, 2.11, 0.745, 3.27},
     {227, 0.743, 0.43, 4.44, 0.115, 2.81, 1.84, 0.212, 235, 0.953, 2.37, 0.841}},
    {8,
     kBytes,
     {279, 0.282, 0.186, 0.653, 1.48, 0.785},
     {486, 1.09, 0.231, 6.66, 0.4, 3.87, 4.98, 0.078, 359, 0.407, 2, 0.295}},
    {4,
     kFloats,
     {69, 0.239, 0, 0.0211, 0.752, 0.285},
     {65.4, 0.279, 0.126, 1.03, 0, 1.12, 0.73, 0.032, 67.5, 0.281, 0.725, 0.255}},
    {4,
     kBytes,
     {139, 0.0841, 0.124, 0, 2.73, 0.0344},
     {206, 0.357, 0.0717, 3.73, 0, 3.22, 1.47, 0.0112, 127, 0.234, 1.38, 0.309}},
};

/// About how much of the weights comes from memory in each run. Caches hold between 1 and 32 MiB, and to
/// assume a large one favours the dense kernel.
double ColdShare(double bytes) {
  constexpr double kMebibyte = 1 << 20;
  return std::clamp((bytes / kMebibyte - 1) / 31, 0.0, 1.0);
}

double Pieces(int64_t size, int64_t piece) {
  return static_cast<double>(DivideUp(size, piece));
}

CostTerms CountDense(const Kernels& kernels, const ProductWork& work) {
  constexpr int64_t kStripRows = 6;
  // With this many rows, arithmetic hides half of the wait for memory.
  constexpr double kHidingRows = 24;
  const auto rows = static_cast<double>(work.rows);
  const double vectors = Pieces(work.columns, kernels.vector_width);
  const double weights = vectors * static_cast<double>(work.depth);
  CostTerms terms{};
  terms[kDenseCalls] = 1;
  terms[kMultiplyAdds] = rows * weights;
  terms[kWeightLoads] = Pieces(work.rows, kStripRows) * weights;
  terms[kInputs] = rows * Pieces(work.depth, kernels.vector_width);
  terms[kResults] = rows * vectors;
  terms[kColdWeights] =
      weights * ColdShare(static_cast<double>(work.weight_bytes)) / (1 + rows / kHidingRows);
  return terms;
}

CostTerms CountPruned(const Kernels& kernels, const ProductWork& work, double density) {
  const PrunedKernels& own = work.has_bytes ? *kernels.pruned_integer : *kernels.pruned;
  const auto depth = static_cast<double>(work.depth);
  const auto columns = static_cast<double>(work.columns);
  const double blocks = Pieces(work.depth, own.most_block_depth);
  const double kept = density * depth * columns;
  const double visits = columns * (1 + (blocks - 1) * (1 - std::pow(1 - density, depth / blocks)));
  const int64_t last_rows = work.rows % own.tile_rows;
  const int64_t few_rows = last_rows <= own.few_rows ? last_rows : 0;
  const double tiles = Pieces(work.rows - few_rows, own.tile_rows);
  const double vectors = Pieces(work.rows - few_rows, kernels.vector_width);
  const double passes = Pieces(few_rows, own.pass_rows);
  const double growth = work.has_bytes ? 2 : 1.25;  // Each weight that is kept has a byte for its depth.
  CostTerms terms{};
  terms[kColdKept] = kept * ColdShare(static_cast<double>(work.weight_bytes) * density * growth);
  terms[kFewCalls] = few_rows > 0 ? 1 : 0;
  terms[kKeptByPasses] = kept * passes;
  terms[kVisitsByPasses] = visits * passes;
  terms[kElementsByRows] = (depth + columns) * static_cast<double>(few_rows);
  terms[kKeptByRows] = kept * static_cast<double>(few_rows);
  terms[kVisitsByRows] = visits * static_cast<double>(few_rows);
  terms[kPrunedCalls] = tiles;
  terms[kKeptByTiles] = kept * tiles;
  terms[kKeptByVectors] = kept * vectors;
  terms[kVisitsByTiles] = visits * tiles;
  terms[kVisitsByVectors] = visits * vectors;
  terms[kDepthByVectors] = static_cast<double>(RoundUp(work.depth, kernels.vector_width)) * vectors;
  terms[kColumnsByVectors] = static_cast<double>(RoundUp(work.columns, kernels.vector_width)) * vectors;
  return terms;
}

const Prices& PricesOf(const Kernels& kernels, bool has_bytes) {
  const std::string_view isa = kernels.isa;
  const Arithmetic of_bytes = isa.ends_with("vbmi") ? kVbmi : isa.ends_with("vnni") ? kVnni : kBytes;
  const Arithmetic arithmetic = has_bytes ? of_bytes : kFloats;
  return *std::ranges::find_if(kPrices, [&](const Prices& known) {
    return known.vector_width == kernels.vector_width && known.arithmetic == arithmetic;
  });
}

}  // namespace

CostTerms CountWork(const Kernels& kernels, const ProductWork& work) {
  return work.density ? CountPruned(kernels, work, *work.density) : CountDense(kernels, work);
}

double CostOf(const Kernels& kernels, const ProductWork& work) {
  const CostTerms terms = CountWork(kernels, work);
  const Prices& prices = PricesOf(kernels, work.has_bytes);
  return std::inner_product(terms.begin(), terms.end(), (work.density ? prices.pruned : prices.dense).begin(),
                            0.0);
}

std::optional<double> EstimateCost(const Kernels& kernels, const NodeInfo& node, size_t weight_bytes) {
  const std::optional<WeightMatrix> weights = WeightsOf(node);
  const std::optional<Shape> result = node.outputs[0].StaticShape();
  if (!weights || !result) {
    return std::nullopt;
  }
  return CostOf(kernels, {.has_bytes = weights->type != DataType::kFloat32,
                          .rows = result->Elements() / weights->columns,
                          .depth = weights->depth,
                          .columns = weights->columns,
                          .density = IsPruned(node.op) ? std::optional(weights->Density()) : std::nullopt,
                          .weight_bytes = weight_bytes});
}

}  // namespace plait::cpu
