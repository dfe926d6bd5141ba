#include "files/names.hpp"

#include <cctype>
#include <map>
#include <set>

#include "text/format.hpp"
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
  std::map<std::string, size_t> clashes;  // So that many of one name do not each count from the start.
  for (const std::string& name : names) {
    const std::string safe = SafeFileName(name);
    std::string candidate = safe;
    while (!taken.insert(LowerCase(candidate)).second) {
      candidate = Format("{}_{}", safe, ++clashes[LowerCase(safe)] + 1);
    }
    file_names.push_back(candidate);
  }
  return file_names;
}

}  // namespace plait::runner
