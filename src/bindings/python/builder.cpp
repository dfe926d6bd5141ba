/// Model and GraphBuilder.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <plait/graph_builder.hpp>

#include "bindings/python/bindings.hpp"
#include "bindings/python/gil.hpp"

namespace plait::python {
namespace {

using Path = std::filesystem::path;

Model ReadFile(const Path& path, const std::string& signature, const RawLimits& limits) {
  const GilRelease release;
  return Model::Read(path, {.signature = signature, .limits = LimitsOf(limits)});
}

Model ReadBytes(const RawBytes& bytes, const Path& data_folder, const std::string& signature,
                const RawLimits& limits) {
  const GilRelease release;
  return Model::Read(std::as_bytes(std::span(bytes.data(), bytes.size())),
                     {.signature = signature, .data_folder = data_folder, .limits = LimitsOf(limits)});
}

/// The model, and a list of (node, elements, relative error, largest change).
nb::tuple CompressWeights(const Model& model, bool as_int8) {
  std::vector<WeightChange> changes;
  const WeightFormat format = as_int8 ? WeightFormat::kInt8 : WeightFormat::kFloat16;
  Model compressed = RunWithoutGil([&] { return model.CompressWeights(format, &changes); });
  nb::list described;
  for (const WeightChange& change : changes) {
    described.append(nb::make_tuple(Text(change.node), change.elements, change.relative, change.largest));
  }
  return nb::make_tuple(std::move(compressed), described);
}

void BindModel(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("read", ReadFile)
      .def_static("read_bytes", ReadBytes)
      .def("optimize", &Model::Optimize, WithoutGil())
      .def("compress_weights", CompressWeights)
      .def("write", &Model::Write, WithoutGil())
      .def("print", [](const Model& model) { return Text(model.Print()); })
      .def("inputs", [](const Model& model) { return ToPython(model.Inputs()); })
      .def("outputs", [](const Model& model) { return ToPython(model.Outputs()); })
      .def("state", [](const Model& model) { return ToPython(model.State()); })
      .def("tensors", [](const Model& model) { return ToPython(model.Tensors()); });
}

Value AddInput(GraphBuilder& builder, std::string name, int element, const std::optional<Sizes>& sizes) {
  ValueType type{.element = DataTypeFrom(element)};
  if (sizes) {
    type.dims.emplace();
    for (const int64_t size : *sizes) {
      type.dims->push_back(size == kDynamic ? Dim::Dynamic() : Dim(size));
    }
  }
  return builder.Input(std::move(name), type);
}

void SetQuantization(GraphBuilder& builder, std::string_view port, std::vector<float> scales,
                     Sizes zero_points, int64_t axis) {
  builder.SetQuantization(port, {std::move(scales), std::move(zero_points), axis});
}

Values AddNode(GraphBuilder& builder, std::string_view op, const Values& inputs,
               const std::map<std::string, AttributeValue>& settings, const std::string& name) {
  Attributes attributes;
  for (const auto& [key, value] : settings) {
    attributes.Set(key, value);
  }
  Values results = builder.Node(op, inputs, attributes, name);
  if (!name.empty()) {
    builder.SetName(name, results.front());
  }
  return results;
}

Values AddIf(GraphBuilder& builder, Value condition, nb::handle then_branch, nb::handle else_branch,
             std::string name) {
  return builder.If(
      condition, [&] { return nb::cast<Values>(Call(then_branch)); },
      [&] { return nb::cast<Values>(Call(else_branch)); }, std::move(name));
}

Values AddLoop(GraphBuilder& builder, Value condition, const Values& initial, nb::handle body,
               std::string name) {
  return builder.Loop(
      condition, initial, [&](const Values& carried) { return nb::cast<Values>(Call(body, carried)); },
      std::move(name));
}

}  // namespace

void BindBuilder(nb::module_& module) {
  module.attr("default_limits") = std::bit_cast<RawLimits>(Limits());
  BindModel(module);
  nb::class_<Value>(module, "Value").def(nb::init());
  nb::class_<GraphBuilder>(module, "GraphBuilder")
      .def("__init__",
           [](GraphBuilder* builder, std::string name, const RawLimits& limits) {
             new (builder) GraphBuilder(std::move(name), LimitsOf(limits));
           })
      .def("input", AddInput, nb::arg(), nb::arg(), nb::arg().none())
      .def("output", [](GraphBuilder& builder, std::string name,
                        Value value) { builder.Output(std::move(name), value); })
      .def("set_quantization", SetQuantization)
      .def("state", &GraphBuilder::State)
      .def("update_state", &GraphBuilder::UpdateState)
      .def("set_metadata", &GraphBuilder::SetMetadata)
      .def("constant",
           [](GraphBuilder& builder, const RawTensor& raw) { return builder.Constant(ViewOf(raw)); })
      .def("node", AddNode)
      .def("if_", AddIf)
      .def("loop", AddLoop)
      .def("inline", &GraphBuilder::Inline)
      .def("type_of",
           [](const GraphBuilder& builder, Value value) { return ToPython(builder.TypeOf(value)); })
      .def("build", &GraphBuilder::Build);
}

}  // namespace plait::python
