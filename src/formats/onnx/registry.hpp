/// The operators of every family, by domain.
#pragma once

#include <string_view>
#include <vector>

#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {

inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

/// ONNX's own domain has an empty name.
std::vector<Operators> FamiliesOf(std::string_view domain);
/// Null if there is none.
const Operator* FindOperator(const NodeProto& node);

}  // namespace plait::onnx
