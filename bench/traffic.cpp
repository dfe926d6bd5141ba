/// A burst of small requests under a tight budget, while one model is swapped again and again.
///
/// Each thread sends requests of random shapes to three models: on its own handles, on borrowed ones, through
/// a thread pool, and in chains. The budget fits the weights, one load and four of the largest runs.
/// Every result is compared with that of a runtime without a budget, and the memory is counted by an
/// allocator too.
#include <array>
#include <atomic>
#include <cstring>
#include <mutex>
#include <random>
#include <thread>

#include <CLI/CLI.hpp>
#include <fmt/core.h>
#include <unistd.h>

#include <plait/graph_builder.hpp>
#include <plait/runtime.hpp>

#include "resident.hpp"

namespace {

using namespace plait;
using Ints = std::vector<int64_t>;

constexpr size_t kModels = 3;
constexpr size_t kShapesPerModel = 40;
constexpr size_t kRunsThatFit = 4;
constexpr int64_t kWidth = 64;
constexpr double kMiB = 1 << 20;
/// How much the resident size may rise from the second tenth of the traffic to any later one.
constexpr double kMostGrowthMiB = 2;

struct Options {
  size_t threads = 64;
  size_t requests = 100'000;
  size_t swaps = 100;
  bool judges_resident = true;
};

Tensor Noise(const Shape& shape, std::mt19937& random) {
  Tensor tensor("x", DataType::kFloat32, shape);
  std::ranges::generate(tensor.As<float>(),
                        [&] { return std::uniform_real_distribution(-0.3F, 0.3F)(random); });
  return tensor;
}

/// Convolutions, attention, and one whose arena grows midway by as much as its data says.
Model BuildModel(size_t which) {
  std::mt19937 random(which);
  GraphBuilder b;
  const auto weights = [&](const Shape& shape) { return b.Constant(Noise(shape, random).View()); };
  const Dim any = Dim::Dynamic();
  Value y = b.Input("x", DataType::kFloat32, which == 0 ? Dims{1, any, any, 8} : Dims{any, kWidth});
  const auto dense = [&](Value x) { return b.Op("MatMul", {x, weights({kWidth, kWidth})}); };
  if (which == 0) {
    y = b.Op("Relu", {b.Op("Conv", {y, weights({kWidth, 3, 3, 8})})});
    y = b.Op("ReduceMean", {b.Op("Conv", {y, weights({kWidth, 3, 3, kWidth})}), b.Ints({1, 2})});
  } else if (which == 1) {
    const Value scores = b.Op("MatMul", {dense(y), b.Op("Transpose", {dense(y)}, {{"perm", Ints{1, 0}}})});
    y = b.Op("LayerNorm", {b.Op("MatMul", {b.Op("Softmax", {scores}), dense(y)})});
  } else {
    const Value chosen = b.Op("Less", {b.Op("ReduceMax", {dense(y), b.Ints({0})}), b.Scalar(0.5)});
    const Value count =
        b.Op("ReduceSum", {b.Op("Cast", {chosen}, {{"to", static_cast<int64_t>(DataType::kInt64)}})});
    const Value shape = b.Op("Concat", {b.Op("Reshape", {count, b.Ints({1})}), b.Ints({1, 1})});
    y = b.Op("ReduceSum", {b.Op("Tanh", {b.Op("Expand", {dense(y), shape})}), b.Ints({0})});
  }
  b.Output("y", y);
  return b.Build();
}

class CountingAllocator final : public Allocator {
 public:
  void* Allocate(IMemorySpace& space, size_t bytes, MemoryUse use) noexcept override {
    const std::scoped_lock lock(mutex_);
    peak_ = std::max(peak_, held_ += bytes);
    return space.Allocate(bytes, use);
  }
  void Free(IMemorySpace& space, void* address, size_t bytes, MemoryUse use) noexcept override {
    space.Free(address, bytes, use);
    const std::scoped_lock lock(mutex_);
    held_ -= bytes;
  }
  size_t Peak() const { return peak_; }

 private:
  std::mutex mutex_;
  size_t held_ = 0;
  size_t peak_ = 0;
};

struct Case {
  size_t model;
  Tensor input;
  Tensor expected;
};

/// The models, their cases, and the budget that those make.
struct Workload {
  Workload() {
    std::mt19937 random(1);
    size_t largest_run = 0;
    for (size_t model = 0; model < kModels; ++model) {
      files[model] =
          std::filesystem::temp_directory_path() / fmt::format("plait-traffic-{}-{}", getpid(), model);
      BuildModel(model).Write(files[model]);
      const std::unique_ptr<IRuntime> runtime = IRuntime::Create();
      const NetworkId id = runtime->LoadNetwork(files[model]);
      const MemoryStatistics loaded = runtime->GetMemoryStatistics()[0];
      // The first is loaded anew beside its predecessor.
      budget += loaded.used_bytes + (model == 0 ? loaded.peak_bytes : 0);
      for (size_t index = 0; index < kShapesPerModel; ++index) {
        const auto size = [&](int64_t most) {
          return std::uniform_int_distribution<int64_t>(5, most)(random);
        };
        Tensor input = Noise(
            model == 0 ? Shape{1, size(20), size(20), 8} : Shape{size(model == 1 ? 96 : 12), kWidth}, random);
        const auto handle = runtime->CreateWorkingMemHandle(id);
        Tensor expected = std::move(runtime->Execute(*handle, std::array{input.View()})[0]);
        const MemoryUsage usage = handle->GetMemoryUsage();
        largest_run = std::max(largest_run, usage.working_bytes + usage.plan_bytes);
        cases.push_back({model, std::move(input), std::move(expected)});
      }
    }
    budget += kRunsThatFit * largest_run;
  }
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;
  ~Workload() {
    for (const std::filesystem::path& file : files) {
      std::filesystem::remove(file);
    }
  }

  std::array<std::filesystem::path, kModels> files;
  std::vector<Case> cases;
  size_t budget = 0;
};

class Traffic {
 public:
  explicit Traffic(const Options& options) : options_(options) {
    for (size_t model = 0; model < kModels; ++model) {
      networks_[model] = runtime_->LoadNetwork(workload_.files[model]);
    }
  }

  /// Returns whether all went as it should.
  bool Run() {
    const Clock::time_point start = Clock::now();
    std::array<double, 10> resident{};
    {
      std::vector<std::jthread> clients;
      while (clients.size() < options_.threads) {
        clients.emplace_back([this, seed = clients.size()] { Send(seed); });
      }
      for (size_t done = 0; (done = done_) < options_.requests;) {
        if (swaps_ < options_.swaps && done >= swaps_ * options_.requests / (options_.swaps + 1)) {
          runtime_->UnloadNetwork(networks_[0].exchange(runtime_->LoadNetwork(workload_.files[0])));
          ++swaps_;
        }
        double& highest = resident[done * resident.size() / options_.requests];
        highest = std::max(highest, ResidentMiB());
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
      }
    }
    return Report(std::chrono::duration<double>(Clock::now() - start).count(), resident);
  }

 private:
  using Handles = std::array<std::unique_ptr<IWorkingMemHandle>, kModels>;

  void Send(size_t seed) {
    std::mt19937 random(seed);
    Handles handles;
    for (size_t number = 0; (number = sent_++) < options_.requests; ++done_) {
      // The traffic keeps in step with the swaps, so that all of them happen under it.
      while (number * (options_.swaps + 1) / options_.requests > swaps_) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
      const Case& request = workload_.cases[random() % workload_.cases.size()];
      try {
        const Tensor result = AskAnyVersion(request, random() % 4, handles);
        const bool is_right = result.GetShape() == request.expected.GetShape() &&
                              std::memcmp(result.Data(), request.expected.Data(), result.Bytes()) == 0;
        wrong_ += is_right ? 0 : 1;
      } catch (const std::exception& error) {
        fmt::print("{}\n", error.what());
        ++failed_;
      }
      // An idle handle of the swapped model would keep its old weights.
      handles[0].reset();
    }
  }

  Tensor AskAnyVersion(const Case& request, size_t way, Handles& handles) {
    for (;;) {
      const NetworkId id = networks_[request.model];
      try {
        return Ask(id, request.input.View(), way, handles[request.model]);
      } catch (const Error& error) {
        if (std::string_view(error.what()).find("was unloaded") == std::string_view::npos) {
          throw;
        }
      }
    }
  }

  Tensor Ask(NetworkId id, const TensorView& input, size_t way, std::unique_ptr<IWorkingMemHandle>& handle) {
    if (way == 0) {
      handle = handle != nullptr ? std::move(handle) : runtime_->CreateWorkingMemHandle(id);
      return std::move(runtime_->Execute(*handle, std::array{input})[0]);
    }
    if (way == 1) {
      return std::move(runtime_->Execute(id, std::array{input})[0]);
    }
    if (way == 2) {
      Answer answer = pool_->Schedule({.network = id, .inputs = {input}}).answer.get();
      return answer.status == ErrorCode::kOk ? std::move(answer.outputs[0])
                                             : throw Error(answer.status, answer.message);
    }
    // The first step's result waits for the second's.
    const ChainStep step{id, {{"x", input}}};
    const AllocationId result = runtime_->ExecuteChain({{step, step}, {StepOutput{0}}})[0];
    Tensor copy = runtime_->ReadAllocation(result);
    runtime_->ReleaseAllocation(result);
    return copy;
  }

  bool Report(double seconds, std::span<const double> resident) const {
    const MemoryStatistics host = runtime_->GetMemoryStatistics()[0];
    fmt::print("{} requests from {} threads in {:.1f} s, through {} swaps: {} failed, {} wrong\n",
               done_.load(), options_.threads, seconds, swaps_.load(), failed_.load(), wrong_.load());
    fmt::print(
        "budget {:.3f} MiB; peak {:.3f} by the books, {:.3f} at the allocator; {} waits, {} reclaims\n",
        workload_.budget / kMiB, host.peak_bytes / kMiB, allocator_->Peak() / kMiB, host.waits,
        host.reclaims);
    const double growth = *std::ranges::max_element(resident.subspan(1)) - resident[1];
    fmt::print("highest resident MiB in each tenth:");
    for (const double size : resident) {
      fmt::print(" {:.1f}", size);
    }
    fmt::print("\n");
    const bool is_flat = growth <= kMostGrowthMiB;
    return failed_ + wrong_ == 0 && swaps_ == options_.swaps && host.waits > 0 &&
           std::max(host.peak_bytes, allocator_->Peak()) <= workload_.budget &&
           (is_flat || !options_.judges_resident);
  }

  const Options options_;
  const Workload workload_;
  const std::shared_ptr<CountingAllocator> allocator_ = std::make_shared<CountingAllocator>();
  const std::unique_ptr<IRuntime> runtime_ =
      IRuntime::Create({.allocator = allocator_, .budgets = {{"cpu", workload_.budget}}});
  const std::unique_ptr<Threadpool> pool_ =
      runtime_->CreateThreadpool({.threads = 8, .queue_capacity = options_.threads});
  std::array<std::atomic<NetworkId>, kModels> networks_{};
  std::atomic<size_t> sent_ = 0;
  std::atomic<size_t> done_ = 0;
  std::atomic<size_t> swaps_ = 0;
  std::atomic<size_t> failed_ = 0;
  std::atomic<size_t> wrong_ = 0;
};

}  // namespace

int main(int count, char** words) {
  Options options;
  CLI::App app("Runs many small requests under a tight budget, while a model is swapped.");
  app.option_defaults()->always_capture_default();
  app.add_option("--threads", options.threads)->check(CLI::PositiveNumber);
  app.add_option("--requests", options.requests)->check(CLI::PositiveNumber);
  app.add_option("--swaps", options.swaps);
  app.add_flag("!--no-resident", options.judges_resident, "Do not judge the resident size");
  CLI11_PARSE(app, count, words);
  const bool has_passed = Traffic(options).Run();
  fmt::print("{}\n", has_passed ? "ok" : "MISSED");
  return has_passed ? 0 : 1;
}
