#include "formats/state_file.hpp"

#include <cstring>

#include "core/digest.hpp"
#include "support/catch.hpp"
#include "support/network.hpp"

namespace plait::test {
namespace {

using enum ErrorCode;
using Saved = std::vector<std::byte>;

constexpr Digest kModel = {1, 2, 3};

// Places in a saved state, from docs/file-format.md.
constexpr size_t kVersionAt = 4;
constexpr size_t kDigestAt = 16;
constexpr size_t kModelAt = 32;
constexpr size_t kTensorsAt = 48;

Tensors Example() {
  Tensors tensors;
  tensors.emplace_back("on", DataType::kBool, Shape{1}).As<bool>()[0] = true;
  tensors.emplace_back("cache", kF32, Shape{2, 0, 3});
  tensors.emplace_back(std::string("a\0\xff", 3), kI64, Shape{}).As<int64_t>()[0] = -7;
  std::memset(tensors.emplace_back("", DataType::kInt4, Shape{3}).Data(), 5, 2);
  tensors.push_back(RandomTensor({2, 3}));
  return tensors;
}

Saved ExampleState() {
  return WriteState(kModel, ViewsOf(Example()));
}

/// With one number changed, and a digest to match.
template <class T>
Saved Forged(size_t offset, T value) {
  Saved saved = ExampleState();
  std::memcpy(&saved[offset], &value, sizeof(value));
  const std::span<const std::byte> bytes = saved;
  const Digest digest = DigestOf({{bytes.first(kDigestAt), bytes.subspan(kModelAt)}});
  std::memcpy(&saved[kDigestAt], digest.data(), digest.size());
  return saved;
}

TEST_CASE("saved state keeps names, types, shapes and bits, at any alignment") {
  const Tensors expected = Example();
  const size_t shift = GENERATE(0, 1, 2, 4);
  Saved saved = ExampleState();
  saved.insert(saved.begin(), shift, std::byte{});
  const Tensors tensors = ReadState(kModel, std::span(saved).subspan(shift));
  REQUIRE(SameBits(tensors, expected));
  for (size_t index = 0; index < tensors.size(); ++index) {
    CHECK(tensors[index].Name() == expected[index].Name());
    CHECK(tensors[index].Type() == expected[index].Type());
    CHECK(tensors[index].GetShape() == expected[index].GetShape());
  }
  CHECK(ReadState(kModel, WriteState(kModel, {})).empty());
}

// Hidden, since it takes over 4 GiB.
TEST_CASE("saved state may pass 2 GiB", "[.large]") {
  constexpr int64_t kSize = (int64_t{1} << 31) + 3;
  Tensors tensors;
  tensors.emplace_back("large", DataType::kUInt8, Shape{kSize}).As<uint8_t>().back() = 9;
  tensors.push_back(CountingTensor({3}));
  CHECK(SameBits(ReadState(kModel, WriteState(kModel, ViewsOf(tensors))), tensors));
}

TEST_CASE("state from another model or a newer format is refused") {
  CheckError(kInvalidArgument, {"another model", "01020300", "01020400"}, [] {
    ReadState({1, 2, 4}, ExampleState());
  });
  CheckError(kInvalidArgument, {"format version 2", "reads version 1"},
             [] { ReadState(kModel, Forged(kVersionAt, uint32_t{2})); });
}

TEST_CASE("each cut and each flipped byte of a saved state is refused") {
  Saved saved = ExampleState();
  for (size_t index = 0; index < saved.size(); ++index) {
    CheckError(kInvalidArgument, {"cut short"}, [&] { ReadState(kModel, std::span(saved).first(index)); });
    for (const std::byte mask : {std::byte{0x01}, std::byte{0x80}, std::byte{0xff}}) {
      saved[index] ^= mask;
      CheckError(kInvalidArgument, {index < kVersionAt ? "not a saved state" : "damaged"},
                 [&] { ReadState(kModel, saved); });
      saved[index] ^= mask;
    }
  }
  saved.emplace_back();
  CheckError(kInvalidArgument, {"too long"}, [&] { ReadState(kModel, saved); });
}

TEST_CASE("a saved state is checked even if its digest matches") {
  const auto check = [](const Saved& saved, std::string_view cause) {
    CheckError(kInvalidArgument, {"damaged: tensor 0", cause}, [&] { ReadState(kModel, saved); });
  };
  check(Forged(kTensorsAt, uint32_t{99}), "no element type 99");
  check(Forged(kTensorsAt + 4, UINT32_MAX), "rank");
  check(Forged(kTensorsAt + 8, UINT64_MAX), "more bytes");
  check(Forged(kTensorsAt + 16, int64_t{1} << 50), "more bytes");
  check(Forged(kTensorsAt + 16, int64_t{-2}), "negative");
  check(Forged(kTensorsAt + 26, uint8_t{2}), "neither 0 nor 1");
}

}  // namespace
}  // namespace plait::test
