#include "backends/cpu/kernels/table.hpp"

#include "backends/cpu/kernels/entries.hpp"
#include "backends/cpu/kernels/integer_entries.hpp"
#include "backends/cpu/kernels/pruned_table.hpp"
#include "backends/cpu/kernels/vector.hpp"

#define PLAIT_QUOTE(text) #text
#define PLAIT_NAME_OF(macro) PLAIT_QUOTE(macro)

namespace plait::cpu::PLAIT_ISA_NAMESPACE {

namespace {

#if PLAIT_VECTOR_WIDTH == 16
constexpr auto kConvolvePlanar = ConvolvePlanar;
#else
constexpr auto kConvolvePlanar = nullptr;
#endif

constexpr IntegerKernels kIntegerKernels{
    .quantize = Quantize,
    .dequantize = Dequantize,
    .pair = Pair,
    .look_up = LookUp,
    .pack = PackIntegers,
    .row_bytes = RowBytes,
    .multiply = MultiplyIntegers,
    .depthwise = Depthwise,
    .max_pool = MaxPool,
    .average_pool = AveragePool,
    .mean = Mean,
    .blend = Blend,
};

#if defined(PLAIT_VNNI_NAMESPACE)
constexpr IntegerKernels kVnniIntegerKernels = [] {
  IntegerKernels kernels = kIntegerKernels;
  kernels.pack = PLAIT_VNNI_NAMESPACE::PackIntegers;
  kernels.row_bytes = PLAIT_VNNI_NAMESPACE::RowBytes;
  kernels.multiply = PLAIT_VNNI_NAMESPACE::MultiplyIntegers;
  kernels.depthwise = PLAIT_VNNI_NAMESPACE::Depthwise;
  return kernels;
}();
#endif

constexpr Kernels kFloatKernels{
    .isa = PLAIT_NAME_OF(PLAIT_ISA_NAMESPACE),
    .vector_width = kWidth,
    .panel_width = kPanelWidth,
    .pack = Pack,
    .multiply = Multiply,
    .dots = Dots,
    .convolve = Convolve,
    .convolve_planar = kConvolvePlanar,
    .slide = Slide,
    .unary = Unary,
    .binary = Binary,
    .softmax_rows = SoftmaxRows,
    .softmax_columns = SoftmaxColumns,
    .layer_norm = LayerNorm,
    .reduce = Reduce,
    .arg_max = ArgMax,
    .lstm_cell = LstmCell,
    .gru_cell = GruCell,
    .interpolate = Interpolate,
    .transpose = Transpose,
    .widen = Widen,
    .narrow = Narrow,
    .fourier = Fourier,
    .attend = Attend,
    .integer = &kIntegerKernels,
    .weight_only = &kWeightOnlyKernels,
    .sparse = &kSparseKernels,
    .pruned = &kPrunedKernels,
    .pruned_integer = &kPrunedIntegerKernels,
    .winograd = &kWinogradKernels,
};

#if PLAIT_VECTOR_WIDTH == 16
ProductBlock OfPairs(ProductBlock block) {
  block.has_pairs = true;
  return block;
}

constexpr Kernels kPairKernels = [] {
  Kernels kernels = kFloatKernels;
  kernels.multiply = [](const ProductBlock& block, const float* a, int64_t a_stride, int64_t depth) {
    Multiply(OfPairs(block), a, a_stride, depth);
  };
  kernels.convolve = [](const ProductBlock& block, const Patches& patches) {
    Convolve(OfPairs(block), patches);
  };
  kernels.winograd = nullptr;
  return kernels;
}();

constexpr Kernels WithPairs(Kernels kernels) {
  kernels.pairs = &kPairKernels;
  return kernels;
}
#endif

}  // namespace

#if defined(PLAIT_STAND_IN_VNNI)
extern constexpr Kernels kKernels = WithPairs(kFloatKernels);
#else
extern constexpr Kernels kKernels = kFloatKernels;
#endif

#if defined(PLAIT_VNNI_NAMESPACE)
extern constexpr Kernels kVnniKernels = [] {
  Kernels kernels = kKernels;
  kernels.isa = PLAIT_NAME_OF(PLAIT_VNNI_NAMESPACE);
  kernels.integer = &kVnniIntegerKernels;
  kernels.pruned_integer = &PLAIT_VNNI_NAMESPACE::kPrunedIntegerKernels;
  return kernels;
}();
#if PLAIT_VECTOR_WIDTH == 16
extern constexpr Kernels kVbmiKernels = [] {
  Kernels kernels = kVnniKernels;
  kernels.isa = "avx512vbmi";
  kernels.pruned_integer = &avx512vbmi::kPrunedIntegerKernels;
  return kernels;
}();
extern constexpr Kernels kBf16Kernels = WithPairs(kVnniKernels);
extern constexpr Kernels kVbmiBf16Kernels = WithPairs(kVbmiKernels);
#endif
#endif

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE
