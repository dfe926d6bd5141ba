#include <cmath>
#include <limits>

#include "core/digest.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"
#include "core/strides.hpp"
#include "support/catch.hpp"
#include "support/network.hpp"

namespace plait::test {
namespace {

uint16_t Encode(DataType type, double value) {
  uint16_t bits = 0;
  StoreFloat(type, &bits, 0, value);
  return bits;
}

int64_t Truncate(DataType type, double value) {
  int64_t storage = 0;
  StoreFloat(type, &storage, 0, value);
  return LoadInt(type, &storage, 0);
}

TEST_CASE("a large digest, which may take wider vectors, is that of xxHash's scalar code") {
  std::vector<std::byte> bytes(size_t{9} << 20);
  for (size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = static_cast<std::byte>(i % 251);
  }
  const std::span<const std::byte> all(bytes);
  const Digest expected = {0x69, 0x7a, 0xd6, 0xfa, 0xde, 0xdd, 0x8b, 0x8e,
                           0x79, 0x8c, 0x37, 0x15, 0x61, 0x06, 0xac, 0x2b};
  CHECK(DigestOf(all) == expected);
  CHECK(DigestOf({{all.first(77), all.subspan(77)}}) == expected);
}

TEST_CASE("every 16-bit float survives a round trip") {
  const DataType type = GENERATE(DataType::kFloat16, DataType::kBFloat16);
  int changed = 0;
  for (uint32_t pattern = 0; pattern <= 0xffff; ++pattern) {
    const auto bits = static_cast<uint16_t>(pattern);
    const double value = LoadFloat(type, &bits, 0);
    changed += !std::isnan(value) && Encode(type, value) != bits ? 1 : 0;
  }
  CHECK(changed == 0);
}

TEST_CASE("16-bit floats round to nearest, ties to even") {
  CHECK(Encode(DataType::kFloat16, 1) == 0x3c00);
  CHECK(Encode(DataType::kFloat16, 1 + 0x1p-11) == 0x3c00);
  CHECK(Encode(DataType::kFloat16, 1 + 3 * 0x1p-11) == 0x3c02);
  CHECK(Encode(DataType::kFloat16, 65519) == 0x7bff);
  CHECK(Encode(DataType::kFloat16, 65520) == 0x7c00);
  CHECK(Encode(DataType::kFloat16, -1e300) == 0xfc00);
  CHECK(Encode(DataType::kFloat16, 0x1p-24) == 0x0001);
  CHECK(Encode(DataType::kFloat16, 0x1p-25) == 0x0000);
  CHECK(Encode(DataType::kFloat16, NAN) == 0x7e00);
  CHECK(Encode(DataType::kBFloat16, -2) == 0xc000);
}

TEST_CASE("floats become integers by truncation, saturating") {
  CHECK(Truncate(DataType::kInt8, -3.9) == -3);
  CHECK(Truncate(DataType::kInt8, 300) == 127);
  CHECK(Truncate(DataType::kUInt8, -1) == 0);
  CHECK(Truncate(DataType::kInt4, -100) == -8);
  CHECK(Truncate(DataType::kInt32, NAN) == 0);
  CHECK(Truncate(DataType::kInt64, 1e30) == std::numeric_limits<int64_t>::max());
}

TEST_CASE("sizes are counted in bits and checked") {
  CHECK(ByteSize(DataType::kInt4, {3}) == 2);
  CHECK(ByteSize(kF32, {2, 0, 5}) == 0);
  CheckError(ErrorCode::kInvalidArgument, {"64 bits"}, [] { ByteSize(kF32, {1LL << 31, 1LL << 31}); });
  CheckError(ErrorCode::kInvalidArgument, {"64 bits"}, [] { ByteSize(kF32, {0, 1LL << 40, 1LL << 40}); });
  CheckError(ErrorCode::kInvalidArgument, {"[2,-3]"}, [] { ByteSize(kF32, {2, -3}); });
  CheckError(ErrorCode::kUnsupported, {"rank 9"}, [] { Shape::Filled(9, 1); });
}

TEST_CASE("a tensor is read only as its own type") {
  Tensor tensor("t", kF32, {2});
  CHECK(FloatsOf(tensor) == Floats{0, 0});
  CheckError(ErrorCode::kInvalidArgument, {"\"t\"", "f32", "i32"}, [&] { tensor.As<int32_t>(); });
}

TEST_CASE("a tensor has its own size, zeros and alignment, from the heap or in pages") {
  constexpr int64_t kFourMebibytes = 1 << 20;
  for (const int64_t count : {kFourMebibytes, kFourMebibytes + 1, kFourMebibytes * 3 / 2}) {
    Tensor tensor("t", kF32, {count});
    const std::span<float> elements = tensor.As<float>();
    CHECK(std::ranges::count(elements, 0.0F) == count);
    CHECK(reinterpret_cast<uintptr_t>(elements.data()) % kMemoryAlignment == 0);
  }
}

TEST_CASE("strided copies follow zero and negative strides") {
  Floats source = {0, 1, 2};
  Floats dense(6);
  CopyToDense({kF32, {2, 3}, {0, -1}, &source[2]}, dense.data());
  CHECK(dense == Floats{2, 1, 0, 2, 1, 0});
}

TEST_CASE("names stay text in messages") {
  CHECK(Quote("a\x1b[2J\n") == R"("a\x1b[2J\x0a")");
  CHECK(Quote("\xc2\x9b \xff è") == R"("\u009b \xff è")");
  CHECK(Quote(std::string(199, 'a') + "è") == Format("\"{}...\"", std::string(199, 'a')));
}

}  // namespace
}  // namespace plait::test
