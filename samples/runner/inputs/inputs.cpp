#include "inputs/inputs.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "files/disk.hpp"
#include "files/picture.hpp"
#include "inputs/decode.hpp"
#include "inputs/shapes.hpp"
#include "inputs/slot.hpp"
#include "tensors/elements.hpp"
#include "tensors/matrices.hpp"
#include "tensors/quantization.hpp"
#include "text/format.hpp"
#include "text/parse.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

void ReadFiles(std::vector<Slot>& slots, const NetworkInfo& network, const PictureOptions& options,
               const Notify& notify) {
  bool has_picture = false;
  for (Slot& slot : slots) {
    if (slot.matrix && slot.source && ParseFloat(*slot.source)) {
      FailInput("{} is a sparse matrix, so it takes a file, not a number", slot.Label());
    }
    if (!slot.source || ParseFloat(*slot.source)) {
      continue;
    }
    const std::string bytes = Within(slot.Label(), [&] { return ReadFile(*slot.source); });
    const std::string where = slot.Label() + ", " + Printable(*slot.source);
    const Notify notify_here = [&](const std::string& note) { notify(Format("{}: {}", where, note)); };
    slot.tensors =
        Within(where, [&] { return DecodeInput(bytes, slot, options, network.metadata, notify_here); });
    slot.shape = WholeShape(*slot.info, slot.tensors);
    has_picture = has_picture || IsPicture(bytes);
  }
  if (!has_picture) {
    NoteUnusedOptions(options, notify);
  }
}

std::vector<Slot> Settle(const NetworkInfo& network, const InputOptions& options, const Notify& notify) {
  std::vector<Slot> slots = ParseOptions(network, options);
  ReadFiles(slots, network, options.picture, notify);
  CompleteShapes(slots, notify);
  return slots;
}

/// The run would refuse it too, but only once it has been made.
void CheckSize(const Slot& slot, const Limits& limits) {
  const Shape& shape = slot.shape.value();
  const size_t bytes = ByteSize(slot.info->type.element, slot.matrix ? Shape{shape[2]} : shape);
  if (bytes > limits.tensor_bytes) {
    throw Error(ErrorCode::kOverLimit, Format("the shape {} takes {} bytes, and the limit tensor_bytes is {}",
                                              ToString(shape), bytes, limits.tensor_bytes));
  }
}

template <class T>
Tensor Filled(const Slot& slot, T value) {
  return Within(slot.Label(), [&] {
    Tensor values(slot.info->name, DataTypeOf<T>(), *slot.shape);
    std::ranges::fill(values.As<T>(), value);
    return CastExactly(values.View(), slot.info->type.element);
  });
}

Tensor FilledWithReal(const Slot& slot, double real, const Notify& notify) {
  const Notify notify_here = [&](const std::string& note) { notify(Format("{}: {}", slot.Label(), note)); };
  return Within(slot.Label(), [&] {
    return Quantize(std::vector(slot.shape->Elements(), real), *slot.shape, *slot.info, notify_here);
  });
}

/// Floats are from 0 to 1, and quantised integers from all their range. Other integers are 0 or 1, which
/// suits a mask and any table that they index.
Tensor Random(const Slot& slot, std::mt19937_64& engine) {
  const DataType type = slot.info->type.element;
  Tensor values =
      Within(slot.Label(), [&] { return Tensor(slot.info->name, DataType::kFloat32, *slot.shape); });
  const auto [low, high] = slot.info->quantization ? RangeOf(type) : std::pair(0.0, 1.0);
  for (float& value : values.As<float>()) {
    const double fraction = static_cast<double>(engine() >> 40) * 0x1p-24;
    value = static_cast<float>(IsFloat(type) ? fraction : low + std::floor(fraction * (high - low + 1)));
  }
  return Cast(values.View(), type);
}

void AddRandom(const Slot& slot, std::mt19937_64& engine, std::vector<Tensor>& tensors) {
  if (!slot.matrix) {
    tensors.push_back(Random(slot, engine));
    return;
  }
  Within(slot.Label(), [&] {
    std::vector<Tensor> parts =
        PartsFor(*slot.matrix, RandomMatrix(slot.matrix->Type(), *slot.shape, engine));
    std::ranges::move(parts, std::back_inserter(tensors));
  });
}

}  // namespace

std::vector<Tensor> MakeInputs(const NetworkInfo& network, const InputOptions& options, const Limits& limits,
                               const Notify& notify) {
  std::mt19937_64 engine(options.seed);
  std::vector<Tensor> tensors;
  std::string made_up;
  for (Slot& slot : Settle(network, options, notify)) {
    Within(slot.Label(), [&] { CheckSize(slot, limits); });
    if (!slot.tensors.empty()) {
      std::ranges::move(slot.tensors, std::back_inserter(tensors));
    } else if (!slot.source) {
      AddRandom(slot, engine, tensors);
      made_up += (made_up.empty() ? "" : ", ") + Quoted(slot.info->name);
    } else if (const std::optional<int64_t> integer = ParseInteger(*slot.source)) {
      tensors.push_back(Filled(slot, *integer));
    } else if (slot.info->quantization) {
      tensors.push_back(FilledWithReal(slot, ParseFloat(*slot.source).value(), notify));
    } else {
      tensors.push_back(Filled(slot, ParseFloat(*slot.source).value()));
    }
  }
  if (!made_up.empty()) {
    notify(Format("using random data (seed {}) for {}; -i gives real data", options.seed, made_up));
  }
  return tensors;
}

InputShapes ChooseShapes(const NetworkInfo& network, const InputOptions& options, const Notify& notify) {
  InputShapes shapes;
  for (const Slot& slot : Settle(network, options, notify)) {
    shapes.push_back({slot.info->name, *slot.shape});
  }
  return shapes;
}

void NoteUnusedOptions(const PictureOptions& options, const Notify& notify) {
  std::string unused;
  for (const auto& [name, is_given] : {std::pair{"--mean", !options.mean.empty()},
                                       {"--scale", !options.scale.empty()},
                                       {"--bgr", options.bgr},
                                       {"--raw-pixels", options.is_raw}}) {
    if (is_given) {
      unused += (unused.empty() ? "" : ", ") + std::string(name);
    }
  }
  if (!unused.empty()) {
    notify(Format("no input is a picture, so {} had no effect", unused));
  }
}

std::vector<TensorView> ViewsOf(const std::vector<Tensor>& tensors) {
  std::vector<TensorView> views(tensors.size());
  std::ranges::transform(tensors, views.begin(), &Tensor::View);
  return views;
}

}  // namespace plait::runner
