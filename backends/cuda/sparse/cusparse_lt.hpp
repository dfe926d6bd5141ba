#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "backends/cuda/device.hpp"
#include "backends/cuda/sparse/library.hpp"
#include "core/fail.hpp"

namespace plait::cuda {

/// Queues one product whenever it is called, and owns its descriptors.
using DescribedProduct = std::function<void(CUstream)>;

/// cuSPARSELt. Everything here is called inside the device's context.
class ICusparseLt {
 public:
  /// The library's own state, made when it is first used. It must not outlive this.
  using Session = std::shared_ptr<void>;

  virtual ~ICusparseLt() = default;
  virtual std::optional<size_t> WorkspaceFor(const StructuredProduct& product, Session& session) const = 0;
  /// The result must not outlive the session.
  virtual DescribedProduct Describe(const StructuredProduct& product, Session& session) const = 0;
};

/// Null if the build had no header for it, or the library is missing, is of another version than that header,
/// or does not take the device.
std::unique_ptr<const ICusparseLt> TryLoadCusparseLt(const Device& device,
                                                     const std::filesystem::path& toolkit);

/// A library is not told the size of its workspace, so it is asked again with the real addresses.
inline void CheckWorkspace(std::string_view library, size_t wanted, const Workspace& planned) {
  if (wanted > planned.bytes) {
    Fail(ErrorCode::kInternal, "{} wants a workspace of {} bytes, and {} were planned for these sizes",
         library, wanted, planned.bytes);
  }
}

}  // namespace plait::cuda
