// Times the cpu backend's dense and pruned products, and prints the prices for backends/cpu/cost_model.cpp
// that fit them best, with how well the present prices choose. PLAIT_ISA picks the instruction set. Run it on
// an idle machine.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "backends/cpu/backend.hpp"
#include "backends/cpu/cost_model.hpp"
#include "core/bytes.hpp"
#include "core/strides.hpp"
#include "graph/op.hpp"
#include "graph/ops/integer.hpp"

namespace plait::cpu {
namespace {

constexpr std::pair<int64_t, int64_t> kShapes[] = {{16, 32},   {48, 24},   {32, 128},   {192, 48},
                                                   {128, 128}, {384, 384}, {256, 1024}, {1536, 384}};
constexpr int64_t kRows[] = {1, 2, 4, 6, 9, 16, 24, 32, 49, 128, 784};
constexpr double kDensities[] = {0.01, 0.05, 0.1, 0.2, 0.3, 0.5};
/// Layers are repeated until their weights no longer fit any cache, if that takes no more than kMostCopies.
constexpr size_t kColdBytes = size_t{64} << 20;
constexpr size_t kMostCopies = 128;

struct Sample {
  ProductWork work;
  double time;
};

/// Copies of one layer, which share their input and output.
class Layers final : public ILoadContext {
 public:
  Layers(const IBackend& backend, const ProductWork& work, size_t copies) : work_(work) {
    const DataType type = work.has_bytes ? DataType::kInt8 : DataType::kFloat32;
    tensors_ = {MakeTensor(type, {std::ranges::max(kRows), work.depth}, 1),
                MakeTensor(type, {work.depth, work.columns}, work.density.value_or(1)),
                MakeTensor(type, {}, 0), MakeTensor(DataType::kFloat32, {}, 1),
                MakeTensor(DataType::kFloat32, {std::ranges::max(kRows), work.columns}, 0)};
    const std::string op =
        std::string(work.density ? "Pruned" : "") + (work.has_bytes ? "Quantized" : "") + "MatMul";
    std::vector<ValueType> types(Inputs().size());
    std::vector<Operand> operands(types.size());
    for (size_t input = 0; input < types.size(); ++input) {
      if (const PlannedTensor* tensor = Inputs()[input]) {
        types[input] = ValueType::Of(tensor->type, tensor->shape);
        operands[input] = {&types[input], input != ProductInput::kX ? tensor->data : nullptr};
      }
    }
    const ValueType output = ValueType::Of(DataType::kFloat32, tensors_[kY].shape);
    while (workloads_.size() < copies) {
      workloads_.push_back(
          backend.CreateWorkload({op, CompleteAttributes(GetOp(op), {}), operands, {&output, 1}}, *this));
    }
  }

  Sample Time(int64_t rows, Clock::duration duration) {
    work_.rows = tensors_[kX].shape[0] = tensors_[kY].shape[0] = rows;
    std::vector<const PlannedTensor*> inputs = Inputs();
    std::vector<PlannedTensor> stretched(inputs.size());
    for (size_t input = ProductInput::kZeroOfX; !work_.density && input < inputs.size(); ++input) {
      inputs[input] = &(stretched[input] = BroadcastTo(*inputs[input], tensors_[kY].shape));
    }
    const PlannedTensor* outputs[] = {&tensors_[kY]};
    ExecutionData data = workloads_[0]->Plan({inputs, outputs}, 1);
    const std::shared_ptr<std::byte> scratch = AllocateBytes(data.scratch_bytes);
    data.scratch = scratch.get();
    const RunOptions options;
    Clock::duration best = Clock::duration::max();
    const Clock::time_point end = Clock::now() + duration;
    for (int round = 0; round < 3 || Clock::now() < end; ++round) {
      const Clock::time_point start = Clock::now();
      for (const auto& workload : workloads_) {
        workload->Run({inputs, outputs}, data, RunContext(options));
      }
      best = std::min(best, Clock::now() - start);
    }
    return {work_,
            std::chrono::duration<double, std::nano>(best).count() / static_cast<double>(workloads_.size())};
  }

 private:
  enum { kX, kWeights, kZero, kScale, kY };

  const void* Pack(const void* /*constant*/, std::string_view /*form*/, size_t bytes,
                   const std::function<void(void*)>& fill) override {
    fill(memory_.emplace_back(AllocateBytes(bytes)).get());
    return memory_.back().get();
  }

  /// Ones, among zeros.
  PlannedTensor MakeTensor(DataType type, const Shape& shape, double density) {
    const PlannedTensor tensor =
        PlannedTensor::Dense(type, shape, memory_.emplace_back(AllocateBytes(ByteSize(type, shape))).get());
    std::bernoulli_distribution is_kept(density);
    if (type == DataType::kInt8) {
      std::generate_n(tensor.As<int8_t>(), shape.Elements(), [&] { return is_kept(random_); });
    } else {
      std::generate_n(tensor.As<float>(), shape.Elements(), [&] { return is_kept(random_); });
    }
    return tensor;
  }

  std::vector<const PlannedTensor*> Inputs() const {
    const auto& [x, weights, zero, scale, y] = tensors_;
    return work_.has_bytes
               ? std::vector<const PlannedTensor*>{&x, &weights, {}, {}, &zero, &zero, &scale, &scale}
               : std::vector{&x, &weights};
  }

  ProductWork work_;
  std::minstd_rand random_;
  std::array<PlannedTensor, kY + 1> tensors_;
  std::vector<std::shared_ptr<std::byte>> memory_;
  std::vector<std::unique_ptr<IWorkload>> workloads_;
};

/// A shared machine changes its speed from second to second, so each time is taken in units of this layer's.
class Yardstick {
 public:
  explicit Yardstick(const IBackend& backend) : layer_(backend, {.depth = kSide, .columns = kSide}, 1) {}

  Sample Time(Layers& layers, int64_t rows) {
    const double before = Unit();
    Sample sample = layers.Time(rows, std::chrono::milliseconds(4));
    sample.time /= std::min(before, Unit());
    return sample;
  }

 private:
  static constexpr int64_t kSide = 64;

  /// Sixteen multiply-adds take about 1.
  double Unit() {
    return layer_.Time(kSide, std::chrono::milliseconds(1)).time / (kSide * kSide * kSide / 16.0);
  }

  Layers layer_;
};

/// Least squares of the relative errors, with no price below zero, by coordinate descent.
CostTerms Fit(const Kernels& kernels, const std::vector<Sample>& samples) {
  constexpr int kSweeps = 5000;
  std::vector<CostTerms> shares;
  for (const Sample& sample : samples) {
    for (double& term : shares.emplace_back(CountWork(kernels, sample.work))) {
      term /= sample.time;
    }
  }
  CostTerms prices{};
  for (size_t step = 0; step < kSweeps * prices.size(); ++step) {
    const size_t term = step % prices.size();
    double slope = 0;
    double curvature = 0;
    for (const CostTerms& share : shares) {
      slope += share[term] * (1 - std::inner_product(share.begin(), share.end(), prices.begin(), 0.0));
      curvature += share[term] * share[term];
    }
    prices[term] = curvature > 0 ? std::max(0.0, prices[term] + slope / curvature) : 0;
  }
  return prices;
}

void PrintPrices(const CostTerms& prices) {
  const auto last = std::find_if(prices.rbegin(), prices.rend(), [](double price) { return price != 0; });
  for (const double& price : std::span(prices.begin(), last.base())) {
    std::printf("%s%.3g", &price == prices.data() ? ", {" : ", ", price);
  }
  std::printf("}");
}

/// How far the present prices misjudge a pruned product's share of the dense one's time.
void PrintErrors(const Kernels& kernels, const std::vector<Sample>& dense,
                 const std::vector<Sample>& pruned) {
  std::vector<double> errors;
  errors.reserve(pruned.size());
  for (size_t i = 0; i < pruned.size(); ++i) {
    errors.push_back(pruned[i].time / dense[i].time /
                     (CostOf(kernels, pruned[i].work) / CostOf(kernels, dense[i].work)));
  }
  std::ranges::sort(errors);
  std::printf("  // measured over estimated share at present: %.2f (5%%), %.2f (50%%), %.2f (95%%) of %zu\n",
              errors[errors.size() / 20], errors[errors.size() / 2], errors[errors.size() * 19 / 20],
              errors.size());
}

void Measure(const Kernels& kernels, bool has_bytes) {
  const std::unique_ptr<IBackend> backend = CreateBackend(kernels);
  Yardstick yardstick(*backend);
  std::vector<Sample> dense;
  std::vector<Sample> pruned;
  for (const auto& [depth, columns] : kShapes) {
    const size_t bytes = depth * columns * (has_bytes ? 1 : sizeof(float));
    for (const size_t copies : {size_t{1}, kColdBytes / bytes}) {
      if (copies > kMostCopies) {
        continue;
      }
      ProductWork work{
          .has_bytes = has_bytes, .depth = depth, .columns = columns, .weight_bytes = copies * bytes};
      Layers plain(*backend, work, copies);
      for (const double density : kDensities) {
        work.density = density;
        Layers sparse(*backend, work, copies);
        // With many rows it does not matter where the weights come from.
        for (const int64_t rows : std::span(kRows).first(copies > 1 ? 6 : std::size(kRows))) {
          dense.push_back(yardstick.Time(plain, rows));
          pruned.push_back(yardstick.Time(sparse, rows));
        }
      }
    }
  }
  std::printf("%s of %s", has_bytes ? "bytes" : "floats", kernels.isa);
  PrintPrices(Fit(kernels, dense));
  PrintPrices(Fit(kernels, pruned));
  std::printf("\n");
  PrintErrors(kernels, dense, pruned);
}

}  // namespace
}  // namespace plait::cpu

int main() {
  for (const bool has_bytes : {false, true}) {
    plait::cpu::Measure(plait::cpu::ChooseKernels({}), has_bytes);
  }
}
