#include <algorithm>
#include <cmath>

#include "commands/commands.hpp"
#include "commands/session.hpp"
#include "files/disk.hpp"
#include "inputs/inputs.hpp"
#include "tensors/distance.hpp"
#include "tensors/matrices.hpp"
#include "tensors/quantization.hpp"
#include "text/format.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

constexpr size_t kPrintedTensors = 5;

/// The worst first.
Json DescribeErrors(std::vector<WeightChange> errors) {
  std::ranges::stable_sort(errors, std::greater(), &WeightChange::relative);
  Json described = Json::array();
  for (const WeightChange& error : errors) {
    described.push_back({{"node", error.node},
                         {"elements", error.elements},
                         {"error", error.relative},
                         {"largest_change", error.largest}});
  }
  return described;
}

Json CompareOutputs(const Model& before, const Model& after, const Options& options, const Notify& notify) {
  const std::unique_ptr<IRuntime> runtime = CreateRuntime(options);
  const LoadOptions load{.limits = options.load.limits};
  const NetworkId original = runtime->LoadNetwork(before, load);
  const NetworkInfo info = runtime->GetNetworkInfo(original);
  const std::vector<Tensor> inputs = MakeInputs(info, options.input, options.load.limits, notify);
  const std::vector<Tensor> expected = runtime->Execute(original, ViewsOf(inputs), StartRun(options));
  runtime->UnloadNetwork(original);
  const NetworkId compressed = runtime->LoadNetwork(after, load);
  const std::vector<Tensor> actual = runtime->Execute(compressed, ViewsOf(inputs), StartRun(options));
  Json described = Json::array();
  for (const size_t i : WholePorts(info.outputs)) {
    const Distance distance =
        Measure(Dequantize(actual[i], info.outputs[i]), Dequantize(expected[i], info.outputs[i]), 0);
    described.push_back({{"name", actual[i].Name()},
                         {"error", Number(distance.error)},
                         {"largest_change", Number(distance.largest)}});
  }
  return described;
}

/// Data that was made up need not suit the model, and that is no reason not to convert it.
Json TryCompareOutputs(const Model& before, const Model& after, const Options& options,
                       const Notify& notify) {
  try {
    return CompareOutputs(before, after, options, notify);
  } catch (const Error& error) {
    if (error.Code() != ErrorCode::kInvalidArgument || !options.input.inputs.empty() ||
        !options.input.shapes.empty()) {
      throw;
    }
    notify(Format("the outputs were not compared; give inputs with -i: {}", error.what()));
    return Json::array();
  }
}

std::string ErrorText(const Json& number) {
  return number.is_string() ? number.get<std::string>() : Format("{:.1e}", number.get<double>());
}

void PrintErrors(const Json& weights, std::ostream& out) {
  if (weights.empty()) {
    out << "No weights changed.\n";
    return;
  }
  out << "Weights changed in " << Counted(weights.size(), "tensor")
      << (weights.size() > kPrintedTensors ? ", most in these\n" : "\n");
  Table table("rrrl");
  table.Add({"error", "largest change", "elements", "node"});
  for (size_t i = 0; i < std::min(weights.size(), kPrintedTensors); ++i) {
    const Json& tensor = weights[i];
    table.Add({ErrorText(tensor["error"]), ErrorText(tensor["largest_change"]), tensor["elements"].dump(),
               tensor["node"]});
  }
  table.Print(out);
}

void PrintOutputs(const Json& outputs, std::ostream& out) {
  Table table("rrl");
  table.Add({"error", "largest change", "name"});
  for (const Json& output : outputs) {
    table.Add({ErrorText(output["error"]), ErrorText(output["largest_change"]), output["name"]});
  }
  out << "Outputs, against the model as it was\n";
  table.Print(out);
}

/// The model would take the place of a log, and the report would go with that.
void RefuseOwnStreams(const std::string& output) {
  for (const char* stream : {"/dev/stdout", "/dev/stderr"}) {
    std::error_code ignored;
    if (std::filesystem::equivalent(output, stream, ignored)) {
      FailInput("the output {} is where this command prints, which would be lost", Printable(output));
    }
  }
}

/// The model takes the place of a file, so a descriptor would be left with the old one.
void RefuseDescriptor(const std::string& output) {
  if (NamesDescriptor(output)) {
    throw Error(ErrorCode::kFileAccess,
                Format("cannot write {}: it is a descriptor; give the name of a file", Printable(output)));
  }
}

}  // namespace

Json Convert(const Options& options, const Notify& notify) {
  RefuseOwnStreams(options.output);
  RefuseDescriptor(options.output);
  const Model model = Model::Read(std::filesystem::path(options.model),
                                  {.signature = options.load.signature, .limits = options.load.limits});
  Json report = {{"output", options.output}};
  if (options.weights) {
    std::vector<WeightChange> errors;
    const Model compressed = model.CompressWeights(*options.weights, &errors);
    report["weights"] = DescribeErrors(std::move(errors));
    report["outputs"] = TryCompareOutputs(model, compressed, options, notify);
    compressed.Write(options.output);
  } else {
    NoteUnusedOptions(options.input.picture, notify);
    model.Optimize().Write(options.output);
  }
  report["bytes"] = std::filesystem::file_size(options.output);
  report["bytes_before"] = std::filesystem::file_size(options.model);
  return report;
}

void PrintConvert(const Json& report, std::ostream& out) {
  out << "Wrote " << Printable(report["output"].get<std::string>()) << " (" << ReadableBytes(report["bytes"])
      << ", from " << ReadableBytes(report["bytes_before"]) << ")\n";
  if (report.contains("weights")) {
    PrintErrors(report["weights"], out);
    if (!report["outputs"].empty()) {
      PrintOutputs(report["outputs"], out);
    }
  }
}

}  // namespace plait::runner
