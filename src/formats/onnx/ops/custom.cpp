/// The nodes of an application's operators.
#include <plait/custom_operator.hpp>

#include "formats/onnx/importer.hpp"
#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {
namespace {

/// In the type of its default.
AttributeValue Read(Node& node, const Attribute& declared) {
  if (std::holds_alternative<int64_t>(declared.value)) {
    return node.Int(declared.name);
  }
  if (std::holds_alternative<double>(declared.value)) {
    return node.Float(declared.name);
  }
  if (std::holds_alternative<std::string>(declared.value)) {
    return node.String(declared.name);
  }
  return node.Ints(declared.name);
}

}  // namespace

Values TranslateCustom(Node& node) {
  const std::shared_ptr<const CustomOperator> custom = node.GetImporter().FindCustom(node.Proto());
  Values inputs;
  for (size_t index = 0; index < custom->inputs + custom->optional_inputs; ++index) {
    inputs.push_back(index < custom->inputs ? node.Input(index) : node.OptionalInput(index));
  }
  Attributes attributes;
  for (const Attribute& declared : custom->attributes.All()) {
    if (node.Has(declared.name)) {
      attributes.Set(declared.name, Read(node, declared));
    }
  }
  return node.Builder().Node(custom, inputs, attributes, node.Name());
}

}  // namespace plait::onnx
