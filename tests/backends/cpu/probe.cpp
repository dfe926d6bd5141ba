#include "backends/cpu/probe.hpp"

#include <barrier>
#include <thread>

#include "backends/cpu/tables.hpp"
#include "backends/ref/backend.hpp"
#include "backends/sweeps.hpp"
#include "support/catch.hpp"

namespace plait::test {
namespace {

/// Its threads start beforehand, since the harness counts the allocations of a run.
class Threads final : public IExecutor {
 public:
  explicit Threads(size_t workers) : workers_(workers), barrier_(static_cast<ptrdiff_t>(workers)) {
    for (size_t worker = 1; worker < workers; ++worker) {
      threads_.emplace_back([this, worker] {
        while (Work(worker)) {
        }
      });
    }
  }
  ~Threads() override { Run(0, nullptr, nullptr); }

  size_t Workers() const override { return workers_; }
  void Run(size_t workers, Job job, void* argument) noexcept override {
    wanted_ = workers;
    job_ = job;
    argument_ = argument;
    Work(0);
  }

 private:
  bool Work(size_t worker) {
    barrier_.arrive_and_wait();
    const bool goes_on = job_ != nullptr;
    if (goes_on && worker < wanted_) {
      job_(argument_, worker);
    }
    barrier_.arrive_and_wait();
    return goes_on;
  }

  size_t workers_;
  size_t wanted_ = 0;
  Job job_ = nullptr;
  void* argument_ = nullptr;
  std::barrier<> barrier_;
  std::vector<std::jthread> threads_;
};

class WatchedWorkload final : public IWorkload {
 public:
  WatchedWorkload(std::unique_ptr<IWorkload> inner, Observation& seen, IExecutor& threads)
      : inner_(std::move(inner)), seen_(seen), threads_(threads) {}

  std::string_view Kernel() const override { return inner_->Kernel(); }
  bool OwnsInput(size_t input) const override { return inner_->OwnsInput(input); }
  bool CanOverwrite(size_t input) const override { return inner_->CanOverwrite(input); }
  bool AcceptsStrides(size_t input, const PlannedTensor& tensor) const override {
    return inner_->AcceptsStrides(input, tensor);
  }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    ExecutionData data = inner_->Plan(tensors, workers);
    seen_.kernel = data.kernel;
    seen_.scratch_bytes = data.scratch_bytes;
    seen_.state_bytes = data.state_bytes;
    seen_.read_strided.clear();
    for (const PlannedTensor* input : tensors.inputs) {
      seen_.read_strided.push_back(input != nullptr && !input->IsDense());
    }
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    for (const PlannedTensor* input : tensors.inputs) {
      seen_.ran_in_place |= input != nullptr && input->data == tensors.Output().data;
    }
    inner_->Run(tensors, data, RunContext(context.Options(), nullptr, &threads_));
  }

 private:
  std::unique_ptr<IWorkload> inner_;
  Observation& seen_;
  IExecutor& threads_;
};

/// The node runs after any copies of its inputs, so it is what the observation is left with.
class WatchedBackend final : public IBackend {
 public:
  WatchedBackend(const IBackend& inner, Observation& seen, IExecutor& threads)
      : inner_(inner), seen_(seen), threads_(threads) {}

  BackendId Id() const override { return inner_.Id(); }
  std::unique_ptr<IWorkload> CreateCopy() const override { return Watch(inner_.CreateCopy()); }
  std::unique_ptr<IWorkload> CreateWorkload(const NodeInfo& node, ILoadContext& context) const override {
    return Watch(inner_.CreateWorkload(node, context));
  }

 private:
  std::unique_ptr<IWorkload> Watch(std::unique_ptr<IWorkload> workload) const {
    REQUIRE(workload != nullptr);
    return std::make_unique<WatchedWorkload>(std::move(workload), seen_, threads_);
  }

  const IBackend& inner_;
  Observation& seen_;
  IExecutor& threads_;
};

}  // namespace

const std::vector<Subject>& Tables() {
  static const std::vector<Subject> tables = [] {
    std::vector<Subject> subjects = CpuSubjects();
    std::erase_if(subjects, [](const Subject& subject) { return subject.backend == nullptr; });
    return subjects;
  }();
  return tables;
}

Array Wholes(const Shape& shape) {
  Random random(shape.Elements() * kMaxRank + shape.Rank());
  return random.Uniform(shape, -5, 5).As(DataType::kInt32).As(DataType::kFloat32);
}

Observation Observe(const Subject& subject, const Node& node, const Variant& variant) {
  Observation seen;
  Threads threads(variant.workers);
  seen.outputs = Run(WatchedBackend(*subject.backend, seen, threads), node, variant).value();
  return seen;
}

void CheckKernel(std::string_view kernel, const Node& node, const Variant& variant, Tolerance tolerance) {
  constexpr size_t kMostStateBytes = 640;
  const std::vector<Array> expected = Run(*ref::CreateBackend(), node, {}).value();
  for (const Subject& table : Tables()) {
    INFO(table.name << ", " << variant.name << ": " << Describe(node));
    const Observation seen = Observe(table, node, variant);
    CHECK(seen.kernel == std::string(kernel) + table.name.substr(table.name.find('.')));
    CHECK(seen.state_bytes <= kMostStateBytes);
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::string difference = Difference(seen.outputs[i], expected[i], tolerance);
      INFO(difference);
      CHECK(difference.empty());
    }
  }
}

}  // namespace plait::test
