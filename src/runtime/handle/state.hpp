#pragma once

#include <span>
#include <vector>

#include "runtime/handle/run_arguments.hpp"
#include "runtime/load/network.hpp"
#include "runtime/memory/claim.hpp"

namespace plait {

/// How long what a run leaves in the model's own state counts.
enum class StateLife : uint8_t { kHandle, kRun };

/// The outputs that a handle carries to the inputs of its next run: the model's own state, and then what the
/// caller has bound.
///
/// Each has two buffers. Whatever gives it a new value writes the spare one, and the two change places only
/// once nothing can fail any more. The model's own has no buffers before its first run, which reads the first
/// values among the network's weights.
class State {
 public:
  State(const LoadedNetwork& network, StateLife life);

  /// Where a new value that is not a run's gets its memory.
  struct Room {
    Claim& claim;
    std::function<void()> let_go;  ///< As for Claim::Cover().
  };

  /// With the first values in place. The state that it is to replace keeps its values until then.
  static State Bind(State& replaced, const std::vector<StateBinding>& bindings, const Room& room);
  /// Goes on with the model's own state where `replaced` has got to.
  void TakeOwn(State& replaced) noexcept;

  bool IsEmpty() const { return slots_.empty(); }
  Amounts Held() const;
  size_t Bytes() const;

  /// Tells the arguments which ports are bound.
  void Declare(RunArguments& arguments) const;
  void SetInputs(RunArguments& arguments) const;

  // The steps of a run, given its last segment.
  /// Frees the spare buffers that do not suit it, and returns what their successors need.
  Amounts Expect(const Segment& last);
  void SetOutputs(const Segment& last, RunArguments& arguments, Claim& claim);
  void Advance() noexcept;
  /// At the end of any call.
  void Settle() noexcept;

  /// Throws unless such runs keep the state's shapes.
  void CheckSteady(const Segment& last) const;
  void TouchPages() const;

  void Reset(const Room& room);
  Tensor Read(std::string_view input) const;
  std::vector<std::byte> Save() const;
  void Restore(std::span<const std::byte> saved, const Room& room);

 private:
  struct Value {
    Shape shape;
    Buffer buffer;  ///< It may be larger.
  };
  struct Slot {
    size_t input;
    size_t output;
    const TensorInfo* port;
    Value first;  ///< Without a buffer for zeros.
    Value current;
    Value spare;
    bool is_at_networks_first = false;  ///< Then the buffer of `current`, if it has one, is only room.
  };

  static size_t BytesOf(const Slot& slot, const Shape& shape) {
    return ByteSize(slot.port->type.element, shape);
  }
  std::span<Slot> Own() { return std::span(slots_).first(network_->info.state.size()); }
  std::span<Slot> Bound() { return std::span(slots_).subspan(network_->info.state.size()); }
  /// Where the next run reads it.
  std::pair<const Account*, const void*> Locate(const Slot& slot) const;
  /// Whether a run is to get the buffer for the run after it, which must not allocate.
  bool LacksSecondBuffer(const Slot& slot) const {
    return life_ == StateLife::kHandle && slot.current.buffer.GetAccount() == nullptr;
  }
  static void Advance(std::span<Slot> slots) noexcept;
  Slot CheckBinding(const StateBinding& binding) const;
  /// Gives the spare value this shape, and frees its buffer unless that suits. Adds what it then lacks.
  static void Expect(Slot& slot, const Shape& shape, Account& account, Amounts& missing);
  static void Provide(Slot& slot, Account& account, Claim& claim, bool may_grow_on);
  /// `value_of(slot)` gives a shape and elements on the host, or null for zeros.
  template <class ValueOf>
  void Assign(std::span<Slot> slots, const ValueOf& value_of, const Room& room);
  Tensor Read(const Slot& slot) const;

  const LoadedNetwork* network_;
  StateLife life_;
  std::vector<Slot> slots_;
};

}  // namespace plait
