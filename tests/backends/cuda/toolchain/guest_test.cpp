/// What the toolchain leaves alone in its host.
#include <array>
#include <cfenv>
#include <csignal>

#include <fcntl.h>
#include <unistd.h>

#include "backends/cuda/toolchain/toolkits.hpp"
#include "os/float_mode.hpp"
#include "os/process.hpp"

namespace plait::test {
namespace {

/// Each tool, on good input and on bad.
void UseEveryTool() {
  const Toolchain toolchain;
  const std::array parts = {toolchain.Compile(Caller(), kSm80, {.relocatable = true}),
                            toolchain.Compile(Callee(), kSm80, {.relocatable = true})};
  CheckError(kInvalid, {"nothing"}, [&] { toolchain.Compile(Kernel("nothing;"), kSm80); });
  const SharedImage too_large = toolchain.Compile(
      Kernel("__shared__ float s[90000]; s[threadIdx.x] = 1; __syncthreads(); x[0] = s[7];"), kSm80);
  for (const Assembler assembler : {Assembler::kJitLink, Assembler::kPtxas}) {
    const cuda::AssembleOptions options{.assembler = assembler};
    const SharedImage cubin = toolchain.Link(parts, kSm80, options);
    CHECK(Has(toolchain.BundleFatbin({&cubin, 1})->bytes, ".text.triple"));
    CheckError(kInvalid, {"frobnicate"},
               [&] { toolchain.Assemble(Ptx("k", "frobnicate;"), kSm80, options); });
    CheckError(kInvalid, {"too much shared"}, [&] { toolchain.Assemble(*too_large, kSm80, options); });
    CheckError(kInvalid, {"too much shared"}, [&] { toolchain.Link({&too_large, 1}, kSm80, options); });
    CheckError(kInvalid, {"Undefined reference"}, [&] { toolchain.Link({&parts[0], 1}, kSm80, options); });
    CheckError(kInvalid, {"both define"}, [&] {
      toolchain.Link(std::array{parts[1], parts[1]}, kSm80, options);
    });
  }
}

TEST_CASE("the tools leave no file, thread or descriptor behind") {
  const TemporaryFolder folder;
  const ScopedVariable temporary("TMPDIR", folder.Path());
  const ScopedVariable home("HOME", folder.Path());
  const size_t descriptors = FilesIn("/proc/self/fd");
  const size_t threads = FilesIn("/proc/self/task");
  UseEveryTool();
  CHECK(FilesIn(folder.Path()) == 0);
  CHECK(FilesIn("/proc/self/fd") == descriptors);
  CHECK(FilesIn("/proc/self/task") <= threads);
}

TEST_CASE("the tools work in a host that ignores SIGCHLD") {
  const auto handler = std::signal(SIGCHLD, SIG_IGN);
  CHECK_FALSE(os::RunProgram(RealTool("ptxas"), std::array<std::string, 1>{"--version"}, {}).status);
  CHECK_NOTHROW(UseEveryTool());
  const Toolkit toolkit({});
  toolkit.Wrap("ptxas", "printf '\\177ELF' > result; kill -9 $$");
  CheckError(kInvalid, {"the tool's result", "cut short"},
             [&] { Toolchain({.toolkit = toolkit.Path()}).Assemble(Ptx("k"), kSm80); });
  std::signal(SIGCHLD, handler);
}

TEST_CASE("a tool that dies or cannot start is an error") {
  const Toolkit toolkit({});
  const Toolchain toolchain({.toolkit = toolkit.Path()});
  const auto assemble = [&] { toolchain.Assemble(Ptx("k"), kSm80, {.assembler = Assembler::kPtxas}); };
  toolkit.Wrap("ptxas", "echo last words; kill -9 $$");
  CheckError(ErrorCode::kInternal, {"ptxas was ended by signal 9", "last words"}, assemble);
  std::filesystem::permissions(toolkit.Path() / "bin/ptxas", std::filesystem::perms::owner_read);
  CheckError(ErrorCode::kUnsupported, {"ptxas: cannot run", "Permission denied"}, assemble);
  const ScopedVariable temporary("TMPDIR", toolkit.Path() / "absent");
  CheckError(ErrorCode::kFileAccess, {"absent"}, assemble);
}

TEST_CASE("a tool inherits no descriptor and no variable") {
  const Toolkit toolkit({});
  const int descriptor = open((toolkit.Path() / "secret").c_str(), O_CREAT | O_RDONLY, S_IRUSR);
  REQUIRE(descriptor >= 0);
  const ScopedVariable variable("PLAIT_PLANTED", "secret");
  toolkit.Wrap("ptxas", R"({ ls -l /proc/self/fd; env; } > "$toolkit/seen")");
  Toolchain({.toolkit = toolkit.Path()}).Assemble(Ptx("k"), kSm80);
  close(descriptor);
  const std::string seen = ContentOf(toolkit.Path() / "seen");
  CHECK(Has(seen, "/dev/null"));
  CHECK(Has(seen, "TMPDIR="));
  CHECK_FALSE(Has(seen, "secret"));
}

TEST_CASE("the thread's floating-point mode changes no result, and is put back") {
  const Source source = Kernel("x[0] = 1e-30f * 1e-10f; x[1] = 1.0f / 3; x[2] = expf(0.3f); x[3] = 0.7f;");
  const auto build = [&] {
    const Toolchain toolchain;
    return *toolchain.Assemble(*toolchain.Compile(source, kSm80), kSm80);
  };
  const Image expected = build();
  const os::FloatModeScope without_denormals;
  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  const Image built = build();
  const int raised = std::fetestexcept(FE_ALL_EXCEPT);
  CHECK(std::fegetround() == FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  CHECK(raised == 0);
  CHECK(built == expected);
}

/// Runs hidden test cases in a new process, which has loaded nothing yet.
std::string OutputOf(const std::string& test, const os::PrivateFolder& folder) {
  const os::ProgramResult result = os::RunProgram(std::filesystem::canonical("/proc/self/exe"),
                                                  std::vector<std::string>{test, "--out", "report"}, folder);
  INFO(folder.Read("report"));
  CHECK(result.status == 0);
  CHECK(Has(folder.Read("report"), "in 1 test case"));
  return result.output;
}

bool HasLoadedCompiler() {
  const std::string maps = ContentOf("/proc/self/maps");
  return Has(maps, "libnvrtc") || Has(maps, "libnvJitLink");
}

TEST_CASE("child: build with a cache", "[.]") {
  const bool is_cached = std::filesystem::exists("cache");
  const Toolchain toolchain({.toolkit = PLAIT_TOOLKIT, .cache_folder = "cache"});
  CHECK(std::filesystem::exists("cache") == is_cached);
  CHECK_FALSE(HasLoadedCompiler());
  toolchain.Assemble(*toolchain.Compile(Kernel(), kSm80), kSm80);
  CHECK(toolchain.Statistics().disk_hits == (is_cached ? 2 : 0));
  CHECK(HasLoadedCompiler() == !is_cached);
}

TEST_CASE("a process that finds all on disk loads no compiler") {
  const os::PrivateFolder folder;
  OutputOf("child: build with a cache", folder);
  CHECK(FilesIn(folder.Path() / "cache") == 2);
  OutputOf("child: build with a cache", folder);
}

TEST_CASE("child: use every tool", "[.]") {
  const ScopedVariable toolkit("CUDA_HOME", PLAIT_TOOLKIT);
  UseEveryTool();
}

TEST_CASE("the tools print nothing") {
  CHECK(OutputOf("child: use every tool", {}).empty());
}

}  // namespace
}  // namespace plait::test

// nvJitLink 13.0 loses memory of a job that fails, even though the job is destroyed.
// NOLINTBEGIN(*-reserved-*identifier, readability-identifier-naming): LeakSanitizer's names
extern "C" const char* __lsan_default_suppressions() {
  return "leak:libnvJitLink.so\n";
}

extern "C" const char* __lsan_default_options() {
  return "print_suppressions=0";
}
// NOLINTEND(*-reserved-*identifier, readability-identifier-naming)
