// Model::Read and Model::Write on files that are missing, foreign, cut or damaged.
#include <array>
#include <csignal>

#include <sys/resource.h>
#include <sys/stat.h>

#include "formats/examples.hpp"
#include "formats/files.hpp"
#include "support/catch.hpp"

namespace plait::test {
namespace {

using namespace std::string_literals;
using enum ErrorCode;

/// Whether the file loads. If it does not, the error must be one that blames the file.
bool Loads(const std::string& file) {
  try {
    ReadBytes(file).Print();
    return true;
  } catch (const Error& error) {
    INFO(error.what());
    const ErrorCode code = error.Code();
    REQUIRE((code == kMalformedModel || code == kUnsupported || code == kOverLimit || code == kFileAccess));
    REQUIRE(std::string_view(error.what()).starts_with("model in memory: "));
    return false;
  }
}

std::string Flip(std::string file, size_t index, int mask) {
  file[index] = static_cast<char>(file[index] ^ mask);
  return file;
}

constexpr std::array kMasks = {0x01, 0x08, 0x80, 0xff};

TEST_CASE("the format is known by content, not by name") {
  const TemporaryFolder folder;
  const Model imported = Model::Read(folder.Put("model.plait", ExampleOnnx()));
  imported.Write(folder / "model.onnx");
  CHECK(Serialize(Model::Read(folder / "model.onnx")) == Serialize(imported));
}

TEST_CASE("what is not a file is named") {
  const TemporaryFolder folder;
  CheckError(kFileAccess, {"gone.onnx", "No such file"}, [&] { Model::Read(folder / "gone.onnx"); });
  CheckError(kFileAccess, {folder.Path().native(), "a directory"}, [&] { Model::Read(folder.Path()); });
  REQUIRE(mkfifo((folder / "queue").c_str(), 0600) == 0);
  CheckError(kFileAccess, {"queue", "pipe"}, [&] { Model::Read(folder / "queue"); });
}

TEST_CASE("a foreign file is called what it is") {
  struct Case {
    std::string content;
    ErrorCode code;
    const char* cause;
  };
  const std::vector<Case> cases = {
      {"", kMalformedModel, "empty"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", kMalformedModel, "Git LFS"},
      {"\n\n<!DOCTYPE html><html>", kMalformedModel, "web page"},
      {"PK\x03\x04\0\0"s, kUnsupported, "zip archive, such as a PyTorch checkpoint"},
      {"\x80\x02\x8a\n", kUnsupported, "PyTorch checkpoint"},
      {"\x08\x01\0\0\0\0\0\0{\"w\":{}}"s, kUnsupported, "safetensors"},
      {"\x1c\0\0\0TFL3\0\0"s, kMalformedModel, "TFLite file is not a valid flatbuffer"},
      {"BM6\x03\0\0"s, kMalformedModel, "not an ONNX, TFLite or .plait file"},
      {"Entry not found", kMalformedModel, "not an ONNX, TFLite or .plait file"},
  };
  const TemporaryFolder folder;
  for (const Case& foreign : cases) {
    CheckError(foreign.code, {"model.onnx: ", foreign.cause},
               [&] { Model::Read(folder.Put("model.onnx", foreign.content)); });
  }
}

TEST_CASE("an ONNX file cut at any length is refused, unless only its metadata is lost") {
  const std::string file = ExampleOnnx();
  size_t loaded = 0;
  for (size_t length = 0; length < file.size(); ++length) {
    loaded += Loads(file.substr(0, length)) ? 1 : 0;
  }
  CHECK(loaded == 1);
  CheckError(kMalformedModel, {"cut short"}, [&] { ReadBytes(file.substr(0, file.size() / 2)); });
}

TEST_CASE("an ONNX file with any byte changed loads or is refused cleanly") {
  const std::string file = ExampleOnnx();
  for (size_t index = 0; index < file.size(); ++index) {
    for (const int mask : kMasks) {
      CAPTURE(index, mask);
      Loads(Flip(file, index, mask));
    }
  }
}

TEST_CASE("a .plait file that is cut, extended or changed anywhere is refused") {
  const std::string file = Serialize(ReadBytes(ExampleOnnx()));
  for (size_t index = 0; index < file.size(); ++index) {
    CAPTURE(index);
    REQUIRE_FALSE(Loads(file.substr(0, index)));
    REQUIRE_FALSE(Loads(Flip(file, index, 0x10)));
  }
  CheckError(kMalformedModel, {"cut short"}, [&] { ReadBytes(file.substr(0, file.size() - 1)); });
  CheckError(kMalformedModel, {"too long"}, [&] { ReadBytes(file + '\0'); });
  CheckError(kMalformedModel, {"digest"}, [&] { ReadBytes(Flip(file, file.size() - 1, 1)); });
}

TEST_CASE("a changed .plait file with a digest to match loads or is refused cleanly") {
  const std::string file = Serialize(ReadBytes(ExampleOnnx()));
  size_t loaded = 0;
  for (size_t index = 0; index < file.size(); ++index) {
    for (const int mask : kMasks) {
      CAPTURE(index, mask);
      loaded += Loads(Reseal(Flip(file, index, mask))) ? 1 : 0;
    }
  }
  // Otherwise the digest stopped them all, and the reader was not tested.
  CHECK(loaded > file.size() / 10);
}

TEST_CASE("a failed write leaves the older file whole, and nothing beside it") {
  const Model model = ReadBytes(ExampleOnnx());
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.Put("model.plait", "older");

  rlimit usual{};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
  const auto write_to_full_disk = [&] {
    const rlimit tight{.rlim_cur = 100, .rlim_max = usual.rlim_max};
    const auto restore = [handler = std::signal(SIGXFSZ, SIG_IGN)](rlimit* limit) {
      setrlimit(RLIMIT_FSIZE, limit);
      std::signal(SIGXFSZ, handler);
    };
    const std::unique_ptr<rlimit, decltype(restore)> guard(&usual, restore);
    setrlimit(RLIMIT_FSIZE, &tight);
    model.Write(path);
  };
  CheckError(kFileAccess, {"model.plait", "cannot write"}, write_to_full_disk);
  CHECK(ContentOf(path) == "older");
  CHECK(std::distance(std::filesystem::directory_iterator(folder.Path()), {}) == 1);

  CheckError(kFileAccess, {"gone/model.plait", "No such file"},
             [&] { model.Write(folder / "gone/model.plait"); });
  CheckError(kFileAccess, {"a directory"}, [&] { model.Write(folder.Path()); });
}

TEST_CASE("a file that is replaced keeps its permissions") {
  using std::filesystem::perms;
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.Put("model.plait", "older");
  std::filesystem::permissions(path, perms::owner_read | perms::owner_write);
  const Model model = ReadBytes(ExampleOnnx());
  model.Write(path);
  CHECK(ContentOf(path) == Serialize(model));
  CHECK(std::filesystem::status(path).permissions() == (perms::owner_read | perms::owner_write));
}

}  // namespace
}  // namespace plait::test
