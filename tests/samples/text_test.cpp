#include <sstream>

#include "files/names.hpp"
#include "support/catch.hpp"
#include "text/parse.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

using Strings = std::vector<std::string>;

TEST_CASE("What a terminal would obey is escaped") {
  CHECK(Printable("größe 猫") == "größe 猫");
  CHECK(Printable("a\x1b[2J\r\n\x7f") == "a\\x1b[2J\\x0d\\x0a\\x7f");
  CHECK(Printable("a\nb", /*keep_newlines=*/true) == "a\nb");
  CHECK(Printable("\xc2\x9b \xe2\x80\x8f") == "\\u009b \\u200f");
  CHECK(Printable("\x9b \xc0\x9b \xe2\x80") == "\\x9b \\xc0\\x9b \\xe2\\x80");
}

TEST_CASE("File names stay in their folder, and apart") {
  CHECK(SafeFileNames({"../../x", "/etc/x", "-rf", "", "a:0", "a/0", "A_0", "softmax_0.tmp"}) ==
        Strings{"_._.._x", "_etc_x", "_rf", "output", "a_0", "a_0_2", "A_0_3", "softmax_0.tmp"});
  CHECK(SafeFileNames({std::string(1000, 'x')})[0].size() == 100);
}

TEST_CASE("Sizes are parsed with their units") {
  CHECK(ParseSize("1000") == 1000U);
  CHECK(ParseSize("3k") == 3072U);
  CHECK(ParseSize("64M") == size_t{64} << 20);
  CHECK(ParseSize("16777215T") == size_t{16777215} << 40);
  CHECK(!ParseSize(GENERATE("", "G", "-1", "1.5G", "1KB", "16777216T", "18446744073709551616")));
}

TEST_CASE("Shapes are parsed") {
  CHECK(ParseShape("1x128") == Shape{1, 128});
  CHECK(ParseShape("2, 0,3") == Shape{2, 0, 3});
  const std::string bad = GENERATE("", "1x", "1x-1", "1.5", "1x2x3x4x5x6x7x8x9", "99999999999999999999");
  test::CheckError(ErrorCode::kInvalidArgument, {"is not a shape"}, [&] { ParseShape(bad); });
}

TEST_CASE("Sizes and tables are easy to read") {
  CHECK(ReadableBytes(1023) == "1023 B");
  CHECK(ReadableBytes(3 << 19) == "1.50 MiB");
  Table table("lr");
  table.Add({"é", "1"});
  table.Add({"a\n", "22"});
  std::ostringstream out;
  table.Print(out, "");
  CHECK(out.str() == "é       1\na\\x0a  22\n");
}

}  // namespace
}  // namespace plait::runner
