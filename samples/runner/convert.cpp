#include "commands.hpp"
#include "text.hpp"

namespace plait::runner {

Json Convert(const Options& options, const Notify& /*notify*/) {
  std::error_code ignored;
  if (std::filesystem::equivalent(options.model, options.output, ignored)) {
    FailInput("the output {} is the model itself, which would be lost", Printable(options.output));
  }
  Model::Read(std::filesystem::path(options.model)).Optimize().Write(options.output);
  return {{"output", options.output}, {"bytes", std::filesystem::file_size(options.output)}};
}

void PrintConvert(const Json& report, std::ostream& out) {
  out << "Wrote " << Printable(report["output"].get<std::string>()) << " (" << ReadableBytes(report["bytes"])
      << ")\n";
}

}  // namespace plait::runner
