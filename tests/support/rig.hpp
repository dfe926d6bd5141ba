/// A runtime with the mock device, small models whose results are easy to tell, and ways to order threads.
#pragma once

#include <functional>
#include <future>

#include "support/mock_backend.hpp"
#include "support/network.hpp"

namespace plait::test {

inline constexpr size_t kKiB = 1024;

/// For a call that must not wait for memory.
RunOptions AtOnce();

struct Rig {
  explicit Rig(RuntimeOptions options = {});

  NetworkId Load(const Model& model, const BackendId& backend = "mock") const;
  std::unique_ptr<IWorkingMemHandle> HandleOf(const Model& model, const BackendId& backend = "mock") const;

  /// A vector of `bytes`, all of whose floats are `value`.
  AllocationId Filled(size_t bytes, float value, const BackendId& backend = "mock",
                      const RunOptions& options = AtOnce()) const;
  AllocationId Allocate(const Floats& values, const BackendId& backend = "mock") const;
  Floats Read(const AllocationRef& tensor) const { return FloatsOf(runtime->ReadAllocation(tensor)); }
  bool IsLive(AllocationId id) const;

  MemoryStatistics Host() const { return runtime->GetMemoryStatistics().at(0); }
  MemoryStatistics Device() const { return runtime->GetMemoryStatistics().at(1); }
  MemoryStatistics Of(const BackendId& backend) const { return backend == "mock" ? Device() : Host(); }

  std::shared_ptr<MockBackend> mock = std::make_shared<MockBackend>();
  std::unique_ptr<IRuntime> runtime;
};

Tensor FilledVector(size_t bytes, float value);

// These take vectors of any length, and have no weights.
/// y = x + x, in one workload that can run in place.
Model Doubling();
/// y = -x + x * x. Its arena is as large as x on the cpu backend.
Model Quadratic();
/// sum = a + b, difference = a - b.
Model SumAndDifference();
/// y = the sum of x times `repeats`, by way of a tensor that many times as large. So it grows midway.
Model Repeating();
/// y = x with itself appended, `rounds` times. It grows in each round.
Model GrowingLoop();
/// y = x[index], which fails at run time for a bad index.
Model Picking();
/// y = x after `rounds` rounds that change nothing.
Model Spinning();

/// Holds each run that is given it after its first workload, until it is opened.
class Gate final : public IProfiler {
 public:
  void Record(size_t workload, std::string_view kernel, Clock::time_point start,
              Clock::time_point end) noexcept override;
  void WaitForRuns(int count = 1) const;
  int Arrivals() const { return arrivals_; }
  void Open() { opening_.set_value(); }

 private:
  std::atomic<int> arrivals_ = 0;
  std::promise<void> opening_;
  std::shared_future<void> is_open_ = opening_.get_future();
};

/// Throws if it has not come true after a minute.
void WaitUntil(const std::function<bool()>& condition);

/// The code that `action` throws, if any.
ErrorCode CodeOf(const std::function<void()>& action);
std::future<ErrorCode> InBackground(std::function<void()> action);

}  // namespace plait::test
