#include "plan/program.hpp"

#include "core/fail.hpp"

namespace plait {

std::unique_ptr<IContext> CreateContext(const IBackend& backend) {
  std::unique_ptr<IContext> context = backend.CreateContext();
  if (context == nullptr) {
    Fail(ErrorCode::kInternal, "backend {} has memory of its own, but gave no context", Quote(backend.Id()));
  }
  return context;
}

}  // namespace plait
