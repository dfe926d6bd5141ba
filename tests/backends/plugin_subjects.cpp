/// The subject of the operator suite's build for plug-ins. tools/check-backend sets the variables.
#include <algorithm>

#include "backends/subjects.hpp"
#include "os/host.hpp"
#include "runtime/backend_table.hpp"

namespace plait::test {
namespace {

/// The listed operators on f32, and every copy.
bool MustTake(const Node& node, const Variant& /*variant*/) {
  const auto is_single = [](const std::optional<Array>& input) {
    return !input || input->type == DataType::kFloat32;
  };
  const std::string listed = " " + os::EnvironmentVariable("PLAIT_TEST_OPERATORS") + " ";
  return node.op == kCopy || (listed.find(" " + std::string(node.op) + " ") != std::string::npos &&
                              std::ranges::all_of(node.inputs, is_single));
}

}  // namespace

std::vector<Subject> AllSubjects() {
  const std::filesystem::path file = os::EnvironmentVariable("PLAIT_TEST_PLUGIN");
  const std::string stem = file.stem().string();
  const std::string name = stem.substr(stem.find('_') + 1);
  // One for all tests, which is never closed, as a device's libraries may end before a static would.
  static BackendTable& backends = *new BackendTable({.plugin_folders = {file.parent_path()}});
  const auto everything = [](const Node& /*node*/, const Variant& /*variant*/) { return true; };
  return {{"ref", backends.Reference(), everything}, {name, backends.Find(name), MustTake}};
}

}  // namespace plait::test
