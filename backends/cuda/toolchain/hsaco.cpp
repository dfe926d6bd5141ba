/// A bundle is a magic string and a count, a table of offsets, sizes and names, and then the code.
#include <set>

#include "backends/cuda/toolchain/image.hpp"
#include "core/arithmetic.hpp"
#include "core/fail.hpp"

namespace plait::cuda {
namespace {

constexpr std::string_view kMagic = "__CLANG_OFFLOAD_BUNDLE__";
/// It has no code, but readers of bundles insist on one.
constexpr std::string_view kHostEntry = "host-x86_64-unknown-linux";
constexpr std::string_view kDevicePrefix = "hipv4-amdgcn-amd-amdhsa--";
/// As clang aligns them for HIP, whose runtime maps them from the file.
constexpr size_t kAlignment = 4096;

void AppendNumber(std::string& bytes, uint64_t number) {
  for (int shift = 0; shift < 64; shift += 8) {
    bytes.push_back(static_cast<char>(number >> shift));
  }
}

void AppendEntry(std::string& table, size_t offset, size_t size, std::string_view name) {
  AppendNumber(table, offset);
  AppendNumber(table, size);
  AppendNumber(table, name.size());
  table += name;
}

void CheckObjects(std::span<const CodeObject> objects) {
  if (objects.empty()) {
    Fail(ErrorCode::kInvalidArgument, "there are no code objects to bundle");
  }
  std::set<std::string_view> targets;
  for (const CodeObject& object : objects) {
    const std::string& target = object.target;
    if (!target.starts_with("gfx") || target == "gfx" ||
        target.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789:+-") != std::string::npos) {
      Fail(ErrorCode::kInvalidArgument, "{} is not an AMD target such as \"gfx90a\"", Quote(target));
    }
    if (!targets.insert(target).second) {
      Fail(ErrorCode::kInvalidArgument, "there are two code objects for {}", target);
    }
    try {
      CheckCodeObject(object.bytes);
    } catch (const Error& error) {
      Rethrow(error, "the code object for " + target);
    }
  }
}

}  // namespace

std::string BundleHsaco(std::span<const CodeObject> objects) {
  CheckObjects(objects);
  constexpr size_t kEntrySize = 3 * sizeof(uint64_t);
  size_t offset = kMagic.size() + sizeof(uint64_t) + kEntrySize + kHostEntry.size();
  for (const CodeObject& object : objects) {
    offset += kEntrySize + kDevicePrefix.size() + object.target.size();
  }
  std::string bundle(kMagic);
  AppendNumber(bundle, objects.size() + 1);
  AppendEntry(bundle, RoundUp(offset, kAlignment), 0, kHostEntry);
  for (const CodeObject& object : objects) {
    offset = RoundUp(offset, kAlignment);
    AppendEntry(bundle, offset, object.bytes.size(), std::string(kDevicePrefix) + object.target);
    offset += object.bytes.size();
  }
  for (const CodeObject& object : objects) {
    bundle.resize(RoundUp(bundle.size(), kAlignment));
    bundle += object.bytes;
  }
  return bundle;
}

}  // namespace plait::cuda
