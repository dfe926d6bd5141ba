#include "files/npy.hpp"

#include "samples/scratch.hpp"
#include "support/catch.hpp"

namespace plait::runner {
namespace {

using namespace std::string_literals;

std::string Npy(const std::string& dictionary, const std::string& data, char version = 1) {
  const std::string length = static_cast<char>(dictionary.size()) + std::string(version == 1 ? 1 : 3, '\0');
  return "\x93NUMPY"s + version + '\0' + length + dictionary + data;
}

std::string Dictionary(const std::string& type, const std::string& shape,
                       const std::string& fortran = "False") {
  return "{'descr': '" + type + "', 'fortran_order': " + fortran + ", 'shape': " + shape + ", }  \n";
}

TEST_CASE(".npy files of each version and byte order are read") {
  const char version = GENERATE(1, 2, 3);
  const Tensor little = DecodeNpy(Npy(Dictionary("<i2", "(2,)"), "\x01\x02\xff\xff", version), "x");
  CHECK(little.GetShape() == Shape{2});
  CHECK(ElementsOf<int16_t>(little) == std::vector<int16_t>{0x0201, -1});
  const Tensor big = DecodeNpy(Npy(Dictionary(">f4", "()"), "\x3f\xc0\0\0"s, version), "x");
  CHECK(big.GetShape() == Shape{});
  CHECK(ElementsOf<float>(big) == std::vector{1.5F});
}

TEST_CASE("A .npy file in Fortran order becomes row-major") {
  const Tensor tensor = DecodeNpy(Npy(Dictionary("|u1", "(2, 3, 2)", "True"), "agciekbhdjfl"), "x");
  CHECK(std::string(static_cast<const char*>(tensor.Data()), tensor.Bytes()) == "abcdefghijkl");
}

TEST_CASE(".npy headers from other writers are read") {
  const Tensor tensor = DecodeNpy(Npy(R"({"shape":(1L, 2L),"fortran_order":False,"descr":"u1"})", "ab"), "x");
  CHECK(tensor.GetShape() == Shape{1, 2});
  CHECK(DecodeNpy(Npy(Dictionary("<f8", "(0, 3)"), ""), "x").GetShape() == Shape{0, 3});
}

TEST_CASE("A .npy file is written as the format asks") {
  const std::string bytes = EncodeNpy(TensorView::Of("", {2}, std::vector<uint8_t>{'a', 'b'}));
  std::string dictionary = "{'descr': '<u1', 'fortran_order': False, 'shape': (2,)}";
  dictionary.resize(117, ' ');
  CHECK(bytes == Npy(dictionary + '\n', "ab"));
}

TEST_CASE("A bad .npy file is an error that names the cause") {
  const auto check = [](const std::string& bytes, std::string_view cause) {
    test::CheckError(ErrorCode::kInvalidArgument, {cause}, [&] { DecodeNpy(bytes, "x"); });
  };
  check(Npy(Dictionary("<f4", "(2,)"), "1234567"), "takes 8 bytes, but 7");
  check(Npy(Dictionary("<f4", "(1,)"), "12345"), "more than one array");
  check(Npy(Dictionary("<f4", "(1000000000000,)"), ""), "cut short");
  check(Npy(Dictionary("<f4", "(9223372036854775807, 3)"), ""), "does not fit");
  check(Npy(Dictionary("<f4", "(-1,)"), ""), "\"-1\"");
  check(Npy(Dictionary("<f4", "(1,1,1,1,1,1,1,1,1)"), "1234"), "9 axes");
  check(Npy(Dictionary("|O", "(1,)"), ""), "\"|O\"");
  check(Npy(Dictionary("<c8", "(1,)"), "12345678"), "\"<c8\"");
  check(Npy(Dictionary("<f4", "(1,)", "Maybe"), "1234"), "fortran_order");
  check(Npy("{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (1,)}", "1234"), "records");
  check(Npy("{'descr': '<f4', 'fortran_order': False}", "1234"), "no 'shape'");
  check(Npy(Dictionary("<f4", "(1,)"), "1234", 4), "version 4");
  const std::string whole = Npy(Dictionary("<f4", "(1,)"), "1234");
  for (size_t length = 0; length < whole.size(); ++length) {
    check(whole.substr(0, length), length < 6 ? "not a .npy" : "cut short");
  }
}

}  // namespace
}  // namespace plait::runner
