#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include <plait/value_type.hpp>

namespace plait {

/// Hands out the symbols of one model. The same computation on the same symbols gives the same symbol, which
/// is how a pass can tell that a residual has its convolution's shape before any size is known.
class SymbolTable {
 public:
  Dim Fresh() { return Dim::FromSymbol(next_++); }
  /// Gives each anonymous size a fresh symbol.
  void Name(std::optional<Dims>& dims);

  /// The size to which `a` and `b` broadcast. Throws if they cannot.
  Dim Broadcast(Dim a, Dim b);
  /// (size * factor + offset) / divisor, rounded down, for a result that is not negative.
  Dim Affine(Dim size, int64_t factor, int64_t offset, int64_t divisor = 1);

 private:
  using Members = std::vector<int32_t>;

  /// The symbols that were broadcast together to give `dim`, in order.
  Members MembersOf(Dim dim) const;

  int32_t next_ = 0;
  std::map<Members, int32_t> broadcasts_;
  std::map<int32_t, Members> members_;
  std::map<std::tuple<int32_t, int64_t, int64_t, int64_t>, int32_t> affine_;
};

}  // namespace plait
