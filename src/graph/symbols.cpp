#include "graph/symbols.hpp"

#include <algorithm>
#include <iterator>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"

namespace plait {
namespace {

// A longer history is forgotten, so that a long chain of broadcasts takes linear time.
constexpr size_t kMostMembers = 16;

}  // namespace

void SymbolTable::Name(std::optional<Dims>& dims) {
  if (!dims) {
    return;
  }
  for (Dim& dim : *dims) {
    dim = dim.IsAnonymous() ? Fresh() : dim;
  }
}

SymbolTable::Members SymbolTable::MembersOf(Dim dim) const {
  const auto found = members_.find(dim.Symbol());
  return found != members_.end() ? found->second : Members{dim.Symbol()};
}

Dim SymbolTable::Broadcast(Dim a, Dim b) {
  if (a == b || b == 1) {
    return a;
  }
  if (a == 1) {
    return b;
  }
  if (a.IsKnown() && b.IsKnown()) {
    Fail(ErrorCode::kInvalidArgument, "sizes {} and {} do not broadcast", a.Size(), b.Size());
  }
  if (a.IsKnown() || b.IsKnown()) {
    return a.IsKnown() ? a : b;
  }
  Members members;
  std::ranges::set_union(MembersOf(a), MembersOf(b), std::back_inserter(members));
  if (a.IsAnonymous() || b.IsAnonymous() || members.size() > kMostMembers) {
    return Fresh();
  }
  const auto [entry, is_new] = broadcasts_.try_emplace(members, next_);
  if (is_new) {
    members_.emplace(next_++, std::move(members));
  }
  return Dim::FromSymbol(entry->second);
}

Dim SymbolTable::Affine(Dim size, int64_t factor, int64_t offset, int64_t divisor) {
  if (size.IsKnown()) {
    return CheckedAdd(CheckedMultiply(size.Size(), factor), offset) / divisor;
  }
  if (size.IsAnonymous() || (factor == 1 && offset == 0 && divisor == 1)) {
    return size;
  }
  const auto [entry, is_new] = affine_.try_emplace({size.Symbol(), factor, offset, divisor}, next_);
  next_ += is_new ? 1 : 0;
  return Dim::FromSymbol(entry->second);
}

}  // namespace plait
