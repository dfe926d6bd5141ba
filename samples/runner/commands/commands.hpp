/// Each command does its work and returns a report, which is printed as JSON or, from the same data, as text.
#pragma once

#include <ostream>

#include "commands/report.hpp"
#include "errors.hpp"
#include "options.hpp"

namespace plait::runner {

Json Run(const Options& options, const Notify& notify);
void PrintRun(const Json& report, std::ostream& out);

Json Inspect(const Options& options, const Notify& notify);
void PrintInspect(const Json& report, std::ostream& out);

Json Convert(const Options& options, const Notify& notify);
void PrintConvert(const Json& report, std::ostream& out);

Json Check(const Options& options, const Notify& notify);
void PrintCheck(const Json& report, std::ostream& out);

Json Bench(const Options& options, const Notify& notify);
void PrintBench(const Json& report, std::ostream& out);

Json Devices(const Options& options, const Notify& notify);
void PrintDevices(const Json& report, std::ostream& out);

Json Precompile(const Options& options, const Notify& notify);
void PrintPrecompile(const Json& report, std::ostream& out);

}  // namespace plait::runner
