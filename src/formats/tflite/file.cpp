#include "formats/tflite/file.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "graph/custom.hpp"

namespace plait::tflite {
namespace {

constexpr uint32_t kSchemaVersion = 3;

const schema::Model* VerifiedRoot(std::span<const std::byte> bytes) {
  constexpr size_t kDeepestTable = 16;
  // What lies past the flatbuffer may make the file larger than any flatbuffer can be.
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), size, kDeepestTable,
                                 size / sizeof(flatbuffers::uoffset_t));
  if (!schema::VerifyModelBuffer(verifier)) {
    Fail(kMalformed, "the TFLite file is not a valid flatbuffer; it may be cut short or damaged");
  }
  const schema::Model* root = schema::GetModel(bytes.data());
  if (root->version() != kSchemaVersion) {
    Fail(kUnsupported, "the TFLite file has schema version {}, and plait reads version {}", root->version(),
         kSchemaVersion);
  }
  return root;
}

/// Tables may share a name or a list, which the importer copies for each. So a small file could fill the
/// memory.
void CheckSharing(const schema::Model& root, size_t file_size) {
  constexpr size_t kMostCopies = 16;
  size_t bytes = 0;
  for (int64_t index = 0; index < CountOf(root.subgraphs()); ++index) {
    const auto* tensors = At(root.subgraphs(), index, "subgraph").tensors();
    for (int64_t place = 0; place < CountOf(tensors); ++place) {
      const schema::Tensor& tensor = At(tensors, place, "tensor");
      const schema::Quantization* quantization = tensor.quantization();
      bytes += TextOf(tensor.name()).size() + (quantization != nullptr ? CountOf(quantization->scales()) : 0);
    }
  }
  if (bytes > kMostCopies * file_size) {
    Fail(kMalformed, "the tensors repeat their names or their scales too much");
  }
}

/// Empty unless the bytes are a short text, which writers fill up with zeros.
std::string_view AsText(std::span<const std::byte> bytes) {
  constexpr size_t kLongestText = 4096;
  std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (text.size() > kLongestText) {
    return {};
  }
  text = text.substr(0, text.find_last_not_of('\0') + 1);
  const auto is_plain = [](char letter) { return (letter >= ' ' && letter <= '~') || letter == '\n'; };
  return std::ranges::all_of(text, is_plain) ? text : std::string_view();
}

}  // namespace

File::File(SharedBytes bytes, const ReadSettings& settings)
    : bytes_(std::move(bytes)), settings_(settings), root_(VerifiedRoot(bytes_.Span())) {
  CheckSharing(*root_, bytes_.size);
}

std::span<const std::byte> File::Stored(const flatbuffers::Vector<uint8_t>* inside, uint64_t offset,
                                        uint64_t size) const {
  if (offset <= 1) {
    return inside != nullptr ? std::as_bytes(std::span(inside->data(), inside->size()))
                             : std::span<const std::byte>();
  }
  if (offset > bytes_.size || size > bytes_.size - offset) {
    Fail(kMalformed, "its {} bytes at offset {} lie outside the file, which has {}; it may be cut short",
         size, offset, bytes_.size);
  }
  return bytes_.Span().subspan(offset, size);
}

std::span<const std::byte> File::Buffer(int64_t index) const {
  // By convention the first buffer is the empty one.
  if (index == 0) {
    return {};
  }
  const schema::Buffer& buffer = At(root_->buffers(), index, "buffer");
  return Stored(buffer.data(), buffer.offset(), buffer.size());
}

std::span<const std::byte> File::CustomOptions(const schema::Operator& op) const {
  return Stored(op.custom_options(), op.large_custom_options_offset(), op.large_custom_options_size());
}

schema::Builtin File::BuiltinOf(const schema::Operator& op) const {
  const schema::OperatorCode& code = At(root_->operator_codes(), op.code_index(), "operator code");
  return static_cast<schema::Builtin>(std::max<int32_t>(code.short_code(), code.code()));
}

std::string File::OperatorName(const schema::Operator& op) const {
  const schema::Builtin builtin = BuiltinOf(op);
  if (builtin == schema::Builtin::CUSTOM) {
    const std::string quoted = Quote(TextOf(root_->operator_codes()->Get(op.code_index())->custom_name()));
    return quoted.substr(1, quoted.size() - 2);
  }
  const std::string name = schema::EnumNameBuiltin(builtin);
  return name.empty() ? Format("builtin operator {}", static_cast<int32_t>(builtin)) : name;
}

std::vector<std::string_view> File::SignatureKeys() const {
  std::vector<std::string_view> keys(CountOf(root_->signatures()));
  for (size_t index = 0; index < keys.size(); ++index) {
    keys[index] = TextOf(root_->signatures()->Get(index)->key());
  }
  return keys;
}

std::shared_ptr<const CustomOperator> File::FindCustom(const schema::Operator& op) const {
  return BuiltinOf(op) == schema::Builtin::CUSTOM
             ? FindCustomOperator(settings_.custom_operators, OperatorName(op))
             : nullptr;
}

const schema::Signature* File::FindSignature(std::string_view key) const {
  const std::vector<std::string_view> keys = SignatureKeys();
  const auto found = key.empty() ? keys.begin() : std::ranges::find(keys, key);
  if (found != keys.end()) {
    return root_->signatures()->Get(found - keys.begin());
  }
  if (key.empty()) {
    return nullptr;
  }
  throw UnknownSignature(Format("there is no signature {}; the model has {}", Quote(key),
                                keys.empty() ? "none" : Join(keys, Quote)));
}

std::map<std::string, std::string> File::Metadata(const schema::Signature* chosen,
                                                  const std::vector<std::string>& tensor_names) const {
  std::map<std::string, std::string> metadata;
  for (int64_t index = 0; index < CountOf(root_->metadata()); ++index) {
    const schema::Metadata& entry = At(root_->metadata(), index, "metadata entry");
    // Tools that rewrite models leave entries behind whose buffers are gone.
    if (entry.buffer() >= CountOf(root_->buffers())) {
      continue;
    }
    if (const std::string_view text = AsText(Buffer(entry.buffer())); !text.empty()) {
      metadata[std::string(TextOf(entry.name()))] = text;
    }
  }
  if (const std::string_view description = TextOf(root_->description()); !description.empty()) {
    metadata["description"] = description;
  }
  if (chosen == nullptr) {
    return metadata;
  }
  metadata["signatures"] = Join(SignatureKeys(), std::identity());
  metadata["signature"] = TextOf(chosen->key());
  for (const auto& [side, aliases] : {std::pair("input", chosen->inputs()), {"output", chosen->outputs()}}) {
    for (int64_t index = 0; index < CountOf(aliases); ++index) {
      const schema::Alias& alias = At(aliases, index, "alias");
      if (alias.tensor() >= tensor_names.size()) {
        Fail(kMalformed, "signature {}: {} is tensor {}, but there are {}", Quote(TextOf(chosen->key())),
             Quote(TextOf(alias.name())), alias.tensor(), tensor_names.size());
      }
      metadata[Format("signature.{}.{}", side, TextOf(alias.name()))] = tensor_names[alias.tensor()];
    }
  }
  return metadata;
}

}  // namespace plait::tflite
