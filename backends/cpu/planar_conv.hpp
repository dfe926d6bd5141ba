/// A convolution that reads a picture's channels as planes: see kernels/planar.cpp.
#pragma once

#include "backends/cpu/window.hpp"

namespace plait::cpu {

/// Shorter lines would leave too many lanes idle.
inline constexpr int64_t kLeastPlanarPixels = 24;

/// Whether a convolution with constant weights gains from it.
bool SuitsPlanes(const Offer& offer);

/// Whether the pixels of each of its lines are contiguous.
bool HasPlanes(const PlannedTensor& picture);

/// `packed` is the weights in panels.
void ConvolvePlanes(const Kernels& kernels, const WorkingMemDescriptor& tensors, const SlidingAxis& height,
                    const SlidingAxis& width, const float* packed, const Epilogue& epilogue,
                    const RunContext& context);

}  // namespace plait::cpu
