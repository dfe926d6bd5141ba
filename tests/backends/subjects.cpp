#include "backends/subjects.hpp"

#include "backends/ref/backend.hpp"

namespace plait::test {
namespace {

bool Everything(const Node& /*node*/, const Variant& /*variant*/) {
  return true;
}

}  // namespace

std::vector<Subject> AllSubjects() {
  return {
      {"ref", ref::CreateBackend(), Everything},
  };
}

}  // namespace plait::test
