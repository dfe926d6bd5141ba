/// Takes a file's bytes all the way to a model's input, as the `plait` command does.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <vector>

#include <plait/sparse.hpp>

#include "inputs/decode.hpp"

namespace plait::runner {

inline void Require(bool holds) {
  if (!holds) {
    std::abort();
  }
}

inline void IgnoreNote(const std::string& /*note*/) {}

/// Any other error is a fault.
template <class Action>
void AllowBadInput(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.Code() != ErrorCode::kInvalidArgument) {
      throw;
    }
  }
}

inline void RequireSound(const Tensor& tensor) {
  Require(tensor.Bytes() == ByteSize(tensor.Type(), tensor.GetShape()));
  if (tensor.Type() == DataType::kBool) {
    const auto* bytes = static_cast<const uint8_t*>(tensor.Data());
    Require(std::all_of(bytes, bytes + tensor.Bytes(), [](uint8_t byte) { return byte <= 1; }));
  }
}

/// The length of the file picks among the kinds of input, which keeps each try short and the seeds plain
/// files.
inline void DecodeAsDenseInput(std::string_view bytes) {
  using enum DataType;
  constexpr Dim kOpen = Dim::Dynamic();
  static const std::vector<TensorInfo> kInputs = [&] {
    std::vector<TensorInfo> inputs = {
        {"x", {kFloat32}},
        {"x", {kFloat16, Dims{kOpen}}},
        {"x", {kFloat64, Dims{kOpen, 1, kOpen, 2}}},
        {"x", {kInt32, Dims{kOpen, kOpen}}},
        {"x", {kUInt64}},
        {"x", {kBool}},
        {"x", {kInt8}},
    };
    inputs.back().quantization = Quantization{{0.5F}, {3}};
    return inputs;
  }();
  const Slot slot{&kInputs[bytes.size() % kInputs.size()]};
  std::vector<Tensor> tensors;
  AllowBadInput([&] { tensors = DecodeInput(bytes, slot, {}, {}, IgnoreNote); });
  for (const Tensor& tensor : tensors) {
    RequireSound(tensor);
    Require(tensor.Type() == slot.info->type.element);
    CheckShape(slot, tensor.GetShape());
  }
}

inline void DecodeAsSparseInput(std::string_view bytes) {
  using enum SparseFormat;
  static const std::vector<std::vector<TensorInfo>> kInputs = [] {
    std::vector<std::vector<TensorInfo>> inputs;
    for (const SparseType& type : std::vector<SparseType>{
             {.layout = {kCsr}},
             {.element = DataType::kInt32, .layout = {kCsc, DataType::kInt64}},
             {.element = DataType::kFloat64, .layout = {kCoo, DataType::kInt64}},
             {.layout = {kBsr, DataType::kInt32, 2, 2}},
             {.layout = {kTwoOfFour}},
         }) {
      GraphBuilder builder;
      SparseOutput(builder, "y", SparseInput(builder, "x", type));
      inputs.push_back(builder.Build().Inputs());
    }
    return inputs;
  }();
  const std::vector<TensorInfo>& ports = kInputs[bytes.size() % kInputs.size()];
  const SparsePort port(ports, "x");
  std::vector<Tensor> parts;
  AllowBadInput([&] { parts = DecodeInput(bytes, {ports.data(), port}, {}, {}, IgnoreNote); });
  if (!parts.empty()) {
    Require(parts.size() == kSparseParts && parts[0].Type() == port.Type().element);
    CheckSparse(port.In(parts));
  }
}

}  // namespace plait::runner
