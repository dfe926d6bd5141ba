/// Sparse inputs and outputs. To the user each is one thing, whose shape is [rows, columns, entries].
#pragma once

#include <random>
#include <span>
#include <vector>

#include <plait/sparse.hpp>

namespace plait::runner {

/// The positions of all ports but the later parts of sparse matrices.
std::vector<size_t> WholePorts(const std::vector<TensorInfo>& ports);

/// The shape of what starts at the first of these tensors, and so at `port`.
Shape WholeShape(const TensorInfo& port, std::span<const Tensor> tensors);

/// With kDynamic for the sizes that are not fixed.
Shape DeclaredShape(const SparseType& type);
/// Makes up what is kDynamic or left out. `order` is for the rows and the columns, if it is known.
Shape CompleteShape(const SparseType& type, Shape shape, std::optional<int64_t> order);

/// The entries are spread evenly. Floats are from 0 to 1, and integers 1.
SparseMatrix RandomMatrix(const SparseType& type, const Shape& shape, std::mt19937_64& engine);

/// The tensors of an input, from a matrix in its layout. The values are converted to its type.
std::vector<Tensor> PartsFor(const SparsePort& port, const SparseMatrix& matrix);

}  // namespace plait::runner
