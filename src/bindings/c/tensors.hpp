/// Shapes, tensors and buffers, from C to C++ and back.
#pragma once

#include <span>
#include <vector>

#include "bindings/c/parcel.hpp"

namespace plait::c {

Shape ToShape(const plait_shape& shape);
plait_shape FromShape(const Shape& shape) noexcept;

/// It points where `tensor` does.
TensorView ToView(const plait_tensor& tensor);
/// A result that owns `tensor`.
const plait_tensor* GiveTensor(Tensor tensor);

// Each list fills the first of `room`, which is large enough.
std::span<const TensorView> ToViews(std::span<const plait_tensor> tensors, std::span<TensorView> room);
std::span<OutputBuffer> ToBuffers(std::span<const plait_buffer> buffers, std::span<OutputBuffer> room);
void FromTensors(std::span<const Tensor> tensors, plait_tensor* room) noexcept;

/// Checks a caller's list of buffers, and clears their shapes.
std::span<plait_buffer> ClearBuffers(plait_buffer* buffers, size_t count);
/// Tells the caller the shapes that a run has found.
void CopyShapes(std::span<const OutputBuffer> written, plait_buffer* buffers) noexcept;

}  // namespace plait::c
