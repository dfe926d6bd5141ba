/// The functions behind one instruction set's table. table.hpp says what they do.
#pragma once

#include "backends/cpu/kernels/table.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {

void Pack(const Matrix& b, int64_t depth, int64_t columns, float* panels);
void Multiply(const ProductBlock& block, const float* a, int64_t a_stride, int64_t depth);
void Dots(const DotProducts& products);
void Convolve(const ProductBlock& block, const Patches& patches);
void ConvolvePlanar(const PlanarLine& line);
void Slide(const WindowLine& line);
/// The part of Slide() for the usual shapes. False, with nothing done, for others. It only clips.
bool ConvolveDepthwise(const WindowLine& line);
void Unary(const UnaryFunction& function, const Matrix& x, const Destination& y);
void Binary(BinaryOp op, const Matrix& a, const Matrix& b, const Destination& y);
void SoftmaxRows(const float* x, const Destination& y);
void SoftmaxColumns(const float* x, const Destination& y);
void LayerNorm(const float* x, const float* scale, const float* bias, float epsilon, const Destination& y);
void Reduce(const Reduction& reduction);
void ArgMax(const Matrix& x, int64_t rows, int64_t columns, int64_t* positions);
void LstmCell(const float* gates, int64_t hidden, float* c, float* h);
void GruCell(const float* gates, const float* past, int64_t hidden, float* h);
void Interpolate(const float* x, const LinearTap* taps, float weight, bool accumulate, const Destination& y);
void Transpose(const float* x, int64_t x_stride, const Destination& y);
void Widen(HalfType type, const uint16_t* x, float* y, int64_t count);
void Narrow(HalfType type, const float* x, uint16_t* y, int64_t count);
void Fourier(const FourierPass& pass);
void Attend(const AttentionTile& tile);

extern const PrunedKernels kPrunedKernels;
extern const PrunedKernels kPrunedIntegerKernels;
extern const SparseKernels kSparseKernels;
extern const WeightOnlyKernels kWeightOnlyKernels;
extern const WinogradKernels kWinogradKernels;

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE
