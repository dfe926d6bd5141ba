#include "inputs/shapes.hpp"

#include <algorithm>

#include "inputs/picture_input.hpp"
#include "tensors/elements.hpp"
#include "tensors/matrices.hpp"
#include "text/format.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

constexpr int64_t kDefaultTokens = 128;
constexpr int64_t kDefaultSamples = 256;  // Enough for one window of a small Fourier transform.
constexpr int64_t kDefaultPictureSide = 224;

/// The first axis is taken for a batch of one, and other unknown sizes for lengths. Where the first axis is
/// longer, as in a recurrent state, the unknown size is the batch.
Shape DefaultShape(Shape shape, DataType type) {
  if (shape.Rank() > 1 && shape[0] == kDynamic) {
    shape[0] = 1;
  }
  const bool is_picture = shape.Rank() == 4 && LayoutOf(shape);
  const int64_t length = IsFloat(type) ? kDefaultSamples : kDefaultTokens;
  const int64_t size = is_picture ? kDefaultPictureSide : shape[0] > 1 ? 1 : length;
  std::ranges::replace(shape, kDynamic, size);
  return shape;
}

/// Inputs that are declared alike, as token ids and their mask are, usually have one shape.
const Slot* FindTwin(const std::vector<Slot>& slots, const Shape& declared) {
  const auto twin = std::ranges::find_if(
      slots, [&](const Slot& slot) { return slot.shape && !slot.matrix && DeclaredShape(slot) == declared; });
  return twin != slots.end() ? &*twin : nullptr;
}

/// The size along which a network's sparse matrices are likely to be multiplied: the columns of one, or else
/// the first axis of a dense input.
std::optional<int64_t> FindOrder(const std::vector<Slot>& slots) {
  for (const size_t axis : {1, 0}) {
    for (const Slot& slot : slots) {
      const Shape shape = slot.shape.value_or(DeclaredShape(slot).value_or(Shape()));
      if (slot.matrix.has_value() == (axis == 1) && shape.Rank() > axis && shape[axis] != kDynamic) {
        return shape[axis];
      }
    }
  }
  return std::nullopt;
}

/// Returns their order, if there are any.
std::optional<int64_t> CompleteMatrixShapes(std::vector<Slot>& slots, const Notify& notify) {
  std::optional<int64_t> order;
  for (Slot& slot : slots) {
    if (slot.matrix) {
      const SparseType& type = slot.matrix->Type();
      const Shape given = slot.shape.value_or(runner::DeclaredShape(type));
      slot.shape = CompleteShape(type, given, FindOrder(slots));
      order = FindOrder(slots);
      if (slot.shape != given) {
        notify(Format("{} is {}; using {} as its rows, columns and entries (--shape sets others)",
                      slot.Label(), ToString(type), ToString(*slot.shape)));
      }
    }
  }
  return order;
}

}  // namespace

void CompleteShapes(std::vector<Slot>& slots, const Notify& notify) {
  const std::optional<int64_t> order = CompleteMatrixShapes(slots, notify);
  for (Slot& slot : slots) {
    slot.shape = slot.shape ? slot.shape : slot.info->type.StaticShape();
    if (slot.shape) {
      continue;
    }
    std::optional<Shape> declared = DeclaredShape(slot);
    if (!declared) {
      FailInput("the model does not say what shape {} has; give it, as in --shape {}=1x128", slot.Label(),
                Printable(slot.info->name));
    }
    const Slot* twin = FindTwin(slots, *declared);
    if (order && (*declared)[0] == kDynamic) {
      (*declared)[0] = *order;
    }
    slot.shape = twin != nullptr ? *twin->shape : DefaultShape(*declared, slot.info->type.element);
    notify(Format("{} is {}; using {}{}", slot.Label(), ToString(slot.info->type), ToString(*slot.shape),
                  twin != nullptr ? ", like " + Quoted(twin->info->name) : " (--shape sets another)"));
  }
}

}  // namespace plait::runner
