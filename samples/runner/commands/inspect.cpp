#include <algorithm>

#include "commands/commands.hpp"
#include "commands/session.hpp"
#include "files/disk.hpp"
#include "files/plan_drawing.hpp"
#include "inputs/inputs.hpp"
#include "tensors/matrices.hpp"
#include "tensors/quantization.hpp"
#include "text/format.hpp"
#include "text/parse.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

/// `shape` is what it comes to in the plan, if that is known.
Json DescribePort(const std::vector<TensorInfo>& ports, size_t index, const std::optional<Shape>& shape) {
  const TensorInfo& port = ports[index];
  Json json = DescribeTensor(port, shape.value_or(Shape{kDynamic, kDynamic, kDynamic}));
  json["declared"] =
      SparseFormatOf(port.role) ? ToString(SparsePort(ports, port.name).Type()) : ToString(port.type);
  if (!shape) {
    json["shape"] = nullptr;
  }
  return json;
}

/// From those of the tensors that start at `port`.
std::optional<Shape> OutputShape(const TensorInfo& port, std::span<const std::optional<Shape>> shapes) {
  const std::optional<Shape>& first = shapes.front();
  if (!SparseFormatOf(port.role)) {
    return first;
  }
  const std::optional<Shape>& extent = shapes[kSparseParts - 1];
  return extent ? std::optional(Shape{(*extent)[0], (*extent)[1], first ? first->Elements() : kDynamic})
                : std::nullopt;
}

/// A workload that the plan does not reach is told of as it was at load.
Json DescribeWorkload(const WorkloadInfo& workload, size_t index, IWorkingMemHandle& handle) {
  const ExecutionData& data = handle.GetExecutionDataAt(index).second;
  const std::span<const PlannedTensor* const> planned = handle.GetWorkingMemDescriptorAt(index).outputs;
  Json outputs = Json::array();
  for (size_t i = 0; i < workload.outputs.size(); ++i) {
    const bool is_planned = i < planned.size() && planned[i] != nullptr;
    outputs.push_back(is_planned ? TypeAndShape(planned[i]->type, planned[i]->shape)
                                 : ToString(workload.outputs[i]));
  }
  return {{"name", workload.name},
          {"op", workload.op},
          {"backend", workload.backend},
          {"kernel", data.kernel.empty() ? workload.kernel : std::string(data.kernel)},
          {"density", workload.density ? Json(*workload.density) : Json()},
          {"fallback", workload.is_fallback},
          {"planned", !planned.empty()},
          {"depth", workload.depth},
          {"outputs", outputs},
          {"scratch_bytes", data.scratch_bytes}};
}

Json DescribeMemory(const MemoryRequirement& required) {
  Json arenas = Json::array();
  for (const BackendMemory& arena : required.backends) {
    arenas.push_back(
        {{"backend", arena.backend}, {"bytes", arena.bytes}, {"peak_live_bytes", arena.peak_live_bytes}});
  }
  return {{"bytes", required.TotalBytes()},
          {"arenas", arenas},
          {"data_dependent_node", required.IsExact() ? Json() : Json(required.data_dependent_node)}};
}

/// How many workloads each backend has.
Json DescribePlacement(const NetworkInfo& network) {
  Json counts = Json::object();
  for (const WorkloadInfo& workload : network.workloads) {
    if (!workload.backend.empty()) {
      counts[workload.backend] = counts.value(workload.backend, 0) + 1;
    }
  }
  return counts;
}

/// The bytes in each memory that has any, where "cpu" stands for the host.
Json DescribeWeights(const IRuntime& runtime) {
  Json weights = Json::object();
  for (const MemoryStatistics& memory : runtime.GetMemoryStatistics()) {
    if (memory.weight_bytes > 0) {
      weights[memory.backend] = memory.weight_bytes;
    }
  }
  return weights;
}

void WriteDrawing(const Options& options, const NetworkInfo& network, const InputShapes& shapes,
                  const Json& described, IWorkingMemHandle& handle) {
  std::string inputs;
  for (const Json& input : described) {
    inputs +=
        Format("{} {} {}", inputs.empty() ? "For" : ",", input["name"].get<std::string>(), TypeText(input));
  }
  WriteFile(options.svg, DrawPlan({.title = "Working memory of " +
                                            std::filesystem::path(options.model).filename().string(),
                                   .subtitle = inputs,
                                   .workloads = network.workloads,
                                   .required = handle.GetRequiredMemory(shapes),
                                   .blocks = handle.GetMemoryPlan()}));
}

std::string QuantizationOf(const Json& port) {
  const Json known = port.value("quantization", Json());
  return known.is_null() ? "" : QuantizationText({known["scales"], known["zero_points"], known["axis"]});
}

void PrintPorts(const char* title, const Json& ports, std::ostream& out) {
  Table table("llll");
  for (const Json& port : ports) {
    const std::string here = port["shape"].is_null() ? "depends on data" : "here " + ShapeText(port);
    table.Add({port["name"], port["declared"], port["declared"] == TypeText(port) ? "" : here,
               QuantizationOf(port)});
  }
  out << title << '\n';
  table.Print(out);
}

void PrintMetadata(const Json& metadata, std::ostream& out) {
  constexpr size_t kLongest = 80;
  Table table("ll");
  for (const auto& entry : metadata.items()) {
    const auto text = entry.value().get<std::string>();
    const size_t lines = Split(Trim(text), "\n").size();
    table.Add({entry.key(), lines > 1                ? Format("({} lines)", lines)
                            : text.size() > kLongest ? Format("({} bytes)", text.size())
                                                     : text});
  }
  out << (metadata.empty() ? "" : "Metadata\n");
  table.Print(out);
}

void PrintWorkloads(const Json& workloads, std::ostream& out) {
  const auto has_density = [](const Json& workload) { return !workload["density"].is_null(); };
  Table table("rlllrll");
  table.Add({"#", "operator", "backend", "kernel",
             std::any_of(workloads.begin(), workloads.end(), has_density) ? "density" : "", "outputs",
             "name"});
  size_t index = 0;
  for (const Json& workload : workloads) {
    std::string outputs;
    for (const Json& output : workload["outputs"]) {
      outputs += (outputs.empty() ? "" : " ") + output.get<std::string>();
    }
    const auto backend = workload["backend"].get<std::string>();
    table.Add({std::to_string(index++),
               std::string(2 * workload["depth"].get<size_t>(), ' ') + workload["op"].get<std::string>(),
               backend.empty() ? "-" : backend + (workload["fallback"] == true ? " (fallback)" : ""),
               workload["kernel"],
               has_density(workload) ? Format("{:.1f}%", 100 * workload["density"].get<double>()) : "",
               outputs, workload["name"]});
  }
  out << "Workloads\n";
  table.Print(out);
}

void PrintCopies(const Json& report, std::ostream& out) {
  Table table("llr");
  for (const Json& copy : report["copies"]) {
    const bool for_output = copy["workload"] == report["workloads"].size();
    table.Add({for_output ? "for an output" : "for workload " + copy["workload"].dump(),
               copy["from"].get<std::string>() + " to " + copy["to"].get<std::string>(),
               ReadableBytes(copy["bytes"])});
  }
  out << (report["copies"].empty() ? "" : "Copies\n");
  table.Print(out);
}

void PrintTotals(const Json& report, std::ostream& out) {
  std::string fallbacks;
  for (const auto& entry : report["fallbacks"].items()) {
    fallbacks += Format("{}{} {}", fallbacks.empty() ? "" : ", ", entry.value().dump(), entry.key());
  }
  std::string placement;
  for (const auto& entry : report["placement"].items()) {
    placement += Format("{}{} on {}", placement.empty() ? "" : ", ", entry.value().dump(), entry.key());
  }
  Table table("ll");
  table.Add({"Placement", placement.empty() ? "no workload needs a backend" : placement});
  table.Add({"Fallbacks to ref", fallbacks.empty() ? "none" : fallbacks});
  table.Add({"Weights", ReadableBytes(report["weight_bytes"]) + ", shared by all handles"});
  if (const Json& weights = report["weights"]; weights.size() > weights.count("cpu")) {
    for (const auto& entry : weights.items()) {
      table.Add({"  " + entry.key(), ReadableBytes(entry.value())});
    }
  }
  const Json& memory = report["working_memory"];
  table.Add({"Working memory", ReadableBytes(memory["bytes"]) + " for each handle"});
  for (const Json& arena : memory["arenas"]) {
    table.Add({"  " + arena["backend"].get<std::string>(),
               Format("{}; the peak of live bytes is {}", ReadableBytes(arena["bytes"]),
                      ReadableBytes(arena["peak_live_bytes"]))});
  }
  if (!memory["data_dependent_node"].is_null()) {
    table.Add(
        {"", "up to " + memory["data_dependent_node"].get<std::string>() + "; the rest depends on data"});
  }
  out << '\n';
  table.Print(out, "");
}

}  // namespace

Json Inspect(const Options& options, const Notify& notify) {
  const Session session(options, notify);
  const NetworkInfo& info = session.info;
  const InputShapes shapes = ChooseShapes(info, options.input, notify);
  const std::unique_ptr<IWorkingMemHandle> handle = session.CreateHandle();
  Json report = {{"inputs", Json::array()},
                 {"outputs", Json::array()},
                 {"state", Json::array()},
                 {"metadata", info.metadata},
                 {"workloads", Json::array()},
                 {"copies", Json::array()},
                 {"passed_over", info.passed_over},
                 {"placement", DescribePlacement(info)},
                 {"fallbacks", Json::object()},
                 {"weight_bytes", info.weight_bytes},
                 {"weights", DescribeWeights(*session.runtime)},
                 {"working_memory", DescribeMemory(handle->GetRequiredMemory(shapes))}};
  for (const size_t i : WholePorts(info.inputs)) {
    report["inputs"].push_back(DescribePort(info.inputs, i, shapes[report["inputs"].size()].shape));
  }
  const std::vector<std::optional<Shape>> output_shapes =
      session.runtime->GetOutputShapes(session.network, shapes);
  for (const size_t i : WholePorts(info.outputs)) {
    report["outputs"].push_back(
        DescribePort(info.outputs, i, OutputShape(info.outputs[i], std::span(output_shapes).subspan(i))));
  }
  for (size_t i = 0; i < info.state.size(); ++i) {
    report["state"].push_back(DescribePort(info.state, i, info.state[i].type.StaticShape()));
  }
  for (size_t i = 0; i < info.workloads.size(); ++i) {
    const WorkloadInfo& workload = info.workloads[i];
    report["workloads"].push_back(DescribeWorkload(workload, i, *handle));
    if (workload.is_fallback) {
      report["fallbacks"][workload.op] = report["fallbacks"].value(workload.op, 0) + 1;
    }
  }
  for (const PlannedCopy& copy : handle->GetCopies()) {
    report["copies"].push_back(
        {{"workload", copy.workload}, {"from", copy.from}, {"to", copy.to}, {"bytes", copy.bytes}});
  }
  if (!options.svg.empty()) {
    WriteDrawing(options, info, shapes, report["inputs"], *handle);
  }
  return report;
}

void PrintInspect(const Json& report, std::ostream& out) {
  PrintPorts("Inputs", report["inputs"], out);
  PrintPorts("Outputs", report["outputs"], out);
  if (!report["state"].empty()) {
    PrintPorts("State, kept in each handle", report["state"], out);
  }
  PrintMetadata(report["metadata"], out);
  PrintWorkloads(report["workloads"], out);
  PrintCopies(report, out);
  PrintTotals(report, out);
}

}  // namespace plait::runner
