#include "files/picture.hpp"

#include <cmath>

#include "samples/scratch.hpp"
#include "support/catch.hpp"

namespace plait::runner {
namespace {

using namespace std::string_literals;
using enum PictureFormat;

Picture Decode(const std::string& bytes, int64_t channels) {
  return DecodePicture(bytes, channels, [](const std::string& /*note*/) {});
}

std::vector<long> Rounded(const Picture& picture, float unit = 1) {
  std::vector<long> values;
  values.reserve(picture.pixels.size());
  for (const float pixel : picture.pixels) {
    values.push_back(std::lround(pixel / unit));
  }
  return values;
}

TEST_CASE("Pictures are decoded to colour or grey") {
  const std::string bytes = EncodePicture(GENERATE(kPng, kBmp), 2, 1, {255, 0, 0, 10, 20, 30});
  CHECK(IsPicture(bytes));
  CHECK(Decode(bytes, 3).pixels == std::vector<float>{255, 0, 0, 10, 20, 30});
  CHECK(Rounded(Decode(bytes, 1)) == std::vector<long>{76, 18});
  CHECK(Decode(EncodePicture(kPng, 1, 1, {7}), 3).pixels == std::vector<float>{7, 7, 7});
}

TEST_CASE("Transparent pixels are put on white") {
  CHECK(Rounded(Decode(EncodePicture(kPng, 1, 3, {0, 255, 0, 51, 0, 0}), 1)) ==
        std::vector<long>{0, 204, 255});
}

TEST_CASE("A JPEG is turned as its Exif data say") {
  const std::string stored = EncodePicture(kJpeg, 2, 3, {40, 80, 120, 160, 200, 240});
  const std::vector<std::vector<long>> upright = {
      {1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1}, {4, 5, 6, 1, 2, 3},
      {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3}, {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4},
  };
  const char orientation = GENERATE(1, 2, 3, 4, 5, 6, 7, 8);
  const std::string tiff = GENERATE(true, false)
                               ? "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s + orientation
                               : "II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"s + orientation + '\0';
  const Picture picture = Decode(
      stored.substr(0, 2) + "\xff\xe1\0\x22"s + "Exif\0\0"s + tiff + std::string(6, '\0') + stored.substr(2),
      1);
  CHECK(picture.width == (orientation < 5 ? 3 : 2));
  CHECK(Rounded(picture, 40) == upright[orientation - 1]);
}

TEST_CASE("A picture that is cut short is an error") {
  const std::string whole =
      EncodePicture(GENERATE(kPng, kBmp, kJpeg), 16, 16, std::vector<uint8_t>(16 * 16 * 3, 9));
  for (const size_t length : {size_t{10}, whole.size() / 2, whole.size() - 20}) {
    test::CheckError(ErrorCode::kInvalidArgument, {"the picture"},
                     [&] { Decode(whole.substr(0, length), 3); });
  }
}

// The values are Pillow's, for Image.resize with BILINEAR on a picture of floats.
TEST_CASE("Resizing interpolates, and averages when it shrinks") {
  CHECK(Resize({1, 2, 1, {0, 100}}, 1, 4).pixels == std::vector<float>{0, 25, 75, 100});
  CHECK(Resize({4, 1, 1, {0, 70, 140, 210}}, 2, 1).pixels == std::vector<float>{50, 160});
  // Without antialiasing, no output would see the bright pixel.
  CHECK(Resize({1, 8, 1, {224, 0, 0, 0, 0, 0, 0, 0}}, 1, 2).pixels == std::vector<float>{40, 0});
  const Picture colour{1, 2, 3, {1, 2, 3, 5, 6, 7}};
  CHECK(Resize(colour, 1, 2).pixels == colour.pixels);
  CHECK(Resize(colour, 2, 1).pixels == std::vector<float>{3, 4, 5, 3, 4, 5});
}

}  // namespace
}  // namespace plait::runner
