/// Making a network's input from a picture.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include <plait/tensor.hpp>

#include "errors.hpp"
#include "options.hpp"

namespace plait::runner {

/// Which axes of an input are a picture's. An axis before these is the batch.
struct PictureLayout {
  size_t channel_axis;
  size_t height_axis;  ///< The width's is the next.
};

/// Empty unless the shape has three or four axes, with 1 or 3 channels before or after the height and width.
std::optional<PictureLayout> LayoutOf(const Shape& shape);

/// The sizes of `shape` that are kDynamic come from the picture. Each item of a batch is the same picture.
Tensor PictureInput(std::string_view bytes, const TensorInfo& input, Shape shape,
                    const PictureOptions& options, const std::map<std::string, std::string>& metadata,
                    const Notify& notify);

}  // namespace plait::runner
