/// An application's operators, declared like the primitives.
#pragma once

#include <memory>
#include <string_view>

#include <plait/model.hpp>

#include "graph/op.hpp"

namespace plait {

/// Before the name of each, so that no pass takes one for a primitive, today's or a later one.
inline constexpr std::string_view kCustomPrefix = "custom:";

/// Refuses an operator that is null or lacks a part, and two with one name.
void CheckCustomOperators(const CustomOperators& operators);

/// Null if there is none of this name, which has no prefix.
std::shared_ptr<const CustomOperator> FindCustomOperator(const CustomOperators& operators,
                                                         std::string_view name);

/// Null for a primitive.
std::shared_ptr<const CustomOperator> CustomOperatorOf(const OpDef& op);

/// Adds its declaration to those that a model keeps alive, unless it is among them.
const OpDef& Declare(const std::shared_ptr<const CustomOperator>& custom, CustomOpDefs& declared);

}  // namespace plait
