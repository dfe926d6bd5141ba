/// Holds a model to its Limits. Each of these throws ErrorCode::kOverLimit, with the limit's name.
#pragma once

#include <cstddef>
#include <string_view>

#include <plait/limits.hpp>
#include <plait/value_type.hpp>

namespace plait {

[[noreturn]] void FailOverLimit(std::string_view excess, std::string_view limit, size_t value);

/// `depth` graphs lie around the present one. All that recurses over graphs relies on this.
void CheckNesting(size_t depth, const Limits& limits);
void CheckNodeCount(size_t nodes, const Limits& limits);
/// Its bytes count only once all its sizes are known.
void CheckTensor(const ValueType& type, const Limits& limits);

/// The limits themselves. Throws ErrorCode::kInvalidArgument.
void CheckLimits(const Limits& limits);

}  // namespace plait
