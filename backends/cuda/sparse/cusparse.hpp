#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <variant>

#include "backends/cuda/sparse/cusparse_lt.hpp"

struct cusparseContext;  // NOLINT(readability-identifier-naming): cuSPARSE's

namespace plait::cuda {

/// cuSPARSE and cuSPARSELt, each loaded when a network first needs it.
///
/// Nothing is preprocessed, so a library never remembers a pattern.
class Cusparse final : public ISparseLibrary {
 public:
  /// A workload's last product. Its descriptors serve for as long as its sizes and addresses stay the same.
  struct Kept {
    std::variant<SparseProduct, StructuredProduct> product;
    DescribedProduct enqueue;
  };

  /// The libraries' own state, which belongs to one handle and is made when it is first used.
  struct Session {
    std::shared_ptr<cusparseContext> plain;
    ICusparseLt::Session structured;
    /// Last, since they must go before the libraries.
    std::map<int64_t, std::shared_ptr<const Kept>> by_workload;
  };

  Cusparse(const Device& device, std::filesystem::path toolkit);
  ~Cusparse();

  /// False if cuSPARSE is missing. The rest is for after it has been true.
  bool TryLoad() const;

  size_t WorkspaceFor(const SparseProduct& product) const override;
  bool HasStructuredProducts() const override;
  std::optional<size_t> WorkspaceFor(const StructuredProduct& product) const override;

  // As in Stream, inside the device's context.
  void Multiply(const SparseProduct& product, int64_t workload, CUstream stream, Session& session) const;
  void Multiply(const StructuredProduct& product, int64_t workload, CUstream stream, Session& session) const;
  /// Its descriptors last for one call, since they hold what it has found in the patterns.
  bool TryMultiply(const SparseSparseProduct& product, CUstream stream, Session& session) const;

 private:
  struct Api;

  DescribedProduct Describe(const SparseProduct& product, Session& session) const;
  DescribedProduct Describe(const StructuredProduct& product, Session& session) const;
  template <class Product>
  const DescribedProduct& Find(const Product& product, int64_t workload, Session& session) const;

  const Device& device_;
  std::filesystem::path toolkit_;
  /// For loading and planning. A run takes no lock: it reads only what was set before its network had loaded.
  mutable std::mutex mutex_;
  mutable std::unique_ptr<const Api> api_;
  mutable std::unique_ptr<const ICusparseLt> structured_;
  mutable Session planning_;
};

}  // namespace plait::cuda
