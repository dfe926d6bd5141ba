#include "runtime/handle/state.hpp"

#include <algorithm>
#include <cstring>

#include "formats/state_file.hpp"
#include "os/pages.hpp"
#include "runtime/signature.hpp"

namespace plait {
namespace {

using ShapeAndElements = std::pair<const Shape&, const void*>;

size_t FindNamed(const std::vector<TensorInfo>& ports, std::string_view name, std::string_view kind) {
  if (name.empty()) {
    Refuse("state needs the name of its {}; the {}s are {}", kind, kind, NamesOf(ports));
  }
  return FindPort(ports, name, 0, kind);
}

}  // namespace

State::State(const LoadedNetwork& network, StateLife life) : network_(&network), life_(life) {
  const NetworkInfo& info = network.info;
  for (const TensorInfo& port : info.state) {
    const Shape shape = port.type.StaticShape().value();
    slots_.push_back({.input = info.inputs.size() + slots_.size(),
                      .output = info.outputs.size() + slots_.size(),
                      .port = &port,
                      .first = {shape},
                      .current = {shape},
                      .is_at_networks_first = true});
  }
}

State::Slot State::CheckBinding(const StateBinding& binding) const {
  if (std::ranges::count(network_->info.state, binding.input, &TensorInfo::name) != 0) {
    Refuse("{} is the model's own state, which is always bound", Quote(binding.input));
  }
  const size_t input = FindNamed(network_->info.inputs, binding.input, "input");
  Slot slot{input, FindNamed(network_->info.outputs, binding.output, "output"),
            &network_->info.inputs[input]};
  for (const Slot& other : slots_) {
    if (other.input == slot.input || other.output == slot.output) {
      Refuse("{} is bound twice", Quote(other.input == slot.input ? binding.input : binding.output));
    }
  }
  const TensorInfo& port = *slot.port;
  if (const ValueType& given = network_->info.outputs[slot.output].type; !MayFeed(given, port.type)) {
    Refuse("output {} is {}, so it cannot be the state of input {}, which is {}", Quote(binding.output),
           ToString(given), Quote(port.name), ToString(port.type));
  }
  if (binding.value) {
    CheckView(*binding.value, "the first value of", port.name);
  }
  const std::optional<Shape> shape = binding.value   ? binding.value->shape
                                     : binding.shape ? binding.shape
                                                     : port.type.StaticShape();
  if (!shape) {
    Refuse("input {} is {}, so its state needs a first shape or a first value", Quote(port.name),
           ToString(port.type));
  }
  if (binding.shape && *binding.shape != *shape) {
    Refuse("the first value of {} is {}, but its first shape is {}", Quote(port.name), ToString(*shape),
           ToString(*binding.shape));
  }
  CheckInput(port, binding.value ? binding.value->type : port.type.element, *shape);
  slot.first.shape = *shape;
  return slot;
}

State State::Bind(State& replaced, const std::vector<StateBinding>& bindings, const Room& room) {
  const LoadedNetwork& network = *replaced.network_;
  State state(network, replaced.life_);
  Account& host = *network.accounts[kHostSpace];
  Amounts needed;
  for (const StateBinding& binding : bindings) {
    const Slot& slot = state.slots_.emplace_back(state.CheckBinding(binding));
    needed.Add(host, BytesOf(slot, slot.first.shape));
    needed.Add(host, binding.value ? binding.value->byte_size : 0);
  }
  for (Slot& slot : replaced.slots_) {
    slot.spare.buffer = {};
  }
  room.claim.SetHoldings({.fixed = network.weight_bytes + replaced.Held()});
  if (!needed.IsEmpty()) {
    room.claim.Cover(needed, room.let_go);
  }
  for (size_t index = 0; index < bindings.size(); ++index) {
    if (const std::optional<TensorView>& value = bindings[index].value) {
      Buffer& first = state.Bound()[index].first.buffer =
          room.claim.Allocate(host, MemoryUse::kState, value->byte_size);
      host.Write(first.Data(), value->data, value->byte_size);
    }
  }
  state.Reset(room);
  return state;
}

void State::TakeOwn(State& replaced) noexcept {
  std::ranges::swap_ranges(Own(), replaced.Own());
}

std::pair<const Account*, const void*> State::Locate(const Slot& slot) const {
  if (slot.is_at_networks_first) {
    return {network_->accounts[kHostSpace], network_->first_state[slot.input - network_->info.inputs.size()]};
  }
  return {slot.current.buffer.GetAccount(), slot.current.buffer.Data()};
}

Amounts State::Held() const {
  Amounts held;
  for (const Slot& slot : slots_) {
    for (const Value* value : {&slot.first, &slot.current, &slot.spare}) {
      if (value->buffer.Bytes() > 0) {
        held.Add(*value->buffer.GetAccount(), value->buffer.Bytes());
      }
    }
  }
  return held;
}

size_t State::Bytes() const {
  size_t bytes = 0;
  for (const Slot& slot : slots_) {
    bytes += slot.first.buffer.Bytes() + slot.current.buffer.Bytes() + slot.spare.buffer.Bytes();
  }
  return bytes;
}

void State::Declare(RunArguments& arguments) const {
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;
  for (const Slot& slot : slots_) {
    inputs.push_back(slot.input);
    outputs.push_back(slot.output);
  }
  arguments.SetBound(inputs, outputs);
}

void State::SetInputs(RunArguments& arguments) const {
  for (const Slot& slot : slots_) {
    const auto [account, data] = Locate(slot);
    arguments.SetInput(slot.input, slot.port->type.element, slot.current.shape,
                       network_->SpaceOf(*account).value(), data);
  }
}

void State::Expect(Slot& slot, const Shape& shape, Account& account, Amounts& missing) {
  const size_t bytes = BytesOf(slot, shape);
  slot.spare.shape = shape;
  if (slot.spare.buffer.GetAccount() != &account || slot.spare.buffer.Bytes() < bytes) {
    slot.spare.buffer = {};
    missing.Add(account, bytes);
  }
}

void State::Provide(Slot& slot, Account& account, Claim& claim, bool may_grow_on) {
  if (slot.spare.buffer.GetAccount() == nullptr) {
    const size_t bytes = BytesOf(slot, slot.spare.shape);
    // Room to spare cannot be reclaimed, so none is taken where the budget is getting tight.
    const bool has_room = !account.budget || account.lasting + 2 * bytes < *account.budget / 2;
    slot.spare.buffer =
        claim.Allocate(account, MemoryUse::kState, bytes, may_grow_on && has_room ? bytes + bytes / 4 : 0);
  }
}

Amounts State::Expect(const Segment& last) {
  Amounts missing;
  for (Slot& slot : slots_) {
    const PlannedOutput& next = last.outputs[slot.output];
    Account& account = *network_->accounts[next.space];
    if (slot.spare.buffer.GetAccount() != &account || slot.spare.shape != next.shape) {
      try {
        CheckInput(*slot.port, slot.port->type.element, next.shape);
      } catch (const Error& error) {
        const std::vector<TensorInfo>& outputs = network_->info.outputs;
        Rethrow(error, slot.output < outputs.size()
                           ? Format("output {} cannot become the state", Quote(outputs[slot.output].name))
                           : "the model's own state cannot change its shape");
      }
      Expect(slot, next.shape, account, missing);
    }
    if (LacksSecondBuffer(slot)) {
      missing.Add(account, BytesOf(slot, next.shape));
    }
  }
  return missing;
}

void State::SetOutputs(const Segment& last, RunArguments& arguments, Claim& claim) {
  for (Slot& slot : slots_) {
    Account& account = *network_->accounts[last.outputs[slot.output].space];
    if (slot.spare.buffer.GetAccount() == nullptr) {
      // What has grown will grow again, as a key-value cache does with each token.
      Provide(slot, account, claim, BytesOf(slot, slot.spare.shape) > BytesOf(slot, slot.current.shape));
    }
    if (LacksSecondBuffer(slot)) {
      slot.current.buffer = claim.Allocate(account, MemoryUse::kState, BytesOf(slot, slot.current.shape));
    }
    arguments.SetOutputAddress(slot.output, slot.spare.buffer.Data());
  }
}

void State::Advance(std::span<Slot> slots) noexcept {
  for (Slot& slot : slots) {
    std::swap(slot.current, slot.spare);
    slot.is_at_networks_first = false;
  }
}

void State::Advance() noexcept {
  if (life_ == StateLife::kHandle) {
    Advance(slots_);
  }
}

void State::Settle() noexcept {
  // State cannot be reclaimed, so an idle handle's would stand in the way of other calls.
  if (life_ == StateLife::kRun && network_->environment->memory->HasBudgets()) {
    for (Slot& slot : slots_) {
      slot.spare.buffer = {};
    }
  }
}

void State::CheckSteady(const Segment& last) const {
  for (const Slot& slot : slots_) {
    const Shape& planned = last.entry.values[slot.input].tensor.shape;
    for (const Shape* shape : {&slot.current.shape, &planned, &last.outputs[slot.output].shape}) {
      if (*shape != slot.first.shape) {
        Fail(ErrorCode::kUnsupported,
             "cannot prepare for real time: the state of {} changes its shape, from {} to {}",
             Quote(slot.port->name), ToString(slot.first.shape), ToString(*shape));
      }
    }
  }
}

void State::TouchPages() const {
  for (const Slot& slot : slots_) {
    for (const Value* value : {&slot.first, &slot.current, &slot.spare}) {
      if (value->buffer.GetAccount() == network_->accounts[kHostSpace]) {
        os::TouchForWriting({value->buffer.Data(), value->buffer.Bytes()});
      }
    }
  }
}

template <class ValueOf>
void State::Assign(std::span<Slot> slots, const ValueOf& value_of, const Room& room) {
  Account& host = *network_->accounts[kHostSpace];
  // A cache that has grown is not to keep its room once it is reset.
  const auto drop_oversized_spare = [&](Slot& slot) {
    if (slot.spare.buffer.Bytes() / 2 > BytesOf(slot, value_of(slot).first)) {
      slot.spare.buffer = {};
    }
  };
  Amounts missing;
  for (Slot& slot : slots) {
    drop_oversized_spare(slot);
    Expect(slot, value_of(slot).first, host, missing);
  }
  if (!missing.IsEmpty()) {
    room.claim.SetHoldings({.fixed = network_->weight_bytes + Held()});
    room.claim.Cover(missing, room.let_go);
  }
  for (Slot& slot : slots) {
    Provide(slot, host, room.claim, /*may_grow_on=*/false);
    const size_t bytes = BytesOf(slot, slot.spare.shape);
    if (const void* elements = value_of(slot).second) {
      host.Write(slot.spare.buffer.Data(), elements, bytes);
    } else {
      std::fill_n(slot.spare.buffer.Data(), bytes, std::byte{0});
    }
  }
  Advance(slots);
  std::ranges::for_each(slots, drop_oversized_spare);
}

void State::Reset(const Room& room) {
  const auto first_of = [](const Slot& slot) {
    return ShapeAndElements(slot.first.shape, slot.first.buffer.Data());
  };
  Assign(Bound(), first_of, room);
  for (Slot& slot : Own()) {
    slot.is_at_networks_first = true;
  }
}

Tensor State::Read(const Slot& slot) const {
  Tensor copy(slot.port->name, slot.port->type.element, slot.current.shape);
  const auto [account, data] = Locate(slot);
  account->Read(copy.Data(), data, copy.Bytes());
  return copy;
}

Tensor State::Read(std::string_view input) const {
  const auto slot = std::ranges::find_if(slots_, [&](const Slot& own) { return own.port->name == input; });
  if (slot == slots_.end()) {
    Refuse("input {} is not bound to state; the handle's state is [{}]", Quote(input),
           Join(slots_, [](const Slot& own) { return Quote(own.port->name); }));
  }
  return Read(*slot);
}

std::vector<std::byte> State::Save() const {
  std::vector<Tensor> copies;
  std::vector<TensorView> views;
  copies.reserve(slots_.size());
  for (const Slot& slot : slots_) {
    const auto [account, address] = Locate(slot);
    const void* data = account->device != nullptr ? copies.emplace_back(Read(slot)).Data() : address;
    views.push_back({slot.port->name, slot.port->type.element, slot.current.shape, data,
                     BytesOf(slot, slot.current.shape)});
  }
  return WriteState(network_->identity, views);
}

void State::Restore(std::span<const std::byte> saved, const Room& room) {
  const std::vector<Tensor> tensors = plait::ReadState(network_->identity, saved);
  const auto find = [&](const Slot& slot) {
    return std::ranges::find(tensors, slot.port->name, &Tensor::Name);
  };
  if (tensors.size() != slots_.size() ||
      std::ranges::any_of(slots_, [&](const Slot& slot) { return find(slot) == tensors.end(); })) {
    Refuse("the saved state is for the inputs [{}], but the handle has bound [{}]",
           Join(tensors, [](const Tensor& tensor) { return Quote(tensor.Name()); }),
           Join(slots_, [&](const Slot& slot) { return Quote(slot.port->name); }));
  }
  for (const Slot& slot : slots_) {
    CheckInput(*slot.port, find(slot)->Type(), find(slot)->GetShape());
  }
  const auto value_of = [&](const Slot& slot) {
    return ShapeAndElements(find(slot)->GetShape(), find(slot)->Data());
  };
  Assign(slots_, value_of, room);
}

}  // namespace plait
