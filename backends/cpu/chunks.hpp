/// Moves chunks of bytes: single elements, or runs of them that stay together.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace plait::cpu {

/// Calls `body(copy)`, where `copy(to, from)` moves this many bytes. A size that the compiler knows is one
/// move instead of a call, and a size near it is two that overlap.
template <class Body>
void WithChunkCopy(int64_t bytes, const Body& body) {
  const auto with_moves_of = [&]<int64_t kSize>(std::integral_constant<int64_t, kSize>) {
    if (bytes == kSize) {
      return body([](std::byte* to, const std::byte* from) { std::memcpy(to, from, kSize); });
    }
    body([last = bytes - kSize](std::byte* to, const std::byte* from) {
      std::memcpy(to, from, kSize);
      std::memcpy(to + last, from + last, kSize);
    });
  };
  switch (std::bit_floor(static_cast<uint64_t>(bytes))) {
    case 0:
      return;
    case 1:
      return with_moves_of(std::integral_constant<int64_t, 1>());
    case 2:
      return with_moves_of(std::integral_constant<int64_t, 2>());
    case 4:
      return with_moves_of(std::integral_constant<int64_t, 4>());
    case 8:
      return with_moves_of(std::integral_constant<int64_t, 8>());
    case 16:
      return with_moves_of(std::integral_constant<int64_t, 16>());
    case 32:
      return with_moves_of(std::integral_constant<int64_t, 32>());
    case 64:
      return with_moves_of(std::integral_constant<int64_t, 64>());
    default:
      return body([bytes](std::byte* to, const std::byte* from) { std::memcpy(to, from, bytes); });
  }
}

/// Copies `count` chunks of `bytes`. Chunk i comes from `source(i)`, and goes `i * to_stride` bytes after
/// `to`.
template <class Source>
void CopyChunks(int64_t count, int64_t bytes, std::byte* to, int64_t to_stride, const Source& source) {
  // Most single elements are of this size, and the loop would cost more than their move.
  if (bytes == sizeof(float)) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(to + i * to_stride, source(i), sizeof(float));
    }
    return;
  }
  WithChunkCopy(bytes, [=](const auto& copy) {
    for (int64_t i = 0; i < count; ++i) {
      copy(to + i * to_stride, source(i));
    }
  });
}

/// The same, from evenly spaced chunks. With a `from_stride` of 0 it fills.
inline void CopyChunks(int64_t count, int64_t bytes, std::byte* to, int64_t to_stride, const std::byte* from,
                       int64_t from_stride) {
  CopyChunks(count, bytes, to, to_stride, [=](int64_t i) { return from + i * from_stride; });
}

}  // namespace plait::cpu
