/// Turns a failed heap allocation into an Error, which must not need the heap itself.
#pragma once

#include <new>
#include <string>

#include <plait/error.hpp>

namespace plait {

/// libstdc++ keeps an empty message without allocating, and has a reserve for the exception itself.
class HeapExhausted final : public Error {
 public:
  HeapExhausted() : Error(ErrorCode::kOutOfMemory, {}) {}

  const char* what() const noexcept override { return kMessage; }

  /// A plain Error where there is room for one, since a caller's copy of this would lose the message.
  [[noreturn]] static void Throw() {
    try {
      throw Error(ErrorCode::kOutOfMemory, kMessage);
    } catch (const std::bad_alloc&) {
      throw HeapExhausted();
    }
  }

 private:
  static constexpr const char* kMessage = "the heap is out of memory";
};

/// Calls `action` at the edge of the public interface, where a failed heap allocation becomes an Error too.
template <class Action>
decltype(auto) WithErrorCodes(const Action& action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    HeapExhausted::Throw();
  }
}

}  // namespace plait
