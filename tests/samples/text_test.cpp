#include <sstream>

#include "files/labels.hpp"
#include "files/names.hpp"
#include "files/text_tensor.hpp"
#include "samples/scratch.hpp"
#include "support/catch.hpp"
#include "text/parse.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

using Strings = std::vector<std::string>;

TEST_CASE("What a terminal would obey is escaped") {
  CHECK(Printable("größe 猫") == "größe 猫");
  CHECK(Printable("a\x1b[2J\r\n\x7f") == "a\\x1b[2J\\x0d\\x0a\\x7f");
  CHECK(Printable("a\nb", Newlines::kKeep) == "a\nb");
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

struct Notes {
  /// None at all, if `words` is empty.
  void Check(std::string_view words) const {
    INFO(text);
    CHECK((words.empty() ? text.empty() : text.find(words) != std::string::npos));
  }

  std::string text;
  Notify notify = [this](const std::string& note) { text += note + "\n"; };
};

TEST_CASE("Labels that would be shifted are refused") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"# my labels\ncat\ndog", "\"# my labels\" is a header or a comment, and the 2 row(s) below"},
      {"// pets\n\ncat\ndog", "\"// pets\" is a header"},
      {"id,name\n0,cat\n1,dog", "\"id,name\" is a header"},
      {"# pets\nid,name\n0,cat\n1,dog", "\"id,name\" is a header"},
      {"name;colour\ncat;red\ndog;blue", "too few for 3 classes"},
      {"key,animal\n0,cat\n1,dog", "too few for 3 classes"},
      {"id name\n0 cat\n1 dog", "too few for 3 classes"},
      {"2,bird\n0,cat\n3,dog", "not from 0 or 1 for 3 classes: 1 is missing"},
      {"bird\t1\ncat\t0\ndog\t1", "1 comes twice"},
      {"2: bird\n3: cat\n4: dog", "the least is 2"},
      {"1,dog\n\n0,cat", "there are 2"},
      {"id,name\n2,bird\n0,cat\n3,dog", "1 is missing"},
      {"id,animal\n2,bird\n0,cat\n3,dog", "1 is missing"},
      {"{\"2\": \"bird\",\n\"0\": \"cat\",\n\"1\": \"dog\"}", "it is JSON"},
      {"{2: 'bird',\n0: 'cat',\n1: 'dog'}", "it is JSON"},
      {"[\n\"cat\"\n]", "it is JSON"},
      {"{\"id\": 1}\n{\"id\": 0}\n{\"id\": 2}", "it is JSON"},
      {R"(["cat", "dog", "bird"])", "it is JSON"},
  };
  for (const auto& row : cases) {
    INFO(row.first);
    Notes notes;
    test::CheckError(ErrorCode::kInvalidArgument, {row.second},
                     [&] { LabelsFor(LabelLines(row.first), 3, notes.notify); });
  }
}

TEST_CASE("Labels keep their order unless they are numbered, and a doubt gets a note") {
  struct Case {
    std::string text;
    Strings labels;  ///< The lines, if empty.
    std::string note;
  };
  const Strings pets = {"cat", "dog", "bird"};
  const std::vector<Case> cases = {
      {"cat\ndog\nbird", {}, ""},
      {"1 star\n2 stars\n3 stars", {}, ""},
      {"class 0\nclass 1\nclass 2", {}, ""},
      {"[PAD]\n##ing\n[UNK]", {}, ""},
      {"[\n\"\n]", {}, ""},
      {"#cats\n#dogs\n#birds", {}, ""},
      {"name\ncat\ndog", {}, "\"name\" was taken for class 0"},
      {"#pets\ncat\ndog", {}, "\"#pets\" was taken for class 0"},
      {"Pets:\ncat\ndog", {}, "\"Pets:\" was taken for class 0"},
      {"# pets\nname\ncat\ndog", {"name", "cat", "dog"}, "\"name\" was taken for class 0"},
      {"Pets\n\ncat\ndog", {"Pets", "cat", "dog"}, "stands apart like a title"},
      {"cat\n# birds\nhen", {}, "looks like a comment"},
      {"none\n1 star\n2 stars", {}, "\"none\" was taken for a label"},
      {"3 bird\n1 cat\n2 dog", {}, "in the order of their lines"},
      {"16:9\n4:3\n1:1", {}, "in the order of their lines"},
      {"name,count\ncat,3\ndog,1\nbird,2", pets, "no column is called id or index"},
      {"# name,count\ncat,3\ndog,1\nbird,2", pets, "no column is called id or index"},
      {"count,name,id\n1,bird,2\n2,cat,0\n3,dog,1", pets, "order of the numbers"},
      {"name,Class ID,count\nbird,2,1\ncat,0,2\ndog,1,3", pets, "order of the numbers"},
      {"label,name\n2,bird\n0,cat\n1,dog", pets, "order of the numbers"},
      {",name\n2,bird\n0,cat\n1,dog", pets, "order of the numbers"},
      {"id name\n3 bird\n1 cat\n2 dog", pets, "order of the numbers"},
      {"# my labels\n2 bird\n0 cat\n1 dog", pets, "order of the numbers"},
      {"names:\n  2: bird\n  0: cat\n  1: dog", pets, "order of the numbers"},
  };
  for (const Case& row : cases) {
    INFO(row.text);
    Notes notes;
    const Strings lines = LabelLines(row.text);
    CHECK(LabelsFor(lines, 3, notes.notify).value_or(Strings()) == (row.labels.empty() ? lines : row.labels));
    notes.Check(row.note);
  }
  CHECK(!LabelsFor(LabelLines("animal,count\ncat,3\ndog,1\nbird,2"), 3, Notes().notify));
}

TEST_CASE("Marks between thousands do not cut a number in silence") {
  const std::string text = GENERATE("1,234.50\n2,000.75", "1,000,000\n2,500,000", "1,000", "-12,050", "1 000",
                                    "1 234,50\n2 000,75", "Sales\n999\n1,000");
  const TextElements elements = GENERATE(TextElements::kReals, TextElements::kIntegers);
  INFO(text);
  test::CheckError(ErrorCode::kInvalidArgument, {"is ambiguous", "thousands"}, [&] {
    DecodeTextTensor(text, Shape{kDynamic, kDynamic}, elements, Notes().notify);
  });
}

TEST_CASE("A bad first row of two columns is no header over decimal commas") {
  const std::string first = GENERATE("NA,2", "NA,NA", "#N/A,#N/A", "-,-", "x,2");
  const std::string rest = GENERATE("\n3,4", "\n3,4\n5,6");
  const Shape shape = GENERATE(Shape{kDynamic, 2}, Shape{kDynamic});
  INFO(first << rest);
  test::CheckError(ErrorCode::kInvalidArgument, {"line 1", "is not a number"},
                   [&] { DecodeTextTensor(first + rest, shape, TextElements::kReals, Notes().notify); });
}

TEST_CASE("A note tells of what a table may have lost") {
  struct Case {
    std::string text;
    std::vector<double> values;
    std::string note;
  };
  const std::vector<Case> cases = {
      {"1;000", {1, 0}, ""},
      {"1, 000", {1, 0}, ""},
      {"100,020,003\n007,010,000", {100, 20, 3, 7, 10, 0}, ""},
      {"a,b\n1,050", {1, 50}, "header"},
      {"1,050\n0,5", {1.05, 0.5}, "decimal comma"},
      {"1,234.5\n2,345.5", {1, 234.5, 2, 345.5}, "\"1,234.5\" was read as 2 numbers"},
      {"\n1,2,3\n\n", {1, 2, 3}, ""},
      {"1,2,3\n4,5,6\n,,", {1, 2, 3, 4, 5, 6}, "1 empty or comment line(s)"},
      {"a,b,c\n,,\n1,2,3\n,,\n4,5,6\n,,\n", {1, 2, 3, 4, 5, 6}, "3 empty or comment line(s)"},
      {"\"\"\n1\n2\n\"\"\n", {1, 2}, "2 empty or comment line(s)"},
      {"\t\n1\t2\n", {1, 2}, "1 empty or comment line(s)"},
  };
  for (const Case& row : cases) {
    INFO(row.text);
    Notes notes;
    const Shape shape = {kDynamic, kDynamic};
    CHECK(ElementsOf<double>(DecodeTextTensor(row.text, shape, TextElements::kReals, notes.notify)) ==
          row.values);
    notes.Check(row.note);
  }
}

}  // namespace
}  // namespace plait::runner
