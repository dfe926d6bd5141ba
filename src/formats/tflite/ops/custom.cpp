/// The nodes of an application's operators.
#include <plait/custom_operator.hpp>

#include "formats/tflite/custom_options.hpp"
#include "formats/tflite/importer.hpp"
#include "formats/tflite/ops/operators.hpp"

namespace plait::tflite {
namespace {

/// In the type of its default.
AttributeValue Read(const NamedOptions& options, const std::string& name, const AttributeValue& fallback) {
  if (std::holds_alternative<int64_t>(fallback)) {
    return options.Int(name, INT32_MIN);
  }
  if (std::holds_alternative<double>(fallback)) {
    return options.Float(name);
  }
  if (std::holds_alternative<std::string>(fallback)) {
    return options.Text(name);
  }
  return options.Ints(name, INT32_MIN);
}

Attributes AttributesOf(std::span<const std::byte> bytes, const Attributes& declared) {
  constexpr std::string_view kRaw = "custom_options";
  Attributes attributes;
  if (declared.Find(kRaw) != nullptr) {
    attributes.Set(kRaw, std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  } else if (!bytes.empty()) {
    const NamedOptions options(bytes);
    for (const std::string& name : options.Names()) {
      const AttributeValue* fallback = declared.Find(name);
      if (fallback == nullptr) {
        Fail(kUnsupported, "the custom operator has no attribute {}", Quote(name));
      }
      attributes.Set(name, Read(options, name, *fallback));
    }
  }
  return attributes;
}

}  // namespace

Values TranslateCustom(Node& node) {
  const auto custom = node.GetImporter().GetFile().FindCustom(node.Stored());
  Values inputs;
  for (size_t index = 0; index < node.InputCount(); ++index) {
    inputs.push_back(node.HasInput(index) ? node.Real(index) : Value());
  }
  return node.Builder().Node(custom, inputs, AttributesOf(node.CustomOptions(), custom->attributes),
                             node.Name());
}

}  // namespace plait::tflite
