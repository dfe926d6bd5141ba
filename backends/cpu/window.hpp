/// What convolution and pooling share.
#pragma once

#include "backends/cpu/workload.hpp"
#include "graph/ops/window.hpp"

namespace plait::cpu {

inline SlidingAxis SlidingAxisOf(const WindowAxis& axis) {
  return {axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.pad_begin};
}

struct Taps {
  int64_t first;
  int64_t count;
  int64_t position;  ///< What the first one reads.
};

/// The taps of output `position` that read positions in [low, high).
Taps TapsWithin(const SlidingAxis& axis, int64_t position, int64_t low, int64_t high);

/// A convolution of any kind.
class ConvWorkload : public Workload {
 public:
  ConvWorkload(const Offer& offer, std::string_view family, const float* packed);

  bool OwnsInput(size_t input) const override { return input == 1 && packed_ != nullptr; }
  bool CanOverwrite(size_t input) const final;
  bool AcceptsStrides(size_t input, const PlannedTensor& tensor) const override;

 protected:
  /// The residual's distances between neighbouring images and pixels.
  struct ResidualStrides {
    int64_t image = 0;
    int64_t pixel = 0;
  };

  static ResidualStrides ResidualStridesOf(const WorkingMemDescriptor& tensors);
  Window WindowOf(const WorkingMemDescriptor& tensors) const;
  /// Null if the weights are not constant.
  const float* Packed() const { return packed_; }
  const UnaryFunction& ActivationFunction() const { return activation_; }

 private:
  Attributes attributes_;
  const float* packed_;
  UnaryFunction activation_;
};

}  // namespace plait::cpu
