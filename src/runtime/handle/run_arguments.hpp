#pragma once

#include <span>
#include <string_view>
#include <vector>

#include <plait/runtime.hpp>

#include "plan/segment.hpp"
#include "runtime/signature.hpp"

namespace plait {

/// The shapes and addresses of a handle's inputs and outputs for one call, in the network's order. The
/// methods for tensors allocate only when they throw.
class RunArguments {
 public:
  RunArguments(const NetworkInfo& info, const Program& program);

  const Frontier& Start() const { return start_; }
  std::byte* AddressOf(const Block& block) const;

  /// From now on the caller gives neither these inputs nor these outputs. It never gives the model's own
  /// state.
  void SetBound(std::span<const size_t> inputs, std::span<const size_t> outputs);
  /// The others.
  const std::vector<size_t>& OpenOutputs() const { return outputs_.open; }

  /// Sets the shapes alone. An input that is left out takes its largest shape, or if it is bound and has
  /// none, keeps the one that it has. A bound input keeps its space.
  void MatchShapes(const InputShapes& given);
  bool HasLargestShapes() const;

  /// Sets the open inputs.
  void MatchInputs(std::span<const TensorView> inputs);
  /// Checks the names of the open inputs alone. Returns each one's place among the network's.
  std::vector<size_t> MatchNames(std::span<const TensorView> inputs);
  void SetInput(size_t input, DataType type, const Shape& shape, SpaceId space, const void* data);
  /// Checks a tensor of the caller's, and sets the input to it.
  void SetInput(size_t input, const TensorView& view);
  void SetInputAddress(size_t input, const void* data) { input_addresses_[input] = data; }
  /// Whether the open outputs stay in the space that computes them. The bound ones always do.
  void SetOutputsStay(bool stay);

  /// Sets the open outputs.
  void MatchOutputs(std::span<OutputBuffer> outputs);
  /// Checks that those buffers hold such results and overlap nothing, and writes the shapes into them.
  void SetOutputShapes(std::span<const PlannedOutput> planned);
  void SetOutputAddress(size_t output, void* data) { output_addresses_[output] = data; }

  /// The spaces of devices in which the caller has given tensors, one bit each.
  uint64_t CallersDevices() const { return callers_devices_; }

  /// Throws if an open input, or one of those buffers, lies in `working`.
  void CheckApartFrom(std::span<const std::byte> working, bool with_buffers) const;

 private:
  struct Ports {
    const std::vector<TensorInfo>& all;
    std::string_view kind;
    std::vector<size_t> open;
    PortIndex index{all, kind};

    void SetBound(std::span<const size_t> bound);
    bool IsOpen(size_t port) const;
    /// Sorts the caller's items into the order of the ports. Those that are left out stay null.
    template <class Item>
    void Match(std::span<Item> items, std::vector<Item*>& matched, bool may_name_bound = false) const;
    template <class Item>
    void RequireAll(const std::vector<Item*>& matched) const;
  };

  /// Where a tensor of the caller's lies.
  struct Extent {
    uintptr_t begin = 0;
    uintptr_t end = 0;
    size_t port = 0;
    bool is_output = false;
  };

  /// Throws if the buffer of an output overlaps another, or an input.
  void CheckOutputsApart();
  SpaceId Locate(std::string_view device, const void* data, size_t bytes, std::string_view kind,
                 std::string_view name);

  const Program& program_;
  Ports inputs_;
  Ports outputs_;
  uint64_t callers_devices_ = 0;
  Frontier start_;
  std::vector<const TensorView*> views_;
  std::vector<OutputBuffer*> buffers_;
  std::vector<const void*> input_addresses_;
  std::vector<void*> output_addresses_;
  std::vector<Extent> extents_;  ///< Room for one of each port.
};

}  // namespace plait
