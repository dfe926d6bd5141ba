/// Compiles a model's cuda kernels into a folder, so that the machines that run it need no compiler.
#include <algorithm>
#include <set>

#include "commands/commands.hpp"
#include "commands/session.hpp"
#include "files/disk.hpp"
#include "text/format.hpp"
#include "text/parse.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

using Capabilities = std::set<int64_t>;

/// Below the cache folder, where the plug-in writes a file for each kernel.
constexpr const char* kKernelFolder = "cuda-kernels";

Capabilities CapabilitiesAtHand(const Options& options) {
  constexpr std::string_view kLabel = "compute capability ";
  Capabilities found;
  for (const DeviceInfo& device : CreateRuntime(options)->ListDevices()) {
    const size_t label = device.description.rfind(kLabel);
    if (device.trouble.empty() && device.backend.starts_with("cuda") && label != std::string::npos) {
      std::string digits = device.description.substr(label + kLabel.size());
      std::erase(digits, '.');
      if (const std::optional<int64_t> capability = ParseInteger(digits)) {
        found.insert(*capability);
      }
    }
  }
  return found;
}

Capabilities ChooseCapabilities(const Options& options, const Notify& notify) {
  if (!options.architectures.empty()) {
    return {options.architectures.begin(), options.architectures.end()};
  }
  Capabilities found = CapabilitiesAtHand(options);
  notify(found.empty() ? "there is no --arch and no usable GPU, so it compiles for 80 and 90"
                       : "there is no --arch, so it compiles for this machine's GPUs");
  return found.empty() ? Capabilities{80, 90} : found;
}

InputShapes ParseFixedShapes(const std::vector<std::string>& arguments) {
  InputShapes shapes;
  for (const std::string& argument : arguments) {
    const size_t equals = argument.rfind('=');
    if (equals == std::string::npos) {
      FailInput("--fixed-shape {} names no input; write NAME=1x128", Quoted(argument));
    }
    InputShape& input = shapes.emplace_back(InputShape{argument.substr(0, equals)});
    for (const std::string_view size : Split(std::string_view(argument).substr(equals + 1), "xX,")) {
      const int64_t number = ParseInteger(size).value_or(-1);
      if ((number < 0 && size != "?") || input.shape.Rank() == kMaxRank) {
        FailInput("--fixed-shape {} is not a shape; write up to {} sizes, as in NAME=?x128", Quoted(argument),
                  kMaxRank);
      }
      input.shape.Append(size == "?" ? kDynamic : number);
    }
  }
  return shapes;
}

}  // namespace

Json Precompile(const Options& options, const Notify& notify) {
  const Capabilities capabilities = ChooseCapabilities(options, notify);
  std::string listed;
  for (const int64_t capability : capabilities) {
    listed += Format("{}{}", listed.empty() ? "" : ",", capability);
  }
  Options compiling = options;
  compiling.cache_folder = options.output;
  compiling.load.backends = {"cuda", "cpu"};
  compiling.load.fixed_shapes = ParseFixedShapes(options.fixed_shapes);
  if (!compiling.plugin_options.emplace("cuda.precompile_for", listed).second) {
    FailInput("give the capabilities with --arch, not as option cuda.precompile_for");
  }
  const Session session(compiling, notify);
  if (session.info.passed_over.contains("cuda")) {
    throw Error(ErrorCode::kUnsupported, "nothing was compiled: " + session.info.passed_over.at("cuda"));
  }
  if (std::ranges::count(session.info.workloads, "cuda", &WorkloadInfo::backend) == 0) {
    notify("cuda takes no node of this model");
  }

  size_t kernels = 0;
  size_t bytes = 0;
  const std::filesystem::path folder = std::filesystem::path(options.output) / kKernelFolder;
  CreateFolder(folder);
  for (const std::filesystem::directory_entry& file : std::filesystem::directory_iterator(folder)) {
    if (file.is_regular_file()) {
      ++kernels;
      bytes += file.file_size();
    }
  }
  return {
      {"output", options.output}, {"architectures", capabilities}, {"kernels", kernels}, {"bytes", bytes}};
}

void PrintPrecompile(const Json& report, std::ostream& out) {
  std::string architectures;
  for (const Json& architecture : report["architectures"]) {
    architectures += (architectures.empty() ? "sm_" : ", sm_") + architecture.dump();
  }
  out << Format("Compiled for {}. {} has {} in {}; pass it as the cache folder.\n", architectures,
                Printable(report["output"].get<std::string>()),
                Counted(report["kernels"].get<size_t>(), "kernel"), ReadableBytes(report["bytes"]));
}

}  // namespace plait::runner
