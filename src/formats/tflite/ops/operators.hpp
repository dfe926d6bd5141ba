/// The TFLite operators that plait imports. To add one, add an entry to the table of its family.
#pragma once

#include <span>
#include <string_view>

#include "formats/tflite/node.hpp"

namespace plait::tflite {

struct Operator {
  std::string_view name;
  /// Adds primitives that compute the operator, and returns its outputs.
  Values (*translate)(Node& node);
};

using Operators = std::span<const Operator>;

/// From i64 [axes, 2], all the beginnings and then all the ends.
Value PadList(Node& node, Value pairs);

Operators ActivationOperators();
Operators ArithmeticOperators();
Operators ControlOperators();
Operators IndexingOperators();
Operators LstmOperators();
Operators MovementOperators();
Operators ProductOperators();
Operators ReductionOperators();
Operators RnnOperators();
Operators ShapeOperators();
Operators SignalOperators();
Operators SliceOperators();
Operators SpatialOperators();
Operators SuppressionOperators();
Operators WindowOperators();

// Custom operators.
Operators DetectionOperators();
Operators MediaPipeOperators();
/// For one that File::FindCustom() knows.
Values TranslateCustom(Node& node);

}  // namespace plait::tflite
