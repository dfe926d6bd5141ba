/// The functions behind one instruction set's table of integer kernels. integer_table.hpp says what they do.
#pragma once

#include "backends/cpu/kernels/integer_table.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {

void Quantize(const Conversion& job);
void Dequantize(const Conversion& job);
void Pair(const IntegerPair& job);
void LookUp(const uint8_t* x, const uint8_t* table, int64_t count, uint8_t* y);
void PackIntegers(IntegerType type, const AnyMatrix& b, int64_t depth, int64_t columns, int8_t* panels);
int64_t RowBytes(IntegerType type, int64_t depth);
void MultiplyIntegers(const IntegerBlock& block);
void Depthwise(const IntegerWindows& windows, const DepthwiseWeights& weights, const ProductEnd& end);
void MaxPool(const IntegerWindows& windows, void* y);
void AveragePool(const IntegerWindows& windows, const double* divisors, const Rescaling& rescaling, void* y);
void Mean(const void* x, int64_t rows, int64_t stride, int64_t columns, const Rescaling& rescaling, void* y);
void Blend(const IntegerBlend& blend, const Rescaling& rescaling, void* y);

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

#if defined(PLAIT_VNNI_NAMESPACE)
/// Those that an instruction for products of bytes changes.
namespace plait::cpu::PLAIT_VNNI_NAMESPACE {

decltype(PLAIT_ISA_NAMESPACE::PackIntegers) PackIntegers;
decltype(PLAIT_ISA_NAMESPACE::RowBytes) RowBytes;
decltype(PLAIT_ISA_NAMESPACE::MultiplyIntegers) MultiplyIntegers;
decltype(PLAIT_ISA_NAMESPACE::Depthwise) Depthwise;

}  // namespace plait::cpu::PLAIT_VNNI_NAMESPACE
#endif
