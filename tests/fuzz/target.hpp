/// What the fuzz targets share. docs/untrusted.md says how they are run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <plait/error.hpp>

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv);
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed);
// NOLINTEND(readability-identifier-naming)

namespace plait::fuzz {

inline std::string TextOf(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

/// Ends the process, which makes the input a finding.
[[noreturn]] void Report(std::string_view fault);

/// Whether `action` succeeds. It may fail with an Error that does not blame plait itself, and in no other
/// way.
template <class Action>
bool Succeeds(const Action& action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    if (error.Code() == ErrorCode::kInternal) {
      Report(error.what());
    }
    return false;
  }
}

/// For a target whose files are not worth committing: puts one in the folder PLAIT_FUZZ_SEEDS, if that is
/// set.
void OfferSeed(const std::string& name, const std::string& content);

/// Writes the digest of all the other bytes at `offset`, as one who forges a file would.
void Seal(std::string& file, size_t offset);

}  // namespace plait::fuzz
