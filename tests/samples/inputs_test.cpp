#include "inputs/inputs.hpp"

#include <algorithm>

#include "samples/scratch.hpp"
#include "support/catch.hpp"

namespace plait::runner {
namespace {

using enum DataType;

constexpr Dim kOpen = Dim::Dynamic();

TensorInfo Input(std::string name, DataType type, const Dims& dims) {
  return {std::move(name), {type, dims}};
}

class Inputs : public Scratch {
 public:
  std::vector<Tensor> Make(const InputOptions& options) {
    notes.clear();
    return MakeInputs(network, options, {}, [&](const std::string& note) { notes += note + '\n'; });
  }
  template <class T>
  std::vector<T> First(const InputOptions& options) {
    return ElementsOf<T>(Make(options).at(0));
  }
  std::string Shapes(const InputOptions& options) {
    std::string shapes;
    for (const Tensor& tensor : Make(options)) {
      shapes += ToString(tensor.GetShape());
    }
    return shapes;
  }
  bool Said(std::string_view words) const { return notes.find(words) != std::string::npos; }
  void CheckRefused(const InputOptions& options, std::initializer_list<std::string_view> parts) {
    test::CheckError(ErrorCode::kInvalidArgument, parts, [&] { Make(options); });
  }

  NetworkInfo network;
  std::string notes;
};

TEST_CASE_METHOD(Inputs, "Open sizes get a stated default") {
  network.inputs = {Input("audio", kFloat32, {kOpen, kOpen}), Input("state", kFloat32, {2, kOpen, 4}),
                    Input("image", kUInt8, {kOpen, 3, kOpen, kOpen}), Input("rate", kInt64, {})};
  CHECK(Shapes({}) == "[1,256][2,1,4][1,3,224,224][]");
  CHECK(Said("input \"audio\" is f32[?,?]; using [1,256]"));

  network.inputs = {Input("ids", kInt64, {kOpen, kOpen}), Input("mask", kInt64, {kOpen, kOpen})};
  CHECK(Shapes({}) == "[1,128][1,128]");
  CHECK(Shapes({.shapes = {"mask=2x7"}}) == "[2,7][2,7]");
  CHECK(Said("like \"mask\""));

  network.inputs = {{"x", {kFloat32}}};
  CheckRefused({}, {"--shape x="});
  CHECK(Shapes({.shapes = {"2x3"}}) == "[2,3]");
}

TEST_CASE_METHOD(Inputs, "Random data is seeded, announced, and valid as indices") {
  network.inputs = {Input("ids", kInt32, {64})};
  const std::vector<int32_t> values = First<int32_t>({});
  CHECK(Said("random data (seed 0) for \"ids\""));
  CHECK(std::ranges::min(values) == 0);
  CHECK(std::ranges::max(values) == 1);
  CHECK(First<int32_t>({}) == values);
  CHECK(First<int32_t>({.seed = 1}) != values);
}

TEST_CASE_METHOD(Inputs, "A number fills an input") {
  network.inputs = {Input("a=b", kInt64, {2})};
  CHECK(First<int64_t>({.inputs = {"a=b=9007199254740993"}}) == std::vector<int64_t>(2, 9007199254740993));
  CHECK(notes.empty());
  CheckRefused({.inputs = {"0.5"}}, {"input \"a=b\"", "0.5", "i64"});
}

TEST_CASE_METHOD(Inputs, "Wide arrays are narrowed with a notice, if they fit") {
  network.inputs = {Input("x", kFloat32, {2})};
  CHECK(First<float>({.inputs = {WriteNpy<double>("a.npy", {2}, {0.1, -2})}}) == std::vector{0.1F, -2.0F});
  CHECK(Said("converted from f64 to f32"));
  CheckRefused({.inputs = {WriteNpy<double>("b.npy", {2}, {0, 1e300})}}, {"b.npy", "1e+300", "position 1"});
  CheckRefused({.inputs = {WriteNpy<uint8_t>("c.npy", {2}, {0, 1})}}, {"takes f32", "holds u8"});

  network.inputs = {Input("x", kInt32, {2})};
  CHECK(First<int32_t>({.inputs = {WriteNpy<int64_t>("d.npy", {2}, {-5, INT32_MAX})}}) ==
        std::vector{-5, INT32_MAX});
  CheckRefused({.inputs = {WriteNpy<int64_t>("e.npy", {2}, {0, 1LL << 31})}},
               {"2147483648", "does not fit in i32"});
}

TEST_CASE_METHOD(Inputs, "An empty array is converted whatever its other sizes are") {
  network.inputs = {Input("x", kFloat32, {kOpen, kOpen})};
  CHECK(Shapes({.inputs = {WriteNpy<double>("a.npy", {0, INT64_MAX}, {})}}) == "[0,9223372036854775807]");
}

TEST_CASE_METHOD(Inputs, "Wrong names, shapes and files are refused") {
  network.inputs = {Input("a", kFloat32, {kOpen, 2}), Input("b", kFloat32, {})};
  const std::string file = WriteNpy<float>("a.npy", {1, 2}, {1, 2});
  CheckRefused({.inputs = {"c=" + file}}, {"no input \"c\"", "\"a\", \"b\""});
  CheckRefused({.inputs = {file}}, {"say which input"});
  CheckRefused({.inputs = {"b=1", "b=2"}}, {"twice"});
  CheckRefused({.inputs = {"b=" + file}}, {"input \"b\"", "f32[]", "[1,2]"});
  CheckRefused({.shapes = {"a=1x3"}}, {"f32[?,2]", "[1,3]"});
  CheckRefused({.inputs = {"a=" + file}, .shapes = {"a=4x2"}}, {"[1,2]", "--shape says [4,2]"});
  CheckRefused({.inputs = {"a=" + Write("a.csv", "1,2,3\n")}}, {"a.csv", "1 row(s) of 3", "[?,2]"});
  test::CheckError(ErrorCode::kFileAccess, {"none.npy"},
                   [&] { Make({.inputs = {"a=" + Path("none.npy")}}); });
  test::CheckError(ErrorCode::kFileAccess, {"directory"}, [&] { Make({.inputs = {"a=" + Path("")}}); });
}

TEST_CASE_METHOD(Inputs, "A picture takes its layout, mean and scale from the model, unless they are given") {
  const std::string file = Write("p.png", EncodePicture(PictureFormat::kPng, 1, 2, {255, 0, 51, 10, 20, 30}));
  network.inputs = {Input("x", kFloat32, {kOpen, 3, 1, 2})};
  CHECK(First<float>({.inputs = {file}})[4] == 0.2F);
  CHECK(Said("scale 1/255 (the default --scale)"));

  network.metadata = {{"image.mean", "10,20,30"}, {"image.scale", "0.5"}};
  CHECK(First<float>({.inputs = {file}}) == std::vector<float>{122.5, 0, -10, 0, 10.5, 0});
  CHECK(Said("the model's image.mean"));
  CHECK(First<float>({.inputs = {file}, .picture = {.mean = "0", .scale = "1,1,2", .bgr = true}}) ==
        std::vector<float>{51, 30, 0, 20, 510, 20});
  CheckRefused({.inputs = {file}, .picture = {.mean = "1,2"}}, {"--mean has 2 values", "3 channel"});
  CheckRefused({.inputs = {file}, .picture = {.scale = "1/0"}}, {"--scale", "not a number"});

  network = {.inputs = {Input("x", kUInt8, {2, 2, 1, 3})}};
  CHECK(First<uint8_t>(
            {.inputs = {Write("q.png", EncodePicture(PictureFormat::kPng, 2, 1, {1, 2, 3, 4, 5, 6}))}}) ==
        std::vector<uint8_t>{1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6});

  network.inputs = {Input("x", kFloat32, {kOpen, 1, kOpen, kOpen})};
  CHECK(Shapes({.inputs = {file}}) == "[1,1,32,32]");
  CHECK(Shapes({.inputs = {file}, .shapes = {"1x1x5x7"}}) == "[1,1,5,7]");
  network.inputs = {Input("x", kFloat32, {1, 10})};
  CheckRefused({.inputs = {file}}, {"a picture needs", "f32[1,10]"});
}

}  // namespace
}  // namespace plait::runner
