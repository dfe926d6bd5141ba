/// The files that make_fixtures.py has written.
#pragma once

#include <filesystem>
#include <string>

#include "support/network.hpp"

namespace plait::test {

struct Fixture {
  /// `name` is such as "v1/float".
  explicit Fixture(const std::string& name);

  std::filesystem::path model;
  Tensors inputs;
  Tensors outputs;
  std::string state;  ///< To be restored before the run, unless it is empty.
};

}  // namespace plait::test
