#include "backends/subjects.hpp"

#include "backends/cpu/tables.hpp"
#include "backends/ref/backend.hpp"

namespace plait::test {
namespace {

bool Everything(const Node& /*node*/, const Variant& /*variant*/) {
  return true;
}

}  // namespace

std::vector<Subject> AllSubjects() {
  std::vector<Subject> subjects = CpuSubjects();
  subjects.insert(subjects.begin(), {"ref", ref::CreateBackend(), Everything});
  return subjects;
}

}  // namespace plait::test
