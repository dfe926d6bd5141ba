#include "bindings/c/tensors.hpp"

#include "bindings/c/arguments.hpp"
#include "bindings/c/status.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"

namespace plait::c {
namespace {

static_assert(PLAIT_MAX_RANK == kMaxRank && PLAIT_DYNAMIC == kDynamic &&
              PLAIT_MEMORY_ALIGNMENT == kMemoryAlignment && AreAlike(PLAIT_UINT4, kLastDataType));

DataType ToType(plait_type type) {
  return ToEnum(type, kLastDataType, "the element type");
}

/// It points into `tensor`.
plait_tensor FromTensor(const Tensor& tensor) noexcept {
  return {.name = tensor.Name().c_str(),
          .type = static_cast<plait_type>(tensor.Type()),
          .shape = FromShape(tensor.GetShape()),
          .data = tensor.Data(),
          .byte_size = tensor.Bytes()};
}

}  // namespace

Shape ToShape(const plait_shape& shape) {
  CheckRange(shape.rank, 0, PLAIT_MAX_RANK, "the rank");
  return Shape(std::span(shape.sizes, static_cast<size_t>(shape.rank)));
}

plait_shape FromShape(const Shape& shape) noexcept {
  plait_shape converted{.rank = static_cast<int64_t>(shape.Rank())};
  std::ranges::copy(shape, converted.sizes);
  return converted;
}

TensorView ToView(const plait_tensor& tensor) {
  CheckReserved(tensor.reserved, "plait_tensor");
  return {Text(tensor.name), ToType(tensor.type), ToShape(tensor.shape),
          tensor.data,       tensor.byte_size,    Text(tensor.device)};
}

const plait_tensor* GiveTensor(Tensor tensor) {
  Parcel parcel;
  return parcel.Give(FromTensor(parcel->tensors.emplace_back(std::move(tensor))));
}

std::span<const TensorView> ToViews(std::span<const plait_tensor> tensors, std::span<TensorView> room) {
  size_t index = 0;
  try {
    for (; index < tensors.size(); ++index) {
      room[index] = ToView(tensors[index]);
    }
  } catch (const Error& error) {
    Rethrow(error, Format("inputs[{}]", index));
  }
  return room.first(index);
}

std::span<OutputBuffer> ToBuffers(std::span<const plait_buffer> buffers, std::span<OutputBuffer> room) {
  size_t index = 0;
  try {
    for (; index < buffers.size(); ++index) {
      const plait_buffer& buffer = buffers[index];
      CheckReserved(buffer.reserved, "plait_buffer");
      room[index] = {Text(buffer.name),  ToType(buffer.type), buffer.data, buffer.byte_size, {},
                     Text(buffer.device)};
    }
  } catch (const Error& error) {
    Rethrow(error, Format("outputs[{}]", index));
  }
  return room.first(index);
}

void FromTensors(std::span<const Tensor> tensors, plait_tensor* room) noexcept {
  std::ranges::transform(tensors, room, FromTensor);
}

std::span<plait_buffer> ClearBuffers(plait_buffer* buffers, size_t count) {
  const std::span<plait_buffer> all = Array(buffers, count, "outputs");
  for (plait_buffer& buffer : all) {
    buffer.shape = {};
  }
  return all;
}

void CopyShapes(std::span<const OutputBuffer> written, plait_buffer* buffers) noexcept {
  for (size_t index = 0; index < written.size(); ++index) {
    buffers[index].shape = FromShape(written[index].shape);
  }
}

}  // namespace plait::c

using namespace plait;
using namespace plait::c;

const char* plait_type_name(plait_type type) {
  // The names are literals, so a 0 follows each.
  return type >= 0 && type <= PLAIT_UINT4 ? ToString(static_cast<DataType>(type)).data() : "invalid";
}

plait_status plait_byte_size(plait_type type, const plait_shape* shape, size_t* bytes,
                             const plait_error** error) {
  return Guard(error, [&] {
    size_t& result = Out(bytes, "bytes");
    result = ByteSize(ToType(type), ToShape(Required(shape, "shape")));
  });
}
