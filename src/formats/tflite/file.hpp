#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/bytes.hpp"
#include "core/fail.hpp"
#include "formats/import.hpp"
#include "tflite_generated.h"

namespace plait::tflite {

inline constexpr auto kMalformed = ErrorCode::kMalformedModel;
inline constexpr auto kUnsupported = ErrorCode::kUnsupported;

// A flatbuffer may leave out any list or string, which then counts as empty.
template <class T>
int64_t CountOf(const flatbuffers::Vector<T>* list) {
  return list != nullptr ? list->size() : 0;
}

inline std::string_view TextOf(const flatbuffers::String* text) {
  return text != nullptr ? std::string_view(text->c_str(), text->size()) : std::string_view();
}

template <class To = int64_t, class T>
std::vector<To> ListOf(const flatbuffers::Vector<T>* list) {
  std::vector<To> values(CountOf(list));
  for (size_t index = 0; index < values.size(); ++index) {
    // The verifier lets 64-bit elements pass that are aligned to only 32.
    T value;
    std::memcpy(&value, list->Data() + index * sizeof(T), sizeof(T));
    values[index] = value;
  }
  return values;
}

/// The table at an index that the file gives. `what` names its kind in the error.
template <class T>
const T& At(const flatbuffers::Vector<flatbuffers::Offset<T>>* list, int64_t index, std::string_view what) {
  if (index < 0 || index >= CountOf(list)) {
    Fail(kMalformed, "there is no {} {}; there are {}", what, index, CountOf(list));
  }
  return *list->Get(static_cast<flatbuffers::uoffset_t>(index));
}

/// A TFLite file whose flatbuffer has passed the verifier. Each index in it is still to be checked.
class File {
 public:
  /// The settings must outlive it.
  File(SharedBytes bytes, const ReadSettings& settings);

  const schema::Model& Root() const { return *root_; }
  const SharedBytes& Bytes() const { return bytes_; }
  const Limits& GetLimits() const { return settings_.limits; }
  /// Where a constant that cannot share the file's bytes gets its own.
  const ByteSource& Allocator() const { return settings_.source; }

  const schema::Subgraph& Subgraph(int64_t index) const { return At(root_->subgraphs(), index, "subgraph"); }
  std::span<const std::byte> Buffer(int64_t index) const;
  std::span<const std::byte> CustomOptions(const schema::Operator& op) const;
  /// "ADD", or a custom operator's own name.
  std::string OperatorName(const schema::Operator& op) const;
  schema::Builtin BuiltinOf(const schema::Operator& op) const;
  /// Null unless it is a custom operator that the application has.
  std::shared_ptr<const CustomOperator> FindCustom(const schema::Operator& op) const;

  /// The first for an empty key, which is null if there are none.
  const schema::Signature* FindSignature(std::string_view key) const;
  /// The description, the entries that are text, the signatures, and the aliases of the chosen one.
  std::map<std::string, std::string> Metadata(const schema::Signature* chosen,
                                              const std::vector<std::string>& tensor_names) const;

 private:
  std::span<const std::byte> Stored(const flatbuffers::Vector<uint8_t>* inside, uint64_t offset,
                                    uint64_t size) const;
  std::vector<std::string_view> SignatureKeys() const;

  SharedBytes bytes_;
  const ReadSettings& settings_;
  const schema::Model* root_;
};

}  // namespace plait::tflite
