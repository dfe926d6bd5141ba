#include "plan/program.hpp"

#include "core/fail.hpp"

namespace plait {

std::unique_ptr<IContext> Space::CreateContext() const {
  std::unique_ptr<IContext> context = backend->CreateContext();
  if (context == nullptr) {
    Fail(ErrorCode::kInternal, "backend {} has memory of its own, but gave no context", Quote(id));
  }
  return context;
}

}  // namespace plait
