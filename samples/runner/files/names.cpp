#include "files/names.hpp"

#include <cctype>
#include <set>

#include <fmt/core.h>

#include "text/parse.hpp"

namespace plait::runner {
namespace {

std::string SafeFileName(std::string_view name) {
  constexpr size_t kLongest = 100;
  std::string safe;
  for (const char c : name.substr(0, kLongest)) {
    const bool is_inner_mark = !safe.empty() && (c == '.' || c == '-');
    safe += std::isalnum(static_cast<unsigned char>(c)) != 0 || is_inner_mark ? c : '_';
  }
  return safe.empty() ? "output" : safe;
}

}  // namespace

std::vector<std::string> SafeFileNames(const std::vector<std::string>& names) {
  std::vector<std::string> file_names;
  std::set<std::string> taken;
  for (const std::string& name : names) {
    std::string candidate = SafeFileName(name);
    for (int number = 2; !taken.insert(LowerCase(candidate)).second; ++number) {
      candidate = fmt::format("{}_{}", SafeFileName(name), number);
    }
    file_names.push_back(candidate);
  }
  return file_names;
}

}  // namespace plait::runner
