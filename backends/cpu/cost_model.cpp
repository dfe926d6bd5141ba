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
  // One row has a kernel of its own.
  kRowCalls,
  kRowKept,
  kRowVisits,
  kRowElements
};

enum Arithmetic { kFloats, kBytes, kVnni };

struct Prices {
  int64_t vector_width;
  Arithmetic arithmetic;
  CostTerms dense;
  CostTerms pruned;
};

// What bench/fit_prices prints on an AMD EPYC: for 16 lanes and for VNNI on a Zen 5, and otherwise on a
// Zen 3.
constexpr Prices kPrices[] = {
    {16,
     kFloats,
     {396, 0.596, 1.84, 0.781, 4.32, 11.2},
     {427, 1.15, 1.41, 0, 5.45, 5.2, 4.2, 0.542, 409, 1.56, 2.96, 0}},
    {16,
     kBytes,
     {611, 0.513, 0.351, 5.2, 5.99, 5.28},
     {995, 2.07, 1.16, 2.31, 10.9, 11.7, 10.8, 0.951, 689, 0.331, 7.17, 0}},
    {16,
     kVnni,
     {562, 0.152, 0.424, 2.18, 4.96, 3.51},
     {664, 2.1, 0.163, 2.8, 7.3, 10.6, 13.6, 0.092, 693, 0.311, 7.02, 0}},
    {8,
     kVnni,
     {320, 0.106, 0.144, 0, 3.09, 0.814},
     {481, 1.14, 0, 1.62, 0, 5.49, 9.36, 0.0479, 374, 0.685, 3.92, 1.11}},
    {8,
     kFloats,
     {222, 0.299, 0.871, 2.11, 0.745, 3.27},
     {227, 0.743, 0.43, 4.44, 0.115, 2.81, 1.84, 0.212, 235, 0.953, 2.37, 0.841}},
    {8,
     kBytes,
     {399, 0.301, 0.209, 0.191, 10, 1.03},
     {598, 1.37, 0.251, 4.79, 2.2, 4.35, 5.12, 0.00892, 425, 0.799, 3.88, 1.7}},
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
  const PrunedKernels& own = work.has_bytes ? *kernels.integer->pruned : *kernels.pruned;
  const auto depth = static_cast<double>(work.depth);
  const auto columns = static_cast<double>(work.columns);
  const double blocks = Pieces(work.depth, own.most_block_depth);
  const double kept = density * depth * columns;
  const double visits = columns * (1 + (blocks - 1) * (1 - std::pow(1 - density, depth / blocks)));
  const double tiles = Pieces(work.rows, own.tile_rows);
  const double vectors = Pieces(work.rows, kernels.vector_width);
  const double growth = work.has_bytes ? 2 : 1.25;  // Each weight that is kept has a byte for its depth.
  CostTerms terms{};
  terms[kColdKept] = kept * ColdShare(static_cast<double>(work.weight_bytes) * density * growth);
  // Two or three rows may go one by one too, but are counted as the tile that a transposed result needs.
  if (work.rows == 1) {
    terms[kRowCalls] = 1;
    terms[kRowKept] = kept;
    terms[kRowVisits] = visits;
    terms[kRowElements] = depth + columns;
    return terms;
  }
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
  const Arithmetic arithmetic = !has_bytes                                        ? kFloats
                                : std::string_view(kernels.isa).ends_with("vnni") ? kVnni
                                                                                  : kBytes;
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
