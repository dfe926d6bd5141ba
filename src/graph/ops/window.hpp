/// The geometry of convolution and pooling.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include <plait/attributes.hpp>
#include <plait/tensor.hpp>

namespace plait {

inline constexpr size_t kMaxSpatialRank = 3;

/// Tap k of output position o reads input position o * stride - pad_begin + k * dilation.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;  ///< A pool's last window may reach past this too.
};

/// Depth, height and width. An operator with fewer spatial axes has trivial ones in front.
using Window = std::array<WindowAxis, kMaxSpatialRank>;

/// Whether each output position reads just the input position of the same index.
bool IsPointwise(const Window& window);

// For shapes that the operator's shape function has accepted. `auto_pad` is resolved. None allocates.
Window ConvWindow(const Attributes& attributes, const Shape& input, const Shape& weights);
Window PoolWindow(const Attributes& attributes, const Shape& input);
/// The pool of a PooledConv, which reads the result of `conv`.
Window PoolWindowAfter(const Attributes& attributes, const Window& conv);

/// For a Conv and a MaxPool, if one PooledConv can stand for them.
std::optional<Attributes> PooledConvAttributes(const Attributes& conv, const Attributes& pool);

/// The same for a ConvTranspose, where tap k of input position i adds to output position i * stride -
/// pad_begin + k * dilation.
Window TransposedWindow(const Attributes& attributes, const Shape& input, const Shape& weights);
/// All of that but the sizes of the input and the output.
Window TransposedKernel(const Attributes& attributes, const Shape& weights);

}  // namespace plait
