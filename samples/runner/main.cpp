/// The `plait` command. docs/runner.md is its manual.
#include <algorithm>
#include <array>
#include <iostream>
#include <new>
#include <stdexcept>

#include "command_line.hpp"
#include "commands/commands.hpp"
#include "inputs/sources.hpp"
#include "text/format.hpp"
#include "text/lines.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

struct Command {
  std::string_view name;
  Json (*execute)(const Options& options, const Notify& notify);
  void (*print)(const Json& report, std::ostream& out);
};

constexpr auto kCommands = std::to_array<Command>({
    {"run", Run, PrintRun},
    {"inspect", Inspect, PrintInspect},
    {"convert", Convert, PrintConvert},
    {"bench", Bench, PrintBench},
    {"check", Check, PrintCheck},
    {"devices", Devices, PrintDevices},
    {"precompile", Precompile, PrintPrecompile},
});

ExitCode ExitCodeOf(ErrorCode code) {
  switch (code) {
    case ErrorCode::kFileAccess:
      return kFileAccess;
    case ErrorCode::kMalformedModel:
      return kMalformedModel;
    case ErrorCode::kUnsupported:
      return kUnsupported;
    case ErrorCode::kInvalidArgument:
      return kBadInput;
    case ErrorCode::kOutOfMemory:
      return kOutOfMemory;
    case ErrorCode::kDeviceLost:
      return kDeviceLost;
    case ErrorCode::kDeadline:
      return kTimedOut;
    case ErrorCode::kOverLimit:
      return kOverLimit;
    default:
      return kInternalFault;
  }
}

/// JSON cannot hold bytes that are not UTF-8. Escapes keep apart the names that differ only in those.
Json WithValidText(const Json& json) {
  const auto valid = [](const std::string& text) { return IsUtf8(text) ? text : Printable(text); };
  if (!json.is_structured()) {
    return json.is_string() ? Json(valid(json.get<std::string>())) : json;
  }
  Json result(json.type());
  for (const auto& entry : json.items()) {
    (json.is_object() ? result[valid(entry.key())] : result.emplace_back()) = WithValidText(entry.value());
  }
  return result;
}

/// In ASCII, so that no name from a model can steer a terminal.
void PrintJson(const Json& json) {
  std::cout << WithValidText(json).dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace)
            << '\n';
}

void Say(std::string_view kind, std::string_view message) {
  std::cerr << "plait: " << kind << ": " << Printable(message, Newlines::kKeep) << '\n';
}

ExitCode ReportError(ExitCode code, std::string_view message, const Options& options) {
  Say("error", message);
  if (options.json) {
    PrintJson({{"error", message}, {"exit_code", code}});
  }
  return code;
}

std::string MessageOf(const Error& error, const Options& options) {
  if (error.Code() == ErrorCode::kDeadline && options.timeout) {
    return Format("{} (--timeout {})", error.what(), *options.timeout);
  }
  return error.what();
}

ExitCode Execute(const Command& command, const Options& options) {
  CheckSourcesAreKept(options, {options.output, options.trace, options.svg});
  std::vector<std::string> notes;
  Json report =
      command.execute(options, [&](const std::string& note) { Say("note", notes.emplace_back(note)); });
  if (!options.model.empty()) {
    report["model"] = options.model;
  }
  report["notes"] = notes;
  if (options.json) {
    PrintJson(report);
  } else {
    command.print(report, std::cout);
  }
  if (!std::cout.flush()) {
    throw Error(ErrorCode::kFileAccess, "cannot write to standard output");
  }
  if (!report.value("identical", true)) {
    Say("error", "the threads' results differ, which is a fault in plait or in the machine");
    return kThreadsDisagree;
  }
  return report.value("agrees", true) ? kSuccess : kPartsFromReference;
}

ExitCode Main(const CommandLine& line) {
  if (!line.error.empty()) {
    return ReportError(kBadUsage, line.error + " (see --help)", line.options);
  }
  const auto command = std::ranges::find(kCommands, line.command, &Command::name);
  try {
    return command != kCommands.end() ? Execute(*command, line.options) : kSuccess;
  } catch (const Error& error) {
    return ReportError(ExitCodeOf(error.Code()), MessageOf(error, line.options), line.options);
  } catch (const std::bad_alloc&) {
    return ReportError(kOutOfMemory, "out of memory", line.options);
  } catch (const std::length_error&) {
    return ReportError(kOutOfMemory, "out of memory", line.options);
  } catch (const std::exception& error) {
    return ReportError(kInternalFault, error.what(), line.options);
  }
}

}  // namespace
}  // namespace plait::runner

int main(int argc, char** argv) {
  return plait::runner::Main(plait::runner::ParseCommandLine(argc, argv));
}
