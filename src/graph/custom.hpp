/// An application's operators, declared like the primitives.
#pragma once

#include <memory>
#include <span>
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

/// Passes have relied on what a shape function said at load, so it must hold in each plan. Both lists have
/// the types of the inputs that are present, and then those of the outputs.
void CheckAgainstLoad(std::span<const ValueType> planned, std::span<const ValueType> at_load, size_t outputs);

/// Adds its declaration to those that a model keeps alive, unless it is among them.
const OpDef& Declare(const std::shared_ptr<const CustomOperator>& custom, CustomOpDefs& declared);

}  // namespace plait
