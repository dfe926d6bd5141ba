/// Stands in for backends/cpu in a build without it. It takes no node, so that each falls back visibly.
#include "backends/cpu/backend.hpp"
#include "backends/ref/backend.hpp"

namespace plait::cpu {
namespace {

class LeftOut final : public IBackend {
 public:
  BackendId Id() const override { return "cpu"; }
  std::string Description() const override { return "left out of this build, so its nodes run on ref"; }
  std::unique_ptr<IWorkload> CreateWorkload(const NodeInfo& /*node*/,
                                            ILoadContext& /*context*/) const override {
    return nullptr;
  }
  std::unique_ptr<IWorkload> CreateCopy() const override { return ref::CreateBackend()->CreateCopy(); }
};

}  // namespace

std::unique_ptr<IBackend> CreateBackend(std::string_view /*isa*/,
                                        const std::map<std::string, std::string>& /*options*/) {
  return std::make_unique<LeftOut>();
}

}  // namespace plait::cpu
