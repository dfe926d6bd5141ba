/// The programs of samples/, as a user runs them.
#include <cstdlib>
#include <set>

#include <nlohmann/json.hpp>
#include <sys/wait.h>

#include <plait/graph_builder.hpp>
#include <plait/runtime.hpp>

#include "files/disk.hpp"
#include "samples/scratch.hpp"
#include "support/catch.hpp"

namespace plait::runner {
namespace {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

std::string FromMeson(const char* variable) {
  const char* value = std::getenv(variable);
  INFO(variable << " is not set; run this through `meson test`");
  REQUIRE(value != nullptr);
  return value;
}

std::string ShellWord(const std::string& word) {
  std::string quoted = "'";
  for (const char c : word) {
    quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  }
  return quoted + "' ";
}

bool Has(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

class Shell : public Scratch {
 public:
  /// Returns the exit code.
  int Start(const std::string& program, const Words& arguments) {
    std::string command = ShellWord(program);
    for (const std::string& argument : arguments) {
      command += ShellWord(argument);
    }
    const int status =
        std::system((command + ">" + ShellWord(Path("out")) + "2>" + ShellWord(Path("err"))).c_str());
    out = ReadFile(Path("out"));
    err = ReadFile(Path("err"));
    UNSCOPED_INFO(command << '\n' << out.substr(0, 2000) << err);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }
  int Plait(const Words& arguments) { return Start(FromMeson("PLAIT_RUNNER"), arguments); }
  Json Report(Words arguments) {
    arguments.emplace_back("--json");
    REQUIRE(Plait(arguments) == 0);
    return Json::parse(out);
  }
  std::string Save(GraphBuilder& builder) {
    builder.Build().Write(Path("built.plait"));
    return Path("built.plait");
  }

  std::string digits = FromMeson("PLAIT_DIGITS") + "/digits.onnx";
  std::string held_out = FromMeson("PLAIT_DIGITS") + "/held_out.npy";
  std::string out;
  std::string err;
};

std::string BestLabels(const Json& report) {
  std::string labels;
  for (const Json& item : report.at("outputs").at(0).at("top")) {
    labels += item.at(0).at("label").get<std::string>() + " ";
  }
  return labels;
}

TEST_CASE_METHOD(
    Shell, "The demo's model reads the held-out digits, from four threads that give their memory back") {
  const Json report = Report({"run", "-i", held_out, digits, "--concurrency", "4"});
  CHECK(BestLabels(report) == "two three four five six seven eight nine ");
  CHECK(report["identical"] == true);
  const size_t each = Report({"inspect", digits, "--shape", "8x1x8x8"})["working_memory"]["bytes"];
  CHECK(each > 0);
  CHECK(report["memory"]["before"]["working_bytes"] == 0);
  CHECK(report["memory"]["after_run"]["working_bytes"] == 4 * each);
  CHECK(report["memory"]["after_free"]["working_bytes"] == 0);

  CHECK(Plait({"run", digits, "-i", held_out, "--concurrency", "4", "--top", "1"}) == 0);
  CHECK((Has(out, "seven") && Has(out, "identical bits") && Has(out, "after Free()")));
}

TEST_CASE_METHOD(Shell, "The embedding sample names its drawings") {
  CHECK(Start(FromMeson("PLAIT_EMBED_SAMPLE"), {digits}) == 0);
  CHECK(out == "1\n4\n7\n0\n");
}

TEST_CASE_METHOD(Shell, "A converted model writes the same outputs") {
  const Json converted = Report({"convert", digits, "-o", Path("d.plait")});
  CHECK(converted["bytes"] == ReadFile(Path("d.plait")).size());
  CHECK(Plait({"run", digits, "-o", Path("a")}) == 0);
  CHECK(Has(err, "random data"));
  CHECK(Plait({"run", Path("d.plait"), "-o", Path("b/c")}) == 0);
  const std::string written = ReadFile(Path("a/probabilities.npy"));
  CHECK(DecodeNpy(written, "").GetShape() == Shape{1, 10});
  CHECK(written == ReadFile(Path("b/c/probabilities.npy")));
  CHECK(Plait({"convert", Path("d.plait"), "-o", Path("d.plait")}) == 6);
}

TEST_CASE_METHOD(Shell, "Labels come from a file, if their count is right") {
  const std::string labels = Write("labels.txt", "0\r\n1\r\n2\r\n3\r\n4\r\n5\r\n6\r\n7\r\n8\r\n9\r\n");
  CHECK(BestLabels(Report({"run", digits, "-i", held_out, "--labels", labels})) == "2 3 4 5 6 7 8 9 ");
  CHECK(Plait({"run", digits, "--labels", labels, "--shape", "0x1x8x8"}) == 0);
  CHECK(Plait({"run", digits, "--labels", Write("few.txt", "a\nb\n")}) == 6);
  CHECK(Has(err, "has 2 labels"));
}

TEST_CASE_METHOD(Shell, "Labels that are too few for one output may name another") {
  const std::string labels = Write("labels.txt", "# pets\ncat\ndog\n");
  GraphBuilder builder;
  builder.Output("three", builder.Op("Relu", {builder.Input("a", DataType::kFloat32, {1, 3})}));
  builder.Output("two", builder.Op("Relu", {builder.Input("b", DataType::kFloat32, {1, 2})}));
  const Json outputs =
      Report({"run", Save(builder), "-i", "a=0", "-i", "b=0", "--labels", labels})["outputs"];
  CHECK(outputs.at(1).at("top").at(0).at(0).at("label") == "cat");
  CHECK(Plait({"run", digits, "--labels", Write("nine.txt", "# digits\na\nb\nc\nd\ne\nf\ng\nh\ni\n")}) == 6);
  CHECK(Has(err, "nine.txt: \"# digits\" is a header or a comment"));
}

TEST_CASE_METHOD(Shell, "A log that the command prints to is added to, not replaced") {
  const std::string log = Write("log", "earlier\n");
  const auto shell = [&](const std::string& line) {
    return Start("sh", {"-c", R"(log=$2; "$0" )" + line, FromMeson("PLAIT_RUNNER"), digits, log});
  };
  const std::string trace =
      GENERATE("/dev/stdout >>$log", "$log >>$log", "/dev/stderr 2>>$log", "/dev/fd/3 3>>$log");
  CHECK(shell("run \"$1\" --trace " + trace) == 0);
  const std::string written = ReadFile(log);
  CHECK((written.starts_with("earlier\n") && Has(written, "traceEvents")));
  CHECK(Has(written + out, "f32[1,10]"));

  CHECK(shell("convert \"$1\" -o /dev/stdout >>$log") == 6);
  CHECK(Has(err, "is where this command prints"));
  CHECK(ReadFile(log) == written);
}

// Another user's link needs privileges to make. The system refuses this one since it counts the links to
// folders too.
TEST_CASE_METHOD(Scratch, "A link that the system refuses to follow is not followed") {
  constexpr int kLinks = 25;
  std::filesystem::create_symlink(".", Path("here"));
  for (int link = 0; link < kLinks; ++link) {
    std::filesystem::create_symlink("here/" + std::to_string(link + 1), Path(std::to_string(link)));
  }
  const std::string target = Write(std::to_string(kLinks), "old");
  test::CheckError(ErrorCode::kFileAccess, {"cannot write"}, [&] { WriteFile(Path("0"), "new"); });
  CHECK(ReadFile(target) == "old");
}

TEST_CASE_METHOD(Shell, "A summary tells of every kind of value") {
  GraphBuilder builder;
  const Value x = builder.Input("x", DataType::kFloat32, {4});
  builder.Output("quotient", builder.Op("Div", {builder.Scalar(6), x}));
  builder.Output("brain", builder.Op("Cast", {x}, {{"to", static_cast<int64_t>(DataType::kBFloat16)}}));
  builder.Output("large", builder.Ints({INT64_MAX}));
  builder.Output("empty", builder.Ints({}));
  const Words command = {"run", Save(builder), "-i", WriteNpy<float>("x.npy", {4}, {1, 0, -2, 6}),
                         "-o",  Path("o")};
  Json outputs = Report(command)["outputs"];
  CHECK(outputs[0]["first"] == Json{6, "inf", -3, 1});
  CHECK(Json{outputs[0]["min"], outputs[0]["max"], outputs[0]["not_finite"]} == Json{-3, 6, 1});
  CHECK(ElementsOf<float>(DecodeNpy(ReadFile(outputs[1]["file"].get<std::string>()), "")) ==
        std::vector<float>{1, 0, -2, 6});
  CHECK(outputs[2]["first"].dump() == "[9223372036854775807]");
  CHECK(outputs[3]["elements"] == 0);
  CHECK(Plait(command) == 0);
  CHECK(Has(out, "6  inf  -3  1"));
}

TEST_CASE_METHOD(Shell, "inspect shows the workloads, their backends and the memory") {
  Json report = Report({"inspect", digits, "--shape", "image=3x1x8x8", "--backend", "ref"});
  CHECK(report["inputs"][0]["declared"] == "f32[?,1,8,8]");
  CHECK(report["outputs"][0]["shape"] == Json{3, 10});
  CHECK(report["workloads"].back()["op"] == "Softmax");
  CHECK(report["workloads"].back()["backend"] == "ref");
  CHECK(report["workloads"].back()["outputs"] == Json{"f32[3,10]"});
  CHECK(report["weight_bytes"] > 90'000);
  const Json arena = report["working_memory"]["arenas"][0];
  CHECK(arena["peak_live_bytes"] >= 3 * 8 * 8 * 32 * sizeof(float));
  CHECK(arena["bytes"] >= arena["peak_live_bytes"]);

  CHECK(Plait({"inspect", digits, "--no-fallback"}) == 0);
  CHECK((Has(out, "Conv+") && Has(out, "cpu") && Has(out, "peak of live bytes")));
  CHECK(Plait({"inspect", digits, "--disable-pass", "all"}) == 0);
  CHECK(!Has(out, "Relu+"));
  CHECK(!Has(out, "+Relu"));
  CHECK(Plait({"inspect", digits, "--print-after", "all"}) == 0);
  CHECK(Has(err, "MaxPool"));
}

TEST_CASE_METHOD(Shell, "inspect draws the plan, up to a node that depends on data") {
  REQUIRE(Plait({"inspect", digits, "--shape", "3x1x8x8", "--svg", Path("plan.svg")}) == 0);
  const std::string whole = ReadFile(Path("plan.svg"));
  CHECK((Has(whole, "of digits.onnx") && Has(whole, "image f32[3,1,8,8]") && Has(whole, "<title>Conv+")));
  CHECK(!Has(whole, "depends on data"));
  CHECK(Plait({"inspect", digits, "--svg", Path("none/plan.svg")}) == 3);

  GraphBuilder builder;
  const Value relu = builder.Op("Relu", {builder.Input("x", DataType::kFloat32, {256})}, {}, "a<b");
  const Value sizes =
      builder.Op("Cast", {builder.Op("ReduceMax", {relu})}, {{"to", static_cast<int64_t>(DataType::kInt64)}});
  builder.Output(
      "y", builder.Op("Neg", {builder.Op("Reshape", {relu, builder.Op("Reshape", {sizes, builder.Ints({1})})},
                                         {}, "fold")}));
  REQUIRE(Plait({"inspect", Save(builder), "--svg", Path("plan.svg")}) == 0);
  const std::string part = ReadFile(Path("plan.svg"));
  CHECK(Has(part, "<title>Relu a&lt;b"));
  CHECK(Has(part, "1.00 KiB of tensor"));
  CHECK((Has(part, "depends on data") && Has(part, "fold")));
}

TEST_CASE_METHOD(Shell, "--threads shares a run and changes no bit") {
  const size_t two = std::min<size_t>(2, UsableCpus());
  CHECK(Report({"run", digits, "-i", held_out, "-o", Path("one")})["threads"] == 1);
  CHECK(Report({"run", digits, "-i", held_out, "-o", Path("two"), "--threads", "2"})["threads"] == two);
  CHECK(ReadFile(Path("one/probabilities.npy")) == ReadFile(Path("two/probabilities.npy")));
  CHECK(Report({"bench", digits, "--runs", "1", "--threads", "0"})["threads"] == UsableCpus());
  CHECK(Plait({"check", digits, "--threads", "2"}) == 0);
  CHECK(Plait({"run", digits, "--threads", "-1"}) == 2);
}

TEST_CASE_METHOD(Shell, "A fallback is shown, and can be forbidden") {
  GraphBuilder builder;
  builder.Output("y", builder.Op("Erf", {builder.Input("x", DataType::kFloat64, {2})}));
  const std::string model = Save(builder);
  CHECK(Report({"inspect", model})["fallbacks"] == Json{{"Erf", 1}});
  CHECK(Plait({"run", model, "--no-fallback"}) == 5);
  CHECK(Has(err, "Erf"));
}

TEST_CASE_METHOD(Shell, "bench counts its runs and profiles them, with no progress outside a terminal") {
  Json report = Report({"bench", digits, "-i", held_out, "--runs", "20", "--concurrency", "2", "--profile"});
  CHECK(err.empty());
  CHECK(report["runs"] == 40);
  const Json latency = report["latency_ms"];
  CHECK((latency["min"] > 0 && latency["min"] <= latency["p50"] && latency["p50"] <= latency["p99"]));
  CHECK(latency["p99"] == latency["max"]);
  CHECK(report["memory"]["working_bytes_per_handle"] > 0);
  CHECK(Has(report["profile"]["workloads"].dump(), "Conv"));
  CHECK(Plait({"bench", digits, "--seconds", "0.01", "--profile"}) == 0);
  CHECK((Has(out, "p50") && Has(out, "runs/s") && Has(out, "By kernel")));
}

TEST_CASE_METHOD(Shell, "run and bench write a trace of each measured run") {
  const auto threads_of_softmax = [&](Words command) {
    command.insert(command.end(), {digits, "--concurrency", "2", "--trace", Path("trace.json")});
    REQUIRE(Plait(command) == 0);
    const Json trace = Json::parse(ReadFile(Path("trace.json")));
    std::multiset<int> threads;
    for (const Json& event : trace.at("traceEvents")) {
      if (event.at("name") == "Softmax") {
        threads.insert(event.at("tid").get<int>());
      }
    }
    return threads;
  };
  CHECK(threads_of_softmax({"run"}) == std::multiset{1, 2});
  CHECK(threads_of_softmax({"bench", "--runs", "2"}) == std::multiset{1, 1, 2, 2});
  CHECK(Plait({"run", digits, "--trace", Path("none/trace.json")}) == 3);
}

TEST_CASE_METHOD(Shell, "Each kind of failure has its exit code") {
  const auto check = [&](Words command, int code, std::string_view cause) {
    command.emplace_back("--json");
    CHECK(Plait(command) == code);
    CHECK(Has(err, cause));
    CHECK(Json::parse(out)["exit_code"] == code);
  };
  check({"run"}, 2, "MODEL");
  check({"run", digits, "--concurrency", "0"}, 2, "--concurrency");
  check({"run", digits, "--concurrency", "-1"}, 2, "--concurrency");
  check({"bench", digits, "--seconds", "nan"}, 2, "--seconds");
  check({"run", digits, "--disable-pass", "nothing"}, 2, "nothing");
  check({"run", Path("none.onnx")}, 3, "none.onnx");
  check({"run", digits, "-o", Write("file", "") + "/below"}, 3, "below");
  check({"run", Write("cut.onnx", ReadFile(digits).substr(0, 5000))}, 4, "cut.onnx");
  check({"run", held_out}, 4, "held_out.npy");
  check({"run", digits, "-i", "picture=" + held_out}, 6, "\"image\"");
  check({"run", digits, "--shape", "1x1x8x9"}, 6, "[1,1,8,9]");
  CHECK(Plait({}) == 2);
  CHECK(Plait({"--help"}) == 0);
  CHECK(Has(out, "Exit codes"));
  CHECK(Plait({"--version"}) == 0);
  CHECK(out.starts_with("plait 0."));
}

TEST_CASE_METHOD(Shell, "Names from a model stay text") {
  const std::string name = "../\x1b]0;title\x07\xff\"";
  GraphBuilder builder;
  const Value x = builder.Input("in" + name, DataType::kFloat32, {Dim::Dynamic(), 2});
  builder.Output(name, builder.Op("Relu", {x}, {}, name));
  builder.SetMetadata(name, name);
  builder.SetMetadata("labels", name + "\n" + name);
  const std::string model = Save(builder);
  for (const Words& command : {Words{"run", model, "-o", Path("o"), "--print-after", "all"},
                               Words{"inspect", model}, Words{"bench", model, "--runs", "1", "--profile"}}) {
    CHECK(Plait(command) == 0);
    CHECK(Has(out, "\\x1b]0;title\\x07\\xff"));
    CHECK((out + err).find_first_of("\x1b\x07\xff") == std::string::npos);
    CHECK(Report(command).is_object());
    CHECK(out.find_first_of("\x1b\x07\xff") == std::string::npos);
  }
  CHECK(std::filesystem::exists(Path("o/_.___0_title___.npy")));
}

TEST_CASE_METHOD(Shell, "Published models run with no options") {
  const char* variable = std::getenv("PLAIT_MODELS");
  if (variable == nullptr) {
    WARN("skipped: the runner on published models, since PLAIT_MODELS is not set");
    return;
  }
  const std::string folder = std::string(variable) + "/";
  for (const char* name : {"mnist", "ultraface_rfb320", "yunet_n_dynamic", "ppocr_cls", "silero_vad"}) {
    CHECK(Plait({"run", folder + name + ".onnx", "--concurrency", "2"}) == 0);
    CHECK(Plait({"inspect", folder + name + ".onnx"}) == 0);
  }
  CHECK(Plait({"run", folder + "silero_vad.onnx", "-i", "sr=16000"}) == 0);
  for (const int digit : {2, 7}) {
    const std::string picture = folder + "inputs/digit_" + std::to_string(digit) + ".png";
    CHECK(Report({"run", folder + "mnist.onnx", "-i", picture})["outputs"][0]["top"][0][0]["index"] == digit);
  }
}

}  // namespace
}  // namespace plait::runner
