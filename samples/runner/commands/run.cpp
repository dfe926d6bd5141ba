#include <algorithm>
#include <cstring>
#include <deque>
#include <exception>

#include <plait/profile.hpp>

#include "commands/commands.hpp"
#include "commands/session.hpp"
#include "commands/summary.hpp"
#include "files/disk.hpp"
#include "files/labels.hpp"
#include "files/matrix_market.hpp"
#include "files/names.hpp"
#include "files/npy.hpp"
#include "inputs/inputs.hpp"
#include "inputs/sources.hpp"
#include "tensors/elements.hpp"
#include "tensors/matrices.hpp"
#include "text/format.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

using Handles = std::vector<std::unique_ptr<IWorkingMemHandle>>;

Json MemoryNow(const Handles& handles) {
  size_t working = 0;
  for (const std::unique_ptr<IWorkingMemHandle>& handle : handles) {
    working += handle->GetMemoryUsage().working_bytes;
  }
  return {{"working_bytes", working}, {"resident_bytes", ResidentBytes()}};
}

bool SameBits(const Tensor& a, const Tensor& b) {
  return a.GetShape() == b.GetShape() && std::memcmp(a.Data(), b.Data(), a.Bytes()) == 0;
}

/// Runs once on each thread, with a handle for each. Returns the first thread's outputs.
std::vector<Tensor> Execute(const Session& session, const std::vector<Tensor>& inputs, size_t threads,
                            const RunOptions& run, Json& report) {
  const std::vector<TensorView> views = ViewsOf(inputs);
  Handles handles(threads);
  std::ranges::generate(handles, [&] { return session.CreateHandle(); });
  Json memory = {{"before", MemoryNow(handles)}};
  std::vector<std::vector<Tensor>> results(threads);
  RunOnThreads(threads, [&](size_t thread) {
    results[thread] = session.runtime->Execute(*handles[thread], views, run);
  });
  report["concurrency"] = threads;
  report["threads"] = session.info.threads;
  report["identical"] = std::ranges::all_of(results, [&](const std::vector<Tensor>& outputs) {
    return std::ranges::equal(outputs, results[0], SameBits);
  });
  results.resize(1);
  memory["after_run"] = MemoryNow(handles);
  std::ranges::for_each(handles, &IWorkingMemHandle::Free);
  memory["after_free"] = MemoryNow(handles);
  report["weight_bytes"] = session.info.weight_bytes;
  report["memory"] = memory;
  return std::move(results[0]);
}

std::vector<std::string> ReadLabelLines(const Options& options, const NetworkInfo& network) {
  if (options.labels.empty()) {
    const auto stored = network.metadata.find("labels");
    return stored != network.metadata.end() ? LabelLines(stored->second) : std::vector<std::string>();
  }
  const std::string bytes = ReadFile(options.labels);
  return Within(Printable(options.labels), [&] { return DecodeLabelLines(bytes); });
}

/// A model's own labels are one to a line, with nothing around them.
std::optional<std::vector<std::string>> ChooseLabels(const std::vector<std::string>& lines, size_t classes,
                                                     const Options& options, const Notify& notify) {
  if (options.labels.empty()) {
    return classes > 0 && lines.size() == classes ? std::optional(lines) : std::nullopt;
  }
  const std::string file = Printable(options.labels);
  std::vector<std::string> notes;
  auto labels = Within(file, [&] {
    return LabelsFor(lines, classes, [&](const std::string& note) { notes.push_back(file + ": " + note); });
  });
  std::ranges::for_each(notes, notify);
  return labels;
}

Json SummarizeAll(const std::vector<Tensor>& outputs, const NetworkInfo& network,
                  const std::vector<std::string>& lines, const Options& options, const Notify& notify) {
  Json summaries = Json::array();
  bool labels_used = false;
  bool has_one_too_many = false;
  std::exception_ptr refusal;
  std::string shapes;
  for (const size_t index : WholePorts(network.outputs)) {
    const TensorInfo& port = network.outputs[index];
    const std::span<const Tensor> tensors = std::span(outputs).subspan(index);
    const Tensor& output = tensors.front();
    const size_t classes = SparseFormatOf(port.role) ? 0 : ClassCount(output);
    has_one_too_many = has_one_too_many || (classes > 0 && lines.size() == classes + 1);
    std::optional<std::vector<std::string>> labels;
    try {
      labels = ChooseLabels(lines, classes, options, notify);
    } catch (const Error&) {
      // They may be meant for another output.
      refusal = std::current_exception();
    }
    const bool looks_like_scores =
        outputs.size() == 1 && (IsFloat(output.Type()) || port.quantization) && output.GetShape().Rank() > 1;
    summaries.push_back(labels ? Summarize(tensors, port, options.top, *labels)
                               : Summarize(tensors, port, looks_like_scores ? options.top : 0, {}));
    labels_used = labels_used || labels;
    shapes += (shapes.empty() ? "" : ", ") + ToString(output.GetShape());
  }
  if (refusal && !labels_used) {
    std::rethrow_exception(refusal);
  }
  if (!lines.empty() && !labels_used) {
    const std::string mismatch = Format("has {}, one to a line, but no output has that many classes: {}",
                                        Counted(lines.size(), "label"), shapes);
    if (!options.labels.empty()) {
      const std::string advice = Format("; if the first, {}, is a title, put # before it", Excerpt(lines[0]));
      FailInput("{} {}{}", Printable(options.labels), mismatch, has_one_too_many ? advice : "");
    }
    notify("the model " + mismatch);
  }
  return summaries;
}

std::string EncodeDense(const TensorView& output, const Notify& notify) {
  const DataType type = NpyTypeFor(output.type);
  if (type == output.type) {
    return EncodeNpy(output);
  }
  notify(Format("NumPy has no {}, so output {} is written as {}", ToString(output.type), Quoted(output.name),
                ToString(type)));
  return EncodeNpy(Cast(output, type).View());
}

/// One for each of WholePorts().
std::vector<std::filesystem::path> OutputPaths(const NetworkInfo& network,
                                               const std::filesystem::path& folder) {
  const std::vector<size_t> ports = WholePorts(network.outputs);
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), [&](size_t port) { return network.outputs[port].name; });
  const std::vector<std::string> file_names = SafeFileNames(names);
  std::vector<std::filesystem::path> paths(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    paths[i] = folder / (file_names[i] + (SparseFormatOf(network.outputs[ports[i]].role) ? ".mtx" : ".npy"));
  }
  return paths;
}

void WriteOutputs(const std::vector<Tensor>& outputs, const NetworkInfo& network,
                  const std::filesystem::path& folder, Json& summaries, const Notify& notify) {
  const std::vector<size_t> ports = WholePorts(network.outputs);
  const std::vector<std::filesystem::path> paths = OutputPaths(network, folder);
  CreateFolder(folder);
  // All are written before any takes its place, so that a full disk does not leave outputs of two runs.
  std::deque<PendingFile> files;
  for (size_t i = 0; i < ports.size(); ++i) {
    const TensorInfo& port = network.outputs[ports[i]];
    files.emplace_back(paths[i], SparseFormatOf(port.role)
                                     ? EncodeMatrixMarket(SparsePort(network.outputs, port.name).In(outputs))
                                     : EncodeDense(outputs[ports[i]].View(), notify));
    summaries[i]["file"] = paths[i].string();
  }
  std::ranges::for_each(files, &PendingFile::Commit);
}

void PrintThreads(const Json& report, std::ostream& out) {
  out << '\n'
      << report["concurrency"] << " threads, each with its own handle, gave "
      << (report["identical"] == true ? "identical bits" : "DIFFERENT results") << ". They shared "
      << ReadableBytes(report["weight_bytes"]) << " of weights.\n";
  Table table("lrr");
  table.Add({"", "in the handles", "process resident"});
  for (const auto& [key, moment] : {std::pair{"before", "before the run"},
                                    {"after_run", "after the run"},
                                    {"after_free", "after Free()"}}) {
    const Json& memory = report["memory"][key];
    table.Add({moment, ReadableBytes(memory["working_bytes"]), ReadableBytes(memory["resident_bytes"])});
  }
  table.Print(out);
}

}  // namespace

Json Run(const Options& options, const Notify& notify) {
  const Session session(options, notify);
  if (!options.output.empty()) {
    CheckSourcesAreKept(options, OutputPaths(session.info, options.output));
  }
  const std::vector<std::string> labels = ReadLabelLines(options, session.info);
  const std::vector<Tensor> inputs = MakeInputs(session.info, options.input, options.load.limits, notify);
  Json report = {{"passed_over", session.info.passed_over}, {"inputs", DescribeInputs(session.info, inputs)}};
  if (!options.trace.empty() && !session.DeviceMemory().empty()) {
    notify("a trace shows when a device's work was queued, not when it ran");
  }
  Profile profile(session.info);
  const RunOptions run = StartRun(options, options.trace.empty() ? nullptr : &profile);
  const std::vector<Tensor> outputs = Execute(session, inputs, options.concurrency, run, report);
  if (!options.trace.empty()) {
    WriteFile(options.trace, profile.ChromeTrace());
  }
  report["outputs"] = SummarizeAll(outputs, session.info, labels, options, notify);
  if (!options.output.empty()) {
    WriteOutputs(outputs, session.info, options.output, report["outputs"], notify);
  }
  return report;
}

void PrintRun(const Json& report, std::ostream& out) {
  for (const Json& summary : report["outputs"]) {
    PrintSummary(summary, out);
  }
  if (report["concurrency"] != 1) {
    PrintThreads(report, out);
  }
}

}  // namespace plait::runner
