/// Files that change after a load, and writes that do not reach their end.
#include "faults/cut_write.hpp"
#include "faults/model_files.hpp"
#include "os/folder.hpp"
#include "support/catch.hpp"
#include "support/rig.hpp"

namespace plait::test {
namespace {

namespace fs = std::filesystem;

bool IsRight(IRuntime& runtime, NetworkId id) {
  return SameBits(runtime.Execute(*runtime.CreateWorkingMemHandle(id), ViewsOf(ModelInputs())),
                  ModelOutputs());
}

/// In place, so that a mapping would see it.
void Spoil(const fs::path& folder, bool truncates) {
  for (const os::FileStatus& file : os::ListFiles(folder)) {
    if (truncates) {
      fs::resize_file(file.path, 0);
    } else {
      std::fstream(file.path, std::ios::in | std::ios::out | std::ios::binary)
          << std::string(file.size, '\x7f');
    }
  }
}

TEST_CASE("overwriting or truncating a model's files after it was read or loaded changes nothing") {
  const std::string name = GENERATE("model.onnx", "external.onnx", "model.tflite", "model.plait");
  const bool truncates = GENERATE(false, true);
  INFO(name << (truncates ? " is truncated" : " is overwritten"));
  const TemporaryFolder folder;
  const fs::path path = WriteModel(folder, name);
  const auto runtime = IRuntime::Create({.cache_folder = folder / "cache"});
  const Model model = Model::Read(path);
  const std::string converted = Serialize(model);
  // ref packs nothing, so it keeps each constant as it is.
  std::vector ids = {runtime->LoadNetwork(path), runtime->LoadNetwork(path, Plainly())};
  if (name == "model.plait") {
    // The model's own file is mapped only while it loads. The second load finds the cache.
    for (const char* backend : {"cpu", "cpu", "ref", "ref"}) {
      ids.push_back(runtime->LoadNetwork(path, {.backends = {backend}, .cache_weights = true}));
    }
  }

  Spoil(folder.Path(), truncates);
  REQUIRE(CodeOf([&] { Model::Read(path); }) == ErrorCode::kMalformedModel);
  ids.push_back(runtime->LoadNetwork(model));
  for (const NetworkId id : ids) {
    CHECK(IsRight(*runtime, id));
  }
  CHECK(Serialize(model) == converted);
}

TEST_CASE("a full disk or a kill during a write leaves the older file whole, or none") {
  const Cut cut = GENERATE(Cut::kFullDisk, Cut::kKill);
  const bool has_older = GENERATE(false, true);
  const Model model = SmallConvNet();
  const std::string whole = Serialize(model);
  const TemporaryFolder folder;
  const fs::path path = has_older ? folder.Put("model.plait", "older") : folder / "model.plait";
  for (const size_t bytes : {size_t{0}, whole.size() / 2, whole.size() - 1}) {
    INFO("at byte " << bytes);
    CHECK(
        WriteIsCut(cut, bytes, [&] { return CodeOf([&] { model.Write(path); }) == ErrorCode::kFileAccess; }));
    CHECK((has_older ? ContentOf(path) == "older" : !fs::exists(path)));
    if (LeavesNothing(cut, folder.Path().c_str())) {
      CHECK(os::ListNames(folder.Path()).size() == (has_older ? 1 : 0));
    }
  }
  model.Write(path);
  CHECK(ContentOf(path) == whole);
}

TEST_CASE("a full disk or a kill while weights are cached leaves the older file whole") {
  const Cut cut = GENERATE(Cut::kFullDisk, Cut::kKill);
  const TemporaryFolder folder;
  const fs::path model = WriteModel(folder, "model.plait");
  const fs::path cache = folder / "cache";
  std::string messages;
  const auto load = [&] {
    const auto runtime = IRuntime::Create(
        {.diagnostics = [&](std::string_view message) { messages += message; }, .cache_folder = cache});
    return IsRight(*runtime, runtime->LoadNetwork(model, {.cache_weights = true}));
  };
  REQUIRE(load());
  const fs::path file = os::ListFiles(cache).at(0).path;
  const std::string whole = ContentOf(file);
  // Only a cache that is of no use is written again.
  std::ofstream(file) << "older";
  for (const size_t bytes : {size_t{0}, whole.size() / 2, whole.size() - 1}) {
    INFO("at byte " << bytes);
    CHECK(WriteIsCut(cut, bytes, [&] { return load() && messages.find("not cached") != std::string::npos; }));
    CHECK(ContentOf(file) == "older");
    if (LeavesNothing(cut, cache.c_str())) {
      CHECK(os::ListNames(cache).size() == 1);
    }
  }
  CHECK(load());
  CHECK(ContentOf(file) == whole);
}

TEST_CASE("a write to a link replaces what it leads to") {
  const Model model = Doubling();
  const TemporaryFolder folder;
  const fs::path target = folder.Put("store/first.plait", "older");
  fs::create_symlink("first.plait", folder / "store/latest");
  fs::create_symlink(folder / "store/latest", folder / "link");
  if (GENERATE(false, true)) {
    fs::remove(target);
  }
  model.Write(folder / "link");
  CHECK(ContentOf(target) == Serialize(model));
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(fs::is_symlink(folder / "store/latest"));
  CHECK(os::ListNames(folder / "store").size() == 2);

  fs::create_symlink("circle", folder / "circle");
  CheckError(ErrorCode::kFileAccess, {"circle", "symbolic links"}, [&] { model.Write(folder / "circle"); });
}

TEST_CASE("a link in the cache's folder leads no write out of it") {
  const TemporaryFolder folder;
  const fs::path model = WriteModel(folder, "model.plait");
  const auto runtime = IRuntime::Create({.cache_folder = folder / "cache"});
  runtime->LoadNetwork(model, {.cache_weights = true});
  const fs::path file = os::ListFiles(folder / "cache").at(0).path;
  const std::string whole = ContentOf(file);
  fs::remove(file);
  fs::create_symlink(folder.Put("precious", "older"), file);
  CHECK(IsRight(*runtime, runtime->LoadNetwork(model, {.cache_weights = true})));
  CHECK(ContentOf(folder / "precious") == "older");
  CHECK(ContentOf(file) == whole);
}

}  // namespace
}  // namespace plait::test
