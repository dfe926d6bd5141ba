/// The compile cache, through the Toolchain.
#include <array>
#include <future>
#include <set>
#include <thread>

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/cuda/toolchain/toolkits.hpp"
#include "faults/cut_write.hpp"

namespace plait::test {
namespace {

namespace fs = std::filesystem;

/// Asks for one thing after another. Each must be compiled anew, and then never again.
class KeyCheck {
 public:
  explicit KeyCheck(const Toolchain& toolchain) : toolchain_(toolchain) {}

  template <class Job>
  SharedImage IsNew(std::string_view what, const Job& job) const {
    INFO(what);
    const size_t before = toolchain_.Statistics().compilations;
    SharedImage image = job();
    CHECK(job() == image);
    CHECK(toolchain_.Statistics().compilations == before + 1);
    return image;
  }

 private:
  const Toolchain& toolchain_;
};

/// Holds ptxas up, for PTX that has the word "slow", until it is opened.
class Gate {
 public:
  explicit Gate(const Toolkit& toolkit) : path_(toolkit.Path()) {
    REQUIRE(mkfifo((path_ / "reached").c_str(), S_IRWXU) == 0);
    REQUIRE(mkfifo((path_ / "opened").c_str(), S_IRWXU) == 0);
    toolkit.Wrap("ptxas", R"(if [ -p "$toolkit/reached" ] && grep -q slow *.ptx; then
                               : > "$toolkit/reached"; : < "$toolkit/opened"; fi)");
  }

  void AwaitTool() const {
    ContentOf(path_ / "reached");
    fs::remove(path_ / "reached");
  }
  void Open() const { const std::ofstream opened(path_ / "opened"); }

 private:
  fs::path path_;
};

TEST_CASE("all that Compile is given is in its key") {
  const Toolchain toolchain;
  std::set<std::string> results;
  Source source{
      {"a.cu", "#include \"a.h\"\n#include \"b.h\"\n" + Kernel("x[0] = kA - kB + __FILE__[0];").main.text},
      {{"a.h", "#ifndef A\n#define A 1\n#endif\nenum { kA = A };"}, {"b.h", "enum { kB = 20 };"}}};
  Capability capability = kSm80;
  cuda::CompileOptions options;
  const auto check = [&](std::string_view what) {
    const SharedImage image =
        KeyCheck(toolchain).IsNew(what, [&] { return toolchain.Compile(source, capability, options); });
    CHECK(results.insert(image->bytes).second);
  };
  check("the first");
  source.main.text += "__device__ int Unused(int x) { return x; } __global__ void other() {}";
  check("the text");
  source.main.name = "z.cu";
  check("the name");
  source.headers[1].text = "enum { kB = 30 };";
  check("a header");
  source.headers.push_back({"c.h", "enum { kB = 40 };"});
  std::swap(source.headers[1].name, source.headers[2].name);
  check("a header's name");
  source.options = {"-DA=5"};
  check("an option");
  capability = {8, 6};
  check("the minor capability");
  capability = kSm90;
  check("the major capability");
  options.architecture_specific = true;
  check("the specific architecture");
  options.relocatable = true;
  check("relocatable");
  // NVRTC 13.0 reads this and makes the same PTX, which another release need not.
  const ScopedVariable flags("NVRTC_APPEND_FLAGS", "-lineinfo");
  KeyCheck(toolchain).IsNew("the environment",
                            [&] { return toolchain.Compile(source, capability, options); });
}

TEST_CASE("all that Assemble, Link and BundleFatbin are given is in their keys") {
  const Toolchain toolchain;
  const KeyCheck check(toolchain);
  const auto assemble = [&](std::string_view what, const Image& ptx, Capability capability,
                            const cuda::AssembleOptions& options) {
    return check.IsNew(what, [&] { return toolchain.Assemble(ptx, capability, options); });
  };
  const SharedImage low = assemble("the first", Ptx("a"), kSm80, {});
  const SharedImage other = assemble("the PTX", Ptx("b"), kSm80, {});
  const SharedImage high = assemble("the capability", Ptx("a"), kSm90, {});
  assemble("the specific architecture", Ptx("a"), kSm90, {.architecture_specific = true});
  assemble("the assembler", Ptx("a"), kSm80, {.assembler = Assembler::kPtxas});
  assemble("the level", Ptx("a"), kSm80, {.optimization = 1});
  assemble("line info", Ptx("a"), kSm80, {.line_info = true});
  assemble("registers", Ptx("a"), kSm80, {.max_registers = 32});
  assemble("flags", Ptx("a"), kSm80, {.flags = {"--fmad=false"}});
  const std::array parts = {assemble("relocatable", Ptx("a"), kSm80, {.relocatable = true}),
                            assemble("another part", Ptx("b"), kSm80, {.relocatable = true})};
  check.IsNew("one part", [&] { return toolchain.Link({&parts[0], 1}, kSm80); });
  check.IsNew("the other part", [&] { return toolchain.Link({&parts[1], 1}, kSm80); });
  check.IsNew("both parts", [&] { return toolchain.Link(parts, kSm80); });
  check.IsNew("a bundle", [&] { return toolchain.BundleFatbin(std::array{low, high}); });
  check.IsNew("its images", [&] { return toolchain.BundleFatbin(std::array{other, high}); });
  check.IsNew("compression", [&] {
    return toolchain.BundleFatbin(std::array{low, high}, {.compress = true});
  });
}

TEST_CASE("another build of a tool has other keys") {
  const Toolkit toolkit({});
  const Toolchain toolchain({.toolkit = toolkit.Path()});
  const auto assemble = [&] { return toolchain.Assemble(Ptx("k"), kSm80); };
  toolkit.Wrap("ptxas", "set -- \"$@\" --fmad=true ");
  const fs::path program = toolkit.Path() / "bin/ptxas";
  const fs::file_time_type time = fs::last_write_time(program);
  const SharedImage first = KeyCheck(toolchain).IsNew("the first", assemble);
  toolkit.Wrap("ptxas", "set -- \"$@\" --fmad=false");
  fs::last_write_time(program, time + std::chrono::seconds(1));
  CHECK(KeyCheck(toolchain).IsNew("the same size", assemble)->bytes != first->bytes);
  toolkit.Wrap("ptxas", "");
  fs::last_write_time(program, time);
  KeyCheck(toolchain).IsNew("the same time", assemble);
}

TEST_CASE("a library that is not the one which made an entry does not find it") {
  const TemporaryFolder folder;
  Toolchain({.cache_folder = folder.Path()}).Compile(Kernel(), kSm80);
  const Toolkit toolkit({});
  std::ofstream(toolkit.Path() / "lib/libnvrtc.so.13") << "not a library";
  CheckError(ErrorCode::kUnsupported, {toolkit.Path().string()}, [&] {
    Toolchain({.toolkit = toolkit.Path(), .cache_folder = folder.Path()}).Compile(Kernel(), kSm80);
  });
}

TEST_CASE("a job that reads files sees each change to them") {
  const TemporaryFolder folder;
  const std::string header = folder / "value.h";
  const std::string kernel = Kernel("((int*)x)[0] = VALUE;").main.text;
  const Toolchain toolchain({.cache_folder = folder / "cache"});
  const auto check = [&](const Source& source) {
    for (const char* value : {"123456", "654321"}) {
      folder.Put("value.h", std::string("#define VALUE ") + value);
      CHECK(Has(toolchain.Compile(source, kSm80)->bytes, value));
    }
  };
  const cuda::SourceFile includer = {"a.cu", "#include <value.h>\n" + kernel};
  check({includer, {}, {"-I" + folder.Path().string()}});
  check({includer, {}, {"--include-path=" + folder.Path().string()}});
  check({{"a.cu", kernel}, {}, {"--pre-include=" + header}});
  check({{"a.cu", kernel}, {}, {"-include=" + header}});
  check({{"a.cu", " # include \"" + header + "\"\n" + kernel}});
  check({{"a.cu", "#/**/include \"" + header + "\"\n" + kernel}});
  check({{"a.cu", "#include FILE\n" + kernel}, {}, {"-DFILE=<" + header + ">"}});
  check({{"a.cu", "#\\\ninclude \"" + header + "\"\n" + kernel}});
  check({includer, {{"value.h", "#include <" + header + ">"}}});
  {
    const ScopedVariable flags("NVRTC_APPEND_FLAGS", "-w -I" + folder.Path().string());
    toolchain.Compile(Kernel(), kSm80);
  }
  const cuda::AssembleOptions options{.assembler = Assembler::kPtxas, .flags = {"--options-file", header}};
  for (const bool has_lines : {false, true}) {
    folder.Put("value.h", has_lines ? "--generate-line-info" : "--fmad=true");
    CHECK(Has(toolchain.Assemble(Ptx("k"), kSm80, options)->bytes, "debug_line") == has_lines);
  }
  CHECK_FALSE(fs::exists(folder / "cache"));
}

TEST_CASE("a job that reads the clock is not kept") {
  const Toolchain toolchain;
  toolchain.Compile(Kernel("x[0] = __TIME__[7];"), kSm80);
  CHECK(toolchain.Statistics().memory_bytes == 0);
}

TEST_CASE("nothing is included from beside the source's name") {
  const TemporaryFolder folder;
  folder.Put("beside.h", "");
  CheckError(kInvalid, {"beside.h"}, [&] {
    Toolchain().Compile({{folder / "a.cu", "#include \"beside.h\""}}, kSm80);
  });
}

TEST_CASE("many threads compile each key once", "[threads]") {
  const Toolchain toolchain;
  std::vector<std::future<SharedImage>> results(12);
  for (size_t index = 0; index < results.size(); ++index) {
    results[index] = std::async(std::launch::async, [&, index] {
      return toolchain.Assemble(
          *toolchain.Compile(Kernel("x[0] = " + std::to_string(index % 3) + ";"), kSm80), kSm90);
    });
  }
  std::set<SharedImage> distinct;
  for (std::future<SharedImage>& result : results) {
    distinct.insert(result.get());
  }
  const cuda::CacheStatistics statistics = toolchain.Statistics();
  CHECK(distinct.size() == 3);
  CHECK(statistics.compilations == 6);
  CHECK(statistics.hits + statistics.waits == 18);
}

TEST_CASE("a slow key holds up only those who want it, and they share its outcome", "[threads]") {
  const bool fails = GENERATE(false, true);
  const Toolkit toolkit({});
  const Gate gate(toolkit);
  const Toolchain toolchain({.toolkit = toolkit.Path(), .cache_folder = toolkit.Path() / "cache"});
  const auto outcome = [&]() -> std::string {
    try {
      return toolchain.Assemble(Ptx("slow", fails ? "frobnicate;" : "ret;"), kSm80)->bytes;
    } catch (const Error& error) {
      return error.what();
    }
  };
  std::array<std::future<std::string>, 3> callers;
  for (std::future<std::string>& caller : callers) {
    caller = std::async(std::launch::async, outcome);
  }
  gate.AwaitTool();
  while (toolchain.Statistics().waits < callers.size() - 1) {
    std::this_thread::yield();
  }
  CHECK(Has(toolchain.Assemble(Ptx("fast"), kSm80)->bytes, ".text.fast"));
  gate.Open();
  for (std::future<std::string>& caller : callers) {
    CHECK(Has(caller.get(), fails ? "frobnicate" : ".text.slow"));
  }
  CHECK(toolchain.Statistics().compilations == 2);
  outcome();
  CHECK(toolchain.Statistics().compilations == (fails ? 3 : 2));
}

TEST_CASE("each cache keeps within its bound, and drops what was used longest ago") {
  const bool on_disk = GENERATE(false, true);
  const TemporaryFolder folder;
  const size_t size = Toolchain().Assemble(Ptx("a"), kSm80)->bytes.size();
  const size_t bound = size * 5 / 2;
  const Toolchain toolchain({.cache_folder = folder.Path(),
                             .memory_cache_bytes = on_disk ? 0 : bound,
                             .disk_cache_bytes = on_disk ? bound : 0});
  const auto compiles = [&](const std::string& name) {
    const size_t before = toolchain.Statistics().compilations;
    CHECK(Has(toolchain.Assemble(Ptx(name), kSm80)->bytes, ".text." + name));
    const cuda::CacheStatistics after = toolchain.Statistics();
    CHECK(after.memory_bytes + after.disk_bytes <= bound);
    return after.compilations != before;
  };
  CHECK(compiles("a"));
  CHECK(compiles("b"));
  CHECK_FALSE(compiles("a"));
  CHECK(compiles("c"));
  CHECK(compiles(std::string(size, 'x')));  // larger than the bound, so it displaces nothing
  CHECK_FALSE(compiles("a"));
  CHECK_FALSE(compiles("c"));
  CHECK(compiles("b"));
  const cuda::CacheStatistics statistics = toolchain.Statistics();
  CHECK((on_disk ? statistics.disk_hits : statistics.hits) == 3);
  CHECK(statistics.memory_bytes == (on_disk ? 0 : 2 * size));
  CHECK(FilesIn(folder.Path()) == (on_disk ? 2 : 0));
}

TEST_CASE("eviction leaves other files alone") {
  const TemporaryFolder folder;
  const std::string digits(32, 'a');
  const std::string large(50000, 'x');
  const std::vector<fs::path> others = {folder.Put("notes.txt", large), folder.Put("mine.cached", large),
                                        folder.Put(digits + ".cached.bak", large),
                                        folder.Put("inner/" + digits + ".cached", large),
                                        folder / (digits + ".cached")};
  fs::create_symlink(others.front(), others.back());
  const Toolchain toolchain({.cache_folder = folder.Path(), .disk_cache_bytes = 5000});
  for (const char* name : {"a", "b", "c"}) {
    toolchain.Assemble(Ptx(name), kSm80);
  }
  CHECK(FilesIn(folder.Path()) == others.size() + 1);
  for (const fs::path& other : others) {
    CHECK(ContentOf(other) == large);
  }
}

TEST_CASE("a damaged entry is compiled again and replaced") {
  const TemporaryFolder folder;
  const auto compilations = [&](const fs::path& cache, const std::string& name) {
    const Toolchain toolchain({.cache_folder = cache});
    CHECK(Has(toolchain.Assemble(Ptx(name), kSm80)->bytes, ".text." + name));
    return toolchain.Statistics().compilations;
  };
  const auto only_entry = [](const fs::path& cache) { return fs::directory_iterator(cache)->path(); };
  CHECK(compilations(folder / "cache", "k") == 1);
  CHECK(compilations(folder / "other", "other") == 1);
  const fs::path entry = only_entry(folder / "cache");
  const std::string whole = ContentOf(entry);
  std::string flipped = whole;
  flipped[whole.size() / 2] ^= 1;
  for (const std::string& damaged :
       {std::string(), whole.substr(0, whole.size() - 1), flipped, whole + "x",
        std::string(whole.size(), '\0'), ContentOf(only_entry(folder / "other"))}) {
    folder.Put("cache" / entry.filename(), damaged);
    CHECK(compilations(folder / "cache", "k") == 1);
    CHECK(ContentOf(entry) == whole);
    CHECK(compilations(folder / "cache", "k") == 0);
  }
}

TEST_CASE("a full disk or a kill while an entry is written leaves the older one whole") {
  const Cut cut = GENERATE(Cut::kFullDisk, Cut::kKill);
  const TemporaryFolder folder;
  const cuda::ToolchainOptions options{.cache_folder = folder.Path()};
  // NVRTC writes no file, so the entry is the only one that grows.
  const auto compile = [&] { return Toolchain(options).Compile(Kernel(), kSm80); };
  const SharedImage expected = compile();
  const fs::path entry = fs::directory_iterator(folder.Path())->path();
  const std::string whole = ContentOf(entry);
  folder.Put(entry.filename(), "older");
  for (const size_t bytes : {size_t{0}, whole.size() - 1}) {
    INFO("at byte " << bytes);
    CHECK(WriteIsCut(cut, bytes, [&] { return *compile() == *expected; }));
    CHECK(ContentOf(entry) == "older");
    if (LeavesNothing(cut, folder.Path().c_str())) {
      CHECK(FilesIn(folder.Path()) == 1);
    }
  }
  CHECK(*compile() == *expected);
  CHECK(ContentOf(entry) == whole);
}

TEST_CASE("a folder that cannot be written is no error") {
  const TemporaryFolder folder;
  // Permissions would not stop root.
  const fs::path cache = GENERATE(false, true) ? folder.Put("file", "") / "cache" : "/proc/self";
  const Toolchain toolchain({.cache_folder = cache});
  KeyCheck(toolchain).IsNew("in memory", [&] { return toolchain.Assemble(Ptx("k"), kSm80); });
  CHECK(toolchain.Statistics().disk_bytes == 0);
}

TEST_CASE("two processes write, read and evict in one folder") {
  const TemporaryFolder folder;
  constexpr size_t kKernels = 12;
  const bool evicts = GENERATE(false, true);
  const cuda::ToolchainOptions options{.cache_folder = folder / "cache",
                                       .memory_cache_bytes = 0,
                                       .disk_cache_bytes = evicts ? 12000U : 1000000U};
  std::vector<Image> expected;
  expected.reserve(kKernels);
  for (size_t index = 0; index < kKernels; ++index) {
    expected.push_back(*Toolchain().Assemble(Ptx("k" + std::to_string(index)), kSm80));
  }
  const auto is_right = [&](const Toolchain& toolchain) noexcept {
    bool right = true;
    for (size_t round = 0; round < 3 * kKernels; ++round) {
      const size_t index = round % kKernels;
      right &= *toolchain.Assemble(Ptx("k" + std::to_string(index)), kSm80) == expected[index];
    }
    return right;
  };
  const pid_t child = fork();
  if (child == 0) {
    _exit(is_right(Toolchain(options)) ? 0 : 1);
  }
  CHECK(is_right(Toolchain(options)));
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child);
  CHECK(status == 0);

  const Toolchain later(options);
  CHECK(later.Statistics().disk_bytes <= options.disk_cache_bytes);
  if (!evicts) {
    CHECK(FilesIn(options.cache_folder) == kKernels);
    CHECK(is_right(later));
    CHECK(later.Statistics().compilations == 0);
  }
}

}  // namespace
}  // namespace plait::test
