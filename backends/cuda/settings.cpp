#include "backends/cuda/settings.hpp"

#include <algorithm>
#include <charconv>

#include "core/fail.hpp"
#include "graph/op.hpp"
#include "os/file.hpp"

namespace plait::cuda {
namespace {

[[noreturn]] void Refuse(std::string_view key, std::string_view value, std::string_view expected) {
  Fail(ErrorCode::kInvalidArgument, "option cuda.{} is {}; expected {}", key, Quote(value), expected);
}

template <class T>
std::optional<T> NumberOf(std::string_view text) {
  T number = 0;
  const std::from_chars_result read = std::from_chars(text.data(), text.data() + text.size(), number);
  return read.ec == std::errc() && read.ptr == text.data() + text.size() ? std::optional(number)
                                                                         : std::nullopt;
}

std::vector<Capability> CapabilitiesOf(std::string_view key, std::string_view list) {
  std::vector<Capability> capabilities;
  for (size_t start = 0; start <= list.size();) {
    const size_t end = std::min(list.find(',', start), list.size());
    std::string_view item = list.substr(start, end - start);
    item.remove_prefix(item.starts_with("sm_") ? 3 : 0);
    const int number = NumberOf<int>(item).value_or(0);
    if (capabilities.emplace_back(Capability{number / 10, number % 10}) < kOldestCapability) {
      Refuse(key, list, "compute capabilities from 80 on, such as 80,90");
    }
    start = end + 1;
  }
  std::ranges::sort(capabilities);
  capabilities.erase(std::unique(capabilities.begin(), capabilities.end()), capabilities.end());
  return capabilities;
}

}  // namespace

Settings Settings::Parse(const PluginSettings& given) {
  Settings settings;
  if (!given.cache_folder.empty()) {
    const std::filesystem::path folder = std::filesystem::absolute(given.cache_folder);
    settings.toolchain.cache_folder = os::PathIn(folder, "cuda-cache");
    settings.precompiled_folder = os::PathIn(folder, "cuda-kernels");
  }
  for (const auto& [key, value] : given.options) {
    if (key == "toolkit") {
      settings.toolchain.toolkit = value;
    } else if (key == "graphs") {
      const std::optional<size_t> choice = FindChoice("off|on|required", value);
      if (!choice) {
        Refuse(key, value, "on, off or required");
      }
      settings.graphs = static_cast<GraphUse>(*choice);
    } else if (key == "precompile_for") {
      settings.precompile_for = CapabilitiesOf(key, value);
    } else {
      Fail(ErrorCode::kInvalidArgument,
           "there is no option {}; there are cuda.toolkit, cuda.graphs and cuda.precompile_for",
           Quote("cuda." + key));
    }
  }
  if (!settings.precompile_for.empty() && given.cache_folder.empty()) {
    Fail(ErrorCode::kInvalidArgument, "option cuda.precompile_for needs a cache folder to write to");
  }
  return settings;
}

}  // namespace plait::cuda
