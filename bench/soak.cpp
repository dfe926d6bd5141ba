/// A million small runs beside loads and unloads, after which the process must be no larger than before.
///
/// Threads send random shapes to three models: on their own handles, on borrowed ones and through a thread
/// pool. One request in ten must fail, and every other result is compared with one from before. Another
/// thread keeps replacing the networks from their files, with and without the weight cache and threads within
/// a run. All pause after each round, and the process is measured then.
#include <algorithm>
#include <array>
#include <atomic>
#include <barrier>
#include <cstring>
#include <fstream>
#include <random>
#include <thread>

#include <CLI/CLI.hpp>
#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include <plait/graph_builder.hpp>
#include <plait/runtime.hpp>

#include "resident.hpp"

namespace {

using namespace plait;
namespace fs = std::filesystem;

constexpr size_t kModels = 3;
constexpr size_t kShapesPerModel = 200;
constexpr int64_t kWidth = 16;
constexpr size_t kWarmUpRounds = 3;
constexpr size_t kRounds = 10;
constexpr size_t kRunsPerLoad = 100;
constexpr size_t kMostLoadsBehind = 10;
constexpr size_t kLoadsPerRuntime = 50;
constexpr double kMiB = 1 << 20;

struct Options {
  size_t threads = 8;
  size_t runs = 1'000'000;
};

size_t EntriesIn(const fs::path& folder) {
  return static_cast<size_t>(std::distance(fs::directory_iterator(folder), {}));
}

double Mappings() {
  std::ifstream maps("/proc/self/maps");
  return static_cast<double>(std::count(std::istreambuf_iterator(maps), {}, '\n'));
}

struct Gauge {
  std::string_view name;
  /// Over the highest of the warm-up. Which plans and arenas the handles hold at a pause is chance.
  double most_growth;
  double (*read)();
};

constexpr auto kGauges = std::to_array<Gauge>({
    {"resident MiB", 2, ResidentMiB},
    {"heap MiB", 0.5, [] { return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd) / kMiB; }},
    {"threads", 0, [] { return static_cast<double>(EntriesIn("/proc/self/task")); }},
    {"descriptors", 0, [] { return static_cast<double>(EntriesIn("/proc/self/fd")); }},
    {"mappings", 32, Mappings},
});

Tensor Noise(const Shape& shape, std::mt19937& random) {
  Tensor tensor("x", DataType::kFloat32, shape);
  std::ranges::generate(tensor.As<float>(),
                        [&] { return std::uniform_real_distribution(-1.F, 1.F)(random); });
  return tensor;
}

/// Layers, control flow, and one whose arena grows midway by as much as its data says.
Model BuildModel(size_t which) {
  std::mt19937 random(which);
  GraphBuilder b;
  const Value x = b.Input("x", DataType::kFloat32, {Dim::Dynamic(), Dim::Dynamic(), kWidth});
  const auto dense = [&](Value v) {
    return b.Op("MatMul", {v, b.Constant(Noise({kWidth, kWidth}, random).View())});
  };
  Value y = dense(x);
  if (which == 0) {
    y = b.Op("Softmax", {dense(b.Op("Relu", {y}))});
  } else if (which == 1) {
    const auto is_large = [&](Value v) { return b.Op("Less", {b.Scalar(2), b.Op("ReduceMax", {v})}); };
    y = b.Loop(is_large(y), {y}, [&](const Values& carried) {
      const Value half = b.Op("Mul", {carried[0], b.Scalar(0.5)});
      return Values{is_large(half), half};
    })[0];
  } else {
    const Value chosen = b.Op("Less", {b.Op("ReduceMax", {y, b.Ints({0, 1})}), b.Scalar(2)});
    const Value count =
        b.Op("ReduceSum", {b.Op("Cast", {chosen}, {{"to", static_cast<int64_t>(DataType::kInt64)}})});
    const Value shape = b.Op("Concat", {b.Op("Reshape", {count, b.Ints({1})}), b.Ints({1, 1, 1})});
    y = b.Op("ReduceSum", {b.Op("Tanh", {b.Op("Expand", {y, shape})}), b.Ints({0})});
  }
  b.Output("y", y);
  return b.Build();
}

struct Case {
  size_t model;
  Tensor input;
  Tensor expected;
};

/// The models' files, in a folder that goes with it, and their cases.
struct Workload {
  Workload() {
    fs::create_directory(folder);
    std::mt19937 random(1);
    const auto size = [&](int64_t most) { return std::uniform_int_distribution<int64_t>(1, most)(random); };
    const std::unique_ptr<IRuntime> runtime = IRuntime::Create();
    for (size_t model = 0; model < kModels; ++model) {
      BuildModel(model).Write(File(model));
      const NetworkId id = runtime->LoadNetwork(File(model));
      for (size_t index = 0; index < kShapesPerModel; ++index) {
        // A few are large enough for several threads to share a workload.
        const bool is_large = model == 0 && index % 100 == 0;
        Tensor input = Noise({is_large ? 64 : size(8), is_large ? 64 : size(16), kWidth}, random);
        Tensor expected = std::move(runtime->Execute(id, std::array{input.View()})[0]);
        cases.push_back({model, std::move(input), std::move(expected)});
      }
    }
  }
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;
  ~Workload() {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  }

  fs::path File(size_t model) const { return folder / fmt::format("{}.plait", model); }

  const fs::path folder = fs::temp_directory_path() / fmt::format("plait-soak-{}", getpid());
  std::vector<Case> cases;
};

class Soak {
 public:
  explicit Soak(const Options& options) : options_(options) {
    for (size_t model = 0; model < kModels; ++model) {
      networks_[model] = runtime_->LoadNetwork(workload_.File(model));
    }
  }

  /// Returns whether all went as it should.
  bool Run() {
    std::vector<std::jthread> clients;
    while (clients.size() < options_.threads) {
      clients.emplace_back([this, seed = clients.size()] { Send(seed); });
    }
    std::array<std::array<double, kWarmUpRounds + kRounds>, kGauges.size()> readings{};
    for (size_t round = 0; round < kWarmUpRounds + kRounds; ++round) {
      for (size_t load = 0; load < loads_per_round_; ++load) {
        while (sent_ < load * kRunsPerLoad) {
          std::this_thread::sleep_for(std::chrono::microseconds(500));
        }
        Replace();
      }
      pause_.arrive_and_wait();
      for (size_t gauge = 0; gauge < kGauges.size(); ++gauge) {
        readings[gauge][round] = kGauges[gauge].read();
      }
      sent_ = 0;
      pause_.arrive_and_wait();
    }
    fmt::print(
        "{} runs from {} threads beside {} loads, warm-up included: {} failed as they should, {} went "
        "wrong\n",
        done_.load(), options_.threads, loads_.load(), refused_.load(), wrong_.load());
    bool is_flat = true;
    for (size_t gauge = 0; gauge < kGauges.size(); ++gauge) {
      is_flat &= Report(kGauges[gauge], readings[gauge]);
    }
    return is_flat && wrong_ == 0 && !fs::is_empty(workload_.folder / "cache");
  }

 private:
  using Handle = std::unique_ptr<IWorkingMemHandle>;

  static bool Report(const Gauge& gauge, std::span<const double> readings) {
    const double warm = std::ranges::max(readings.first(kWarmUpRounds));
    const bool is_flat = std::ranges::max(readings) <= warm + gauge.most_growth;
    fmt::print("{:<13}{:6.4g} after the warm-up, then", gauge.name, warm);
    for (const double reading : readings.subspan(kWarmUpRounds)) {
      fmt::print(" {:5.3g}", reading);
    }
    fmt::print("{}\n", is_flat ? "" : "  MISSED");
    return is_flat;
  }

  void Replace() {
    const size_t model = ++loads_ % kModels;
    const LoadOptions options{.cache_weights = loads_ % 2 == 0, .threads = 1 + loads_ / 2 % 2};
    runtime_->UnloadNetwork(networks_[model].exchange(runtime_->LoadNetwork(workload_.File(model), options)));
    if (loads_ % kLoadsPerRuntime == 1) {
      const std::unique_ptr<IRuntime> other = IRuntime::Create();
      const NetworkId id = other->LoadNetwork(workload_.File(0), {.threads = 2});
      const Case& request = workload_.cases.front();
      const Answer answer =
          other->CreateThreadpool()->Schedule({.network = id, .inputs = {request.input.View()}}).answer.get();
      wrong_ += answer.status == ErrorCode::kOk && IsRight(answer.outputs[0], request) ? 0 : 1;
    }
  }

  static bool IsRight(const Tensor& result, const Case& request) {
    return result.GetShape() == request.expected.GetShape() &&
           std::memcmp(result.Data(), request.expected.Data(), result.Bytes()) == 0;
  }

  void Send(size_t seed) {
    std::mt19937 random(seed);
    std::array<Handle, kModels> handles;
    for (size_t round = 0; round < kWarmUpRounds + kRounds; ++round) {
      for (size_t number = 0; (number = sent_++) < loads_per_round_ * kRunsPerLoad; ++done_) {
        // The runs keep in step with the loads, so that all of those happen beside them.
        while (round * loads_per_round_ + number / kRunsPerLoad > loads_ + kMostLoadsBehind) {
          std::this_thread::sleep_for(std::chrono::microseconds(500));
        }
        const Case& request = workload_.cases[random() % workload_.cases.size()];
        // The first thread keeps its handles throughout, long after their networks were unloaded.
        if (Handle& handle = handles[request.model]; handle != nullptr && random() % 50 == 0) {
          seed == 0 || random() % 2 == 0 ? handle->Free() : handle.reset();
        }
        wrong_ += Check(request, handles[request.model], random) ? 0 : 1;
      }
      pause_.arrive_and_wait();
      pause_.arrive_and_wait();
    }
  }

  bool Check(const Case& request, Handle& handle, std::mt19937& random) {
    TensorView input = request.input.View();
    RunOptions options;
    ErrorCode expected = ErrorCode::kOk;
    if (const size_t fault = random() % 30; fault == 0) {
      input.shape = {input.shape.Elements()};
      expected = ErrorCode::kInvalidArgument;
    } else if (fault == 1) {
      options.deadline = Clock::now() - std::chrono::seconds(1);
      expected = ErrorCode::kDeadline;
    } else if (fault == 2) {
      std::stop_source source;
      source.request_stop();
      options.stop = source.get_token();
      expected = ErrorCode::kCancelled;
    }
    for (const size_t way = random() % 3;;) {
      try {
        return IsRight(Ask(networks_[request.model], input, options, way, handle), request) &&
               expected == ErrorCode::kOk;
      } catch (const Error& error) {
        if (std::string_view(error.what()).find("was unloaded") != std::string_view::npos) {
          continue;
        }
        if (error.Code() != expected) {
          fmt::print("{}\n", error.what());
          return false;
        }
        ++refused_;
        return true;
      }
    }
  }

  Tensor Ask(NetworkId id, const TensorView& input, const RunOptions& options, size_t way, Handle& handle) {
    if (way == 0) {
      handle = handle != nullptr ? std::move(handle) : runtime_->CreateWorkingMemHandle(id);
      return std::move(runtime_->Execute(*handle, std::array{input}, options)[0]);
    }
    if (way == 1) {
      return std::move(runtime_->Execute(id, std::array{input}, options)[0]);
    }
    Answer answer = pool_->Schedule({.network = id, .inputs = {input}, .options = options}).answer.get();
    return answer.status == ErrorCode::kOk ? std::move(answer.outputs[0])
                                           : throw Error(answer.status, answer.message);
  }

  const Options options_;
  const size_t loads_per_round_ = options_.runs / kRounds / kRunsPerLoad;
  const Workload workload_;
  const std::unique_ptr<IRuntime> runtime_ = IRuntime::Create({.cache_folder = workload_.folder / "cache"});
  const std::unique_ptr<Threadpool> pool_ = runtime_->CreateThreadpool({.threads = 2});
  std::array<std::atomic<NetworkId>, kModels> networks_{};
  std::barrier<> pause_{static_cast<ptrdiff_t>(options_.threads + 1)};
  std::atomic<size_t> loads_ = 0;
  std::atomic<size_t> sent_ = 0;  ///< In this round.
  std::atomic<size_t> done_ = 0;
  std::atomic<size_t> refused_ = 0;
  std::atomic<size_t> wrong_ = 0;
};

}  // namespace

int main(int count, char** words) {
  Options options;
  CLI::App app("Runs small models beside loads and unloads, and checks that the process does not grow.");
  app.option_defaults()->always_capture_default();
  app.add_option("--threads", options.threads)->check(CLI::PositiveNumber);
  app.add_option("--runs", options.runs, "After the warm-up")
      ->check(CLI::Range(kRounds * kRunsPerLoad, size_t{1} << 40));
  CLI11_PARSE(app, count, words);
  const bool has_passed = Soak(options).Run();
  fmt::print("{}\n", has_passed ? "ok" : "MISSED");
  return has_passed ? 0 : 1;
}
