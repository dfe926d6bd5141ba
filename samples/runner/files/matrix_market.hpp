/// Matrix Market files.
#pragma once

#include <string>
#include <string_view>
#include <variant>

#include <plait/sparse.hpp>

namespace plait::runner {

bool IsMatrixMarket(std::string_view text);

/// COO for a file of coordinates, and a dense matrix for an array, with both halves of a symmetric one. The
/// elements are i64 for a file of integers, and otherwise f64.
std::variant<SparseMatrix, Tensor> DecodeMatrixMarket(std::string_view text);

/// As coordinates, sorted and without duplicates.
std::string EncodeMatrixMarket(const SparseView& matrix);

}  // namespace plait::runner
