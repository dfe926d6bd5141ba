#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/harness.hpp"

namespace plait::test {

/// A backend that the suite runs on.
struct Subject {
  std::string name;
  std::shared_ptr<const IBackend> backend;  ///< Null if this machine cannot run it.
  /// The nodes that it may not decline. Without this, a backend could pass by taking nothing.
  bool (*must_take)(const Node& node, const Variant& variant);
};

/// Every backend and instruction set, `ref` first. A new backend is one more line here.
std::vector<Subject> AllSubjects();

}  // namespace plait::test
