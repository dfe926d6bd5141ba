/// The sparse kernels of one instruction set that live outside sparse.cpp. Each exists for float and double.
#pragma once

#include "backends/cpu/kernels/sparse_table.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {

template <class T>
bool MultiplyRows(const SparseProduct& product, IndexRange rows);
template <class T>
bool MultiplyRowsByVector(const SparseProduct& product, IndexRange rows);
template <class T>
bool MultiplyBlocks(const SparseProduct& product, IndexRange rows);
template <class T>
bool MultiplyColumns(const SparseProduct& product);
template <class T>
void UnifyNans(void* data, int64_t count);
template <class T>
bool Scatter(const ScatteredEntries& list);
template <class T>
void MultiplyPlanes(const SparseProduct& product, IndexRange rows, const void* planes);
template <class T>
void MultiplyPanel(const SparseProduct& product, IndexRange rows, int64_t column, void* scratch);

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE
