/// Buffers in which one element is frequent, stored as a mask and the other elements. docs/file-format.md has
/// the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <plait/tensor.hpp>

#include "core/bytes.hpp"
#include "formats/native/container.hpp"

namespace plait::native {

struct Masking {
  uint64_t elements = 0;
  uint64_t fill = 0;  ///< The bits of those that are left out.
  uint8_t width = 0;  ///< Of each, in bytes.
  bool has_signs = false;
  /// Unless it is 0, this many stored fills take the place of `fill`. They take turns, each for `run`
  /// elements.
  uint64_t fills = 0;
  uint64_t run = 0;
};

struct MaskedBuffer {
  Masking masking;
  std::vector<uint64_t> words;
};

/// Empty unless it saves a quarter or more.
std::optional<MaskedBuffer> Mask(Bytes dense, DataType type, const Shape& shape);

/// Trusts neither `masking` nor `stored`, which is aligned to its words. The result is at most 64 times as
/// large.
SharedBytes Unmask(const Masking& masking, Bytes stored, const ByteSource& source);

}  // namespace plait::native
