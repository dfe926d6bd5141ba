#include "command_line.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iostream>

#include <CLI/CLI.hpp>

#include "text/format.hpp"
#include "text/parse.hpp"

namespace plait::runner {
namespace {

constexpr size_t kMostThreads = 4096;
constexpr size_t kMostRuns = 1'000'000'000;

constexpr const char* kFooter = R"(Examples:
  plait run resnet18.onnx -i parrot.jpg
  plait run minilm.onnx -i input_ids=ids.npy -i attention_mask=1 -i token_type_ids=0 -o out
  plait inspect minilm.onnx --shape input_ids=8x64
  plait convert minilm.onnx -o minilm.plait --weights int8
  plait bench minilm.plait --concurrency 4
  plait check resnet18.onnx -i parrot.jpg
  plait devices
  plait bench resnet18.onnx --backend cuda,cpu --precision f16
  plait precompile resnet18.onnx --arch 90 -o kernels

Exit codes:
  0 success      1 fault in plait    2 bad command line   3 file not read or written
  4 bad model    5 not supported     6 bad input          7 out of memory   8 threads disagree
  9 a tensor parts from ref           10 device lost     11 timed out

`plait COMMAND --help` lists a command's options. PLAIT_ISA=avx2 or portable limits the instruction set.)";

/// Each use of the option takes one value, so that it cannot swallow the model's name after it.
CLI::Option* AddList(CLI::App& command, const char* name, std::vector<std::string>& values, const char* form,
                     const std::string& help) {
  return command.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
}

void AddCount(CLI::App& command, const char* name, size_t& count, size_t least, size_t most,
              const char* help) {
  command.add_option(name, count, help)->type_name("N")->check(CLI::Range(least, most).description(""));
}

CLI::App& AddBareCommand(CLI::App& app, const char* name, const char* description, Options& options) {
  CLI::App& command = *app.add_subcommand(name, description)->footer("");
  command.add_flag("--json", options.json, "Print the report, or the error, as JSON");
  return command;
}

void AddLimits(CLI::App& command, Limits& limits) {
  using Field = std::pair<std::string_view, size_t Limits::*>;
  static constexpr auto kFields = std::to_array<Field>({
      {"rank", &Limits::rank},
      {"nodes", &Limits::nodes},
      {"nesting", &Limits::nesting},
      {"tensor_bytes", &Limits::tensor_bytes},
      {"reading_bytes", &Limits::reading_bytes},
      {"function_bytes", &Limits::function_bytes},
      {"folding_steps", &Limits::folding_steps},
  });
  static_assert(sizeof(Limits) == kFields.size() * sizeof(size_t), "a limit has no name here");
  std::string names;
  for (const Field& field : kFields) {
    names += (names.empty() ? "" : ", ") + std::string(field.first);
  }
  const auto store = [&limits, names](const std::vector<std::string>& pairs) {
    for (const std::string& pair : pairs) {
      const std::vector<std::string_view> parts = Split(pair, "=");
      const auto* field = std::ranges::find(kFields, parts[0], &Field::first);
      if (parts.size() != 2 || field == kFields.end()) {
        throw CLI::ValidationError("--limit", Format("{} is not NAME=VALUE with one of {}", pair, names));
      }
      const std::optional<size_t> value = ParseSize(parts[1]);
      if (!value) {
        throw CLI::ValidationError("--limit", pair + " needs a whole number of 64 bits, such as 1000 or 64M");
      }
      limits.*field->second = *value;
    }
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--limit", store, "The most that the model may ask for, such as tensor_bytes=64M: " + names)
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
}

std::string CheckSeconds(const std::string& text) {
  const double seconds = ParseFloat(text).value_or(0);
  return seconds > 0 && std::isfinite(seconds) ? std::string() : text + " is not a positive number";
}

void AddTimeout(CLI::App& command, Options& options) {
  command.add_option("--timeout", options.timeout, "Stop if a run of the model takes longer")
      ->type_name("SECONDS")
      ->check(CheckSeconds);
}

CLI::App& AddCommand(CLI::App& app, const char* name, const char* description, Options& options) {
  CLI::App& command = AddBareCommand(app, name, description, options);
  command.add_option("MODEL", options.model, "An ONNX, TFLite or .plait file")->required()->type_name("");
  AddLimits(command, options.load.limits);
  return command;
}

void AddPluginOptions(CLI::App& command, Options& options) {
  const auto store = [&options](const std::vector<std::string>& pairs) {
    for (const std::string& pair : pairs) {
      const size_t equals = pair.find('=');
      if (equals == std::string::npos) {
        throw CLI::ValidationError("--plugin-option", pair + " is not KEY=VALUE");
      }
      options.plugin_options[pair.substr(0, equals)] = pair.substr(equals + 1);
    }
  };
  command
      .add_option_function<std::vector<std::string>>("--plugin-option", store,
                                                     "Such as cuda.toolkit=/opt/cuda or cuda.graphs=off")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  command.add_option("--plugin-folder", options.plugin_folders, "Look for plug-ins here too")
      ->check(CLI::ExistingDirectory)
      ->allow_extra_args(false);
}

/// An option that takes one of these names.
template <class Target, class Value = Target>
void AddChoice(CLI::App& command, const char* name, Target& target,
               const std::map<std::string, Value>& choices, const char* form, const char* help) {
  command
      .add_option_function<std::string>(
          name, [&target, choices](const std::string& choice) { target = choices.at(choice); }, help)
      ->type_name(form)
      ->check(CLI::IsMember(choices).description(""));
}

void AddArithmetic(CLI::App& command, LoadOptions& load) {
  AddChoice(command, "--precision", load.precision,
            {{"f32", Precision::kFloat32},
             {"tf32", Precision::kTensorFloat32},
             {"f16", Precision::kFloat16},
             {"bf16", Precision::kBFloat16}},
            "P", "What products of f32 may round their operands to: f32 (the default), tf32, f16 or bf16");
  AddChoice(
      command, "--sparse-weights", load.sparse_weights,
      {{"auto", SparseWeights::kAuto}, {"never", SparseWeights::kNever}, {"always", SparseWeights::kAlways}},
      "WHEN",
      "When a layer skips its zero weights: auto (where that is faster; the default), never or always");
}

void AddSignature(CLI::App& command, Options& options) {
  command
      .add_option("--signature", options.load.signature,
                  "The entry point of a TFLite model. Default: its first")
      ->type_name("NAME");
}

/// Those that decide which workloads a model becomes.
void AddGraphOptions(CLI::App& command, Options& options) {
  std::vector<std::string> passes = {"all"};
  std::string listed = "all";
  for (const std::string_view pass : PassNames()) {
    listed += ", " + passes.emplace_back(pass);
  }
  const CLI::Validator is_pass = CLI::IsMember(passes).description("");
  LoadOptions& load = options.load;
  AddSignature(command, options);
  AddArithmetic(command, load);
  AddPluginOptions(command, options);
  command.add_flag_callback(
      "--no-fallback", [&] { load.allow_fallback = false; },
      "Fail if a node would have to run on the slow ref backend");
  AddList(command, "--disable-pass", load.disabled_passes, "PASS", "Leave a pass out: " + listed)
      ->delimiter(',')
      ->check(is_pass);
  AddList(command, "--print-after", load.print_after, "PASS",
          "Print the graph after a pass, on standard error")
      ->delimiter(',')
      ->check(is_pass);
}

void AddShapes(CLI::App& command, Options& options) {
  AddList(command, "--shape", options.input.shapes, "NAME=1x128",
          "The shape of an input whose sizes the model leaves open; if sparse, ROWSxCOLUMNSxENTRIES");
}

void AddLoadOptions(CLI::App& command, Options& options) {
  AddList(command, "--backend", options.load.backends, "B",
          "cpu (the default), cuda, cuda:1 or ref; with several, the first that takes a node")
      ->delimiter(',');
  command.add_option("--cache-folder", options.cache_folder, "Where kernels and packed weights are kept")
      ->type_name("DIR");
  command.add_flag("--cache-weights", options.load.cache_weights,
                   "Map a .plait file's packed weights from the cache folder");
  AddGraphOptions(command, options);
}

void AddInputOptions(CLI::App& command, Options& options) {
  InputOptions& input = options.input;
  AddList(command, "-i,--input", input.inputs, "NAME=FILE",
          "A .npy, .pb, text or Matrix Market file, a picture, or a number to fill it with. A lone input "
          "needs no NAME=. Default: random");
  command
      .add_option(
          "--mean", input.picture.mean,
          "A pixel from 0 to 255 becomes (pixel - mean) * scale. Default: the model's image.mean, or 0")
      ->type_name("R,G,B");
  command
      .add_option("--scale", input.picture.scale,
                  "One value or three, as for --mean. Default: the model's image.scale, or 1/255")
      ->type_name("R,G,B");
  command.add_flag("--bgr", input.picture.bgr,
                   "Give pictures as blue, green, red; --mean and --scale follow that order");
  command
      .add_flag("--raw-pixels", input.picture.is_raw,
                "Take a picture's bytes as they are for an 8-bit input, so that 255 is -1 in i8")
      ->excludes("--mean", "--scale");
  command.add_option("--seed", input.seed, "For the random inputs. Default: 0")->type_name("N");
  AddShapes(command, options);
}

void AddThreads(CLI::App& command, Options& options) {
  AddCount(command, "--threads", options.load.threads, 0, kMostThreads,
           "Share each run among N threads, or with 0 among all usable processors. Default: 1");
}

void AddExecutionOptions(CLI::App& command, Options& options) {
  AddCount(command, "--concurrency", options.concurrency, 1, kMostThreads,
           "Run from N threads at once, each with its own handle");
  AddThreads(command, options);
  AddTimeout(command, options);
  command.add_option("--trace", options.trace, "Write when each workload ran, as a Chrome trace")
      ->type_name("FILE");
  AddInputOptions(command, options);
  AddLoadOptions(command, options);
}

void AddCheck(CLI::App& app, Options& options) {
  CLI::App& check =
      AddCommand(app, "check", "Compare a backend with ref, and name the first tensor that parts", options);
  const auto is_tolerance = [](const std::string& text) {
    return ParseFloat(text).value_or(-1) >= 0 ? std::string() : text + " is not a number from 0 up";
  };
  check
      .add_option("--tolerance", options.tolerance,
                  "The relative error allowed. Default: 2e-4, or more with a lower precision")
      ->type_name("E")
      ->check(is_tolerance);
  AddThreads(check, options);
  AddTimeout(check, options);
  AddInputOptions(check, options);
  AddLoadOptions(check, options);
}

void AddRun(CLI::App& app, Options& options) {
  CLI::App& run = AddCommand(app, "run", "Run a model once, and show or save its outputs", options);
  run.add_option("-o,--output", options.output,
                 "Write each output to DIR/NAME.npy, or if it is sparse to NAME.mtx")
      ->type_name("DIR");
  run.add_option("--labels", options.labels,
                 "The names of the classes, one to a line or in a table. Default: the model's own")
      ->type_name("FILE");
  AddCount(run, "--top", options.top, 0, kMostRuns,
           "Show the N best classes, or with 0 the first values. Default: 5");
  AddExecutionOptions(run, options);
}

void AddInspect(CLI::App& app, Options& options) {
  CLI::App& inspect =
      AddCommand(app, "inspect", "Show a model's inputs, outputs, workloads and memory", options);
  inspect.add_option("--svg", options.svg, "Draw the memory plan, as time against offset")->type_name("FILE");
  AddShapes(inspect, options);
  AddLoadOptions(inspect, options);
}

void AddConvert(CLI::App& app, Options& options) {
  CLI::App& convert = AddCommand(app, "convert", "Optimise a model and write it as a .plait file", options);
  convert.add_option("-o,--output", options.output, "The file to write")->type_name("FILE")->required();
  const std::map<std::string, WeightFormat> formats = {{"fp16", WeightFormat::kFloat16},
                                                       {"int8", WeightFormat::kInt8}};
  AddChoice(convert, "--weights", options.weights, formats, "FORMAT",
            "Store float weights as fp16 or int8, and report what that does to them and to the outputs");
  AddSignature(convert, options);
  AddInputOptions(convert, options);
  AddTimeout(convert, options);
  convert.get_option("--timeout")->needs("--weights");
  convert.get_option("--input")->needs("--weights");
  convert.get_option("--shape")->needs("--weights");
}

void AddBench(CLI::App& app, Options& options) {
  CLI::App& bench = AddCommand(app, "bench", "Measure latency, throughput and memory", options);
  CLI::Option* seconds = bench.add_option("--seconds", options.seconds, "How long to measure. Default: 3")
                             ->type_name("S")
                             ->check(CheckSeconds);
  AddCount(bench, "--runs", options.runs, 1, kMostRuns, "Measure N runs on each thread instead");
  seconds->excludes("--runs");
  AddCount(bench, "--warmup", options.warmup, 0, kMostRuns,
           "Unmeasured runs on each thread, after its first. Default: 3");
  bench.add_flag("--profile", options.profile, "Show the time of each workload and kernel");
  AddExecutionOptions(bench, options);
}

void AddPrecompile(CLI::App& app, Options& options) {
  CLI::App& precompile =
      AddCommand(app, "precompile", "Compile a model's cuda kernels, for machines with no compiler", options);
  precompile.add_option("-o,--output", options.output, "The folder to pass as --cache-folder later")
      ->type_name("DIR")
      ->required();
  precompile
      .add_option("--arch", options.architectures,
                  "A compute capability, such as 90. Default: those of the GPUs here, or 80 and 90")
      ->type_name("N")
      ->allow_extra_args(false)
      ->delimiter(',');
  AddList(precompile, "--fixed-shape", options.fixed_shapes, "NAME=?x128",
          "Sizes that the application fixes when it loads the model");
  AddGraphOptions(precompile, options);
}

}  // namespace

CommandLine ParseCommandLine(int argc, const char* const* argv) {
  CommandLine line;
  Options& options = line.options;
  CLI::App app("plait runs ONNX, TFLite and .plait models from any number of threads.", "plait");
  app.footer(kFooter)->require_subcommand(0, 1);
  app.set_version_flag("--version", "plait " + std::string(Version()), "Print the version and exit");
  AddRun(app, options);
  AddInspect(app, options);
  AddConvert(app, options);
  AddBench(app, options);
  AddCheck(app, options);
  AddPluginOptions(AddBareCommand(app, "devices", "List the backends, and why any cannot be used", options),
                   options);
  AddPrecompile(app, options);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) {
      line.error = "a command is needed: run, inspect, convert, bench, check, devices or precompile";
    } else {
      line.command = app.get_subcommands()[0]->get_name();
    }
  } catch (const CLI::Success& request) {
    app.exit(request);
  } catch (const CLI::ParseError& error) {
    line.error = error.what();
    options.json = std::find(argv, argv + argc, std::string_view("--json")) != argv + argc;
  }
  return line;
}

}  // namespace plait::runner
