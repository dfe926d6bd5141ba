/// What the cpu backend promises whatever the kernel: its choice of instruction set, its bits and its memory.
#include "backends/cpu/backend.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>

#include <sys/auxv.h>

#include "backends/cpu/probe.hpp"
#include "backends/sweeps.hpp"
#include "os/host.hpp"
#include "support/catch.hpp"

namespace plait::test {
namespace {

using Ints = std::vector<int64_t>;

std::string ChosenIsa(std::string_view limit) {
  const std::string kernel(cpu::CreateBackend(limit)->CreateCopy()->Kernel());
  return kernel.substr(kernel.find('.') + 1);
}

/// Sets PLAIT_ISA while it lives.
class IsaVariable {
 public:
  explicit IsaVariable(const char* value) { setenv("PLAIT_ISA", value, 1); }
  ~IsaVariable() { setenv("PLAIT_ISA", before_.c_str(), 1); }

 private:
  std::string before_ = os::EnvironmentVariable("PLAIT_ISA");
};

[[maybe_unused]] bool CpuInfoLists(const std::string& flag) {
  std::ifstream words("/proc/cpuinfo");
  return std::count(std::istream_iterator<std::string>(words), {}, flag) > 0;
}

TEST_CASE("The backend takes the best instruction set within its limit") {
  std::vector<std::string_view> expected{"portable"};
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    expected.insert(expected.begin(), "avx2");
  }
  // Clang 14 cannot be asked about AVX-VNNI.
  if (CpuInfoLists("avx_vnni")) {
    expected.insert(expected.begin(), "avxvnni");
  }
  if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vl")) {
    expected.insert(expected.begin(), "avx512");
    if (__builtin_cpu_supports("avx512vnni")) {
      expected.insert(expected.begin(), "avx512vnni");
      if (__builtin_cpu_supports("avx512vbmi")) {
        expected.insert(expected.begin(), "avx512vbmi");
      }
    }
  }
#else
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) {
    expected.insert(expected.begin(), "neondot");
  }
#endif
  REQUIRE(cpu::AvailableIsas() == expected);
  const std::string best(expected[0]);
  const IsaVariable unset("");
  CHECK(ChosenIsa("") == best);
  CHECK(ChosenIsa("avx512vbmi") == best);
  for (const std::string_view isa : expected) {
    CHECK(ChosenIsa(isa) == std::string(isa));
  }
  CHECK(ChosenIsa("avx2") == std::string(expected.size() > 1 ? expected.end()[-2] : "portable"));
  CHECK(ChosenIsa("portable") == "portable");
  CheckError(ErrorCode::kInvalidArgument,
             {"\"sse9\"", "avx512vbmi, avx512vnni, avx512, avxvnni, avx2, neondot, portable"},
             [] { ChosenIsa("sse9"); });
}

TEST_CASE("PLAIT_ISA is the limit unless the application gives one") {
  const IsaVariable lowest("portable");
  CHECK(ChosenIsa("") == "portable");
  CHECK(ChosenIsa("avx512vbmi") == std::string(cpu::AvailableIsas()[0]));
  const IsaVariable unknown("sse9");
  CheckError(ErrorCode::kInvalidArgument, {"PLAIT_ISA", "\"sse9\""}, [] { ChosenIsa(""); });
}

/// Each is large enough for several tasks.
std::vector<Node> HeavyNodes() {
  Random random(1);
  const auto any = [&](const Shape& shape) { return random.Uniform(shape); };
  const Array image = any({2, 31, 33, 37});
  return {
      {"MatMul",
       {any({2, 250, 800}), any({2, 800, 70}), any({70}), any({2, 250, 70})},
       {{"activation", "Gelu"}}},
      {"Conv", {image, any({70, 3, 3, 37})}, {{"pads", Ints{1, 1, 1, 1}}}},
      {"Conv", {image, any({37, 3, 3, 1})}, {{"groups", 37}}},
      {"AveragePool", {image}, {{"kernel", Ints{3, 3}}}},
      {"Lstm", {any({3, 30, 90}), any({400, 90}), any({400, 100})}},
      {"Softmax", {image}},
      {"Softmax", {image}, {{"axis", 1}}},
      {"LayerNorm", {image}},
      {"ReduceMean", {image, List({1, 2})}},
      {"ReduceSum", {image, List({3})}},
      {"Tanh", {image}},
      {"Div", {image, any({37})}},
      {"Resize", {image, Row({1, 1.5, 1.5, 1})}, {{"mode", "linear"}}},
  };
}

TEST_CASE("Bits depend neither on the threads nor on the alignment of the buffers") {
  for (const Node& node : HeavyNodes()) {
    for (const Subject& table : Tables()) {
      for (const Constants constants : {Constants::kNone, Constants::kAllButFirst}) {
        INFO(table.name << ": " << Describe(node));
        const Observation alone = Observe(table, node, {.constants = constants});
        const Observation shared =
            Observe(table, node, {.constants = constants, .flush_at_start = true, .workers = 4});
        CHECK((alone.outputs[0].bytes == shared.outputs[0].bytes));
      }
    }
  }
}

TEST_CASE("Kernels overwrite an operand with the same bits as they write elsewhere") {
  Random random(1);
  const Array x = random.Uniform({1, 5, 7, 9});
  const Node nodes[] = {
      {"MatMul", {random.Uniform({1, 5, 7, 800}), random.Uniform({800, 9}), kAbsent, x}},
      {"Conv", {x, random.Uniform({9, 3, 3, 9}), kAbsent, x}, {{"auto_pad", "same_upper"}}},
      {"Sigmoid", {x}},
      {"Sub", {x, random.Uniform({9})}},
      {"Sub", {random.Uniform({9}), x}},
      {"Softmax", {x}},
      {"Softmax", {x}, {{"axis", 1}}},
      {"LayerNorm", {x}},
  };
  for (const Node& node : nodes) {
    for (const Subject& table : Tables()) {
      INFO(table.name << ": " << Describe(node));
      const Observation in_place = Observe(table, node, {.in_place = true});
      CHECK(in_place.ran_in_place);
      CHECK((in_place.outputs[0].bytes == Observe(table, node, {}).outputs[0].bytes));
    }
  }
}

Node ExactProduct(std::string_view op, const Shape& x, const Shape& weights) {
  const Array zero = Zeros(DataType::kInt8, {});
  return {op, {Zeros(zero.type, x), Zeros(zero.type, weights), zero, zero}};
}

TEST_CASE("Scratch never grows when a size shrinks") {
  using Make = Node (*)(int64_t size);
  const Make families[] = {
      [](int64_t n) {
        return Node{"MatMul", {Count({n, 9}), Count({9, 20})}};
      },
      [](int64_t n) {
        return Node{"MatMul", {Count({2, n}), Count({n, 20})}};
      },
      [](int64_t n) {
        return Node{"MatMul", {Count({2, 9}), Count({9, n})}};
      },
      [](int64_t n) {
        return Node{"MatMul", {Count({n, 9}), Count({9})}};
      },
      [](int64_t n) {
        return Node{"Conv", {Count({1, 20, n}), Count({4, 20, n})}};
      },
      [](int64_t n) {
        return ExactProduct("IntegerMatMul", {n, 9}, {9, 20});
      },
      [](int64_t n) {
        return ExactProduct("IntegerMatMul", {200, n}, {n, 2});
      },
      [](int64_t n) {
        return ExactProduct("IntegerMatMul", {2, 9}, {9, n});
      },
      [](int64_t n) {
        return ExactProduct("IntegerConv", {1, n + 2, 3}, {4, 3, 3});
      },
      [](int64_t n) {
        return Node{"MaxPool", {Zeros(DataType::kInt8, {1, n + 2, 3})}, {{"kernel", Ints{3}}}};
      },
      [](int64_t n) {
        return Node{"Lstm", {Count({n, 2, 1}), Count({8, 1}), Count({8, 2})}};
      },
      [](int64_t n) {
        return Node{"Lstm", {Count({5, n, 1}), Count({8, 1}), Count({8, 2})}};
      },
  };
  for (const Make make : families) {
    for (const Subject& table : Tables()) {
      size_t smaller = 0;
      for (const int64_t size : {1, 2, 5, 12, 13, 16, 17, 24, 25, 64, 65, 241, 768, 769, 1537}) {
        INFO(table.name << ": " << Describe(make(size)));
        const size_t bytes = Observe(table, make(size), {}).scratch_bytes;
        CHECK(bytes >= std::max<size_t>(smaller, 1));
        smaller = bytes;
      }
    }
  }
}

TEST_CASE("With constant weights only Lstm and Winograd's method need scratch") {
  for (const Node& node : HeavyNodes()) {
    INFO(Describe(node));
    const Observation seen = Observe(Tables()[0], node, kConstantWeights);
    CHECK((seen.scratch_bytes > 0) == (node.op == "Lstm" || seen.kernel.starts_with("conv.winograd")));
  }
}

}  // namespace
}  // namespace plait::test
