/// A handle's state as bytes. docs/file-format.md describes them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <plait/tensor.hpp>

namespace plait {

/// `model` is a ModelData::identity.
std::vector<std::byte> WriteState(const std::array<uint8_t, 16>& model, std::span<const TensorView> tensors);

/// `saved` may have any alignment. Throws ErrorCode::kInvalidArgument unless it is a whole saved state of
/// this model, in a format version that this plait reads.
std::vector<Tensor> ReadState(const std::array<uint8_t, 16>& model, std::span<const std::byte> saved);

}  // namespace plait
