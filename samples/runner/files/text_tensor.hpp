/// Tensors written as rows of numbers.
#pragma once

#include <optional>
#include <string_view>

#include <plait/tensor.hpp>

#include "errors.hpp"

namespace plait::runner {

enum class TextElements {
  kReals,      ///< f64.
  kIntegers,   ///< i64, or u64 if they need that. 2.0 and 2e3 are integers too.
  kAsWritten,  ///< Integers if all are written as such, and otherwise reals.
};

/// A row of the text is one or more of the last axes of `wanted`, whose kDynamic sizes it settles. With no
/// `wanted` the shape is [rows, columns]. It is an error if several ways to read the text fit.
Tensor DecodeTextTensor(std::string_view text, const std::optional<Shape>& wanted, TextElements elements,
                        const Notify& notify);

}  // namespace plait::runner
