/// Promise 4. Each run is watched in a child process, on a new thread: the C library's allocation and locking
/// functions are replaced by counting ones, a filter traps system calls, and the kernel counts page faults.
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <plait/custom_operator.hpp>

#include "runtime/child_process.hpp"
#include "support/catch.hpp"
#include "support/rig.hpp"

namespace {

thread_local int allocations = 0;
thread_local int locks = 0;

template <class Function>
Function* Original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// NOLINTBEGIN(*-reserved-*identifier): glibc's own names for its allocator
extern "C" void* __libc_malloc(size_t);
extern "C" void* __libc_calloc(size_t, size_t);
extern "C" void* __libc_realloc(void*, size_t);
extern "C" void* __libc_memalign(size_t, size_t);
// NOLINTEND(*-reserved-*identifier)

extern "C" void* malloc(size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

extern "C" void* calloc(size_t count, size_t size) noexcept {
  ++allocations;
  return __libc_calloc(count, size);
}

extern "C" void* realloc(void* ptr, size_t size) noexcept {
  ++allocations;
  return __libc_realloc(ptr, size);
}

extern "C" int posix_memalign(void** memptr, size_t alignment, size_t size) noexcept {
  *memptr = aligned_alloc(alignment, size);
  return *memptr != nullptr ? 0 : ENOMEM;
}

extern "C" void* aligned_alloc(size_t alignment, size_t size) noexcept {
  ++allocations;
  return __libc_memalign(alignment, size);
}

extern "C" int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  static std::atomic<int (*)(pthread_mutex_t*)> original;
  if (original == nullptr) {
    original = Original<int(pthread_mutex_t*)>("pthread_mutex_lock");
  }
  ++locks;
  return original.load()(mutex);
}

namespace plait::test {
namespace {

enum Breach {
  kNone = 0,
  kAllocation = 1,
  kLock = 2,
  kPageFault = 4,
  kSystemCall = 8,
  kFailedRun = 16,
  kNoFilter = 32
};

/// From now on, a system call of this thread other than the watcher's own ends the process.
void TrapSystemCalls() {
  std::signal(SIGSYS, [](int) { _exit(kSystemCall); });
  std::array<sock_filter, 5> filter = {{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getrusage, 2, 0),
                                        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
                                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
                                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{filter.size(), filter.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    _exit(kNoFilter);
  }
}

int64_t PageFaults() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

/// The stack is the caller's to fault in: as much as the manual asks for.
[[gnu::noinline]] void TouchStack() {
  std::array<volatile char, 32 << 10> stack;
  for (volatile char& byte : stack) {
    byte = 0;
  }
}

/// Ends the process with the breaches that `action` commits.
template <class Action>
int Watch(const Action& action) {
  std::thread([&] {
    TouchStack();
    std::free(std::malloc(1));
    TrapSystemCalls();
    allocations = locks = 0;
    const int64_t faults = PageFaults();
    const bool succeeded = action();
    _exit((PageFaults() != faults ? kPageFault : kNone) | (allocations > 0 ? kAllocation : kNone) |
          (locks > 0 ? kLock : kNone) | (succeeded ? kNone : kFailedRun));
  }).join();
  return -1;
}

/// The breaches of `body`, which ends with Watch().
///
/// A thread also takes a fault if it meets a page that the kernel is moving, as that does to compact memory
/// on a busy machine. A fault of the code's own comes back in every child, since all start from the same
/// memory.
template <class Body>
int BreachesIn(const Body& body) {
  constexpr int kChildren = 3;
  int breaches = kPageFault;
  for (int child = 0; child < kChildren && breaches == kPageFault; ++child) {
    breaches = InChildProcess(body);
  }
  return breaches;
}

enum class Start { kCold, kAfterOneRun, kPrepared };

/// Runs each set of inputs in turn.
int BreachesOf(const Model& model, const std::vector<const Tensors*>& runs, Start start,
               const LoadOptions& options = {}) {
  std::vector<Tensors> outputs;
  outputs.reserve(runs.size());
  for (const Tensors* inputs : runs) {
    outputs.push_back(Network(model, options).Run(*inputs));
  }
  return BreachesIn([&] {
    const Network network(model, options, {.allocator = std::make_shared<Allocator>()});
    std::vector<std::pair<std::vector<TensorView>, std::vector<OutputBuffer>>> calls;
    for (size_t run = 0; run < runs.size(); ++run) {
      calls.emplace_back(ViewsOf(*runs[run]), BuffersOf(outputs[run]));
      InputShapes shapes;
      for (const Tensor& input : *runs[run]) {
        shapes.push_back({"", input.GetShape()});
      }
      if (start == Start::kPrepared) {
        network.handle->PrepareRealTime(shapes);
      } else if (start == Start::kAfterOneRun) {
        network.Run(*runs[run]);
      }
    }
    const std::stop_source stop;
    const RunOptions run_options{.stop = stop.get_token()};
    return Watch([&] {
      return std::ranges::all_of(calls, [&](auto& call) {
        return network.runtime->TryExecute(*network.handle, call.first, call.second, run_options) ==
               ErrorCode::kOk;
      });
    });
  });
}

/// A recurrent step in one branch, a loop on the reference backend's operators in the other.
Model Branching() {
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {4, 1, 64});
  const auto recurrent = [&] {
    return Values{b.Op("Lstm", {x, RandomWeights(b, {256, 64}), RandomWeights(b, {256, 64})})};
  };
  const auto looping = [&] {
    const auto round = [&](const Values& carried) {
      const Value wide = b.Op("Cast", {carried[1]}, {{"to", static_cast<int64_t>(DataType::kFloat64)}});
      const Value next =
          b.Op("Cast", {b.Op("Erf", {b.Op("Exp", {wide})})}, {{"to", static_cast<int64_t>(kF32)}});
      return Values{b.Op("Less", {carried[0], b.Scalar(3)}), b.Op("Add", {carried[0], b.Scalar(1)}), next};
    };
    return Values{b.Loop(b.Scalar(1, DataType::kBool), {b.Scalar(0), x}, round)[1]};
  };
  b.Output("y", b.If(b.Input("flag", DataType::kBool, {}), recurrent, looping)[0]);
  return b.Build();
}

Model DataDependent() {
  GraphBuilder b;
  b.Output("y",
           b.Op("Neg", {b.Op("Reshape", {b.Op("Exp", {b.Input("x", kF32, {6})}), b.Input("shape", kI64, {2})},
                             {}, "regroup")}));
  return b.Build();
}

TEST_CASE("the watcher sees each kind of breach") {
  const auto breaches_of = [](const auto& action) { return BreachesIn([&] { return Watch(action); }); };
  std::mutex mutex;
  auto* page =
      static_cast<char*>(mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  CHECK((breaches_of([] { return std::make_unique<int>() != nullptr; }) & kAllocation) != 0);
  CHECK((breaches_of([&] { return std::unique_lock(mutex).owns_lock(); }) & kLock) != 0);
  CHECK((breaches_of([&] { return (*page = 1) != 0; }) & kPageFault) != 0);
  CHECK(breaches_of([] { return getppid() != 0; }) == kSystemCall);
  munmap(page, 1);

  const Tensors picture = Inputs(RandomTensor({1, 3, 32, 32}));
  CHECK(BreachesOf(SmallConvNet(), {&picture}, Start::kCold) == kSystemCall);
}

TEST_CASE("a repeat run allocates nothing, locks nothing and makes no system call") {
  const Tensors long_text = Inputs(RandomTensor({2, 20, 32}));
  const Tensors short_text = Inputs(RandomTensor({1, 3, 32}));
  const Tensors wide = Inputs(RandomTensor({6}), IntTensor({2}, {2, 3}));
  const Tensors tall = Inputs(RandomTensor({6}), IntTensor({2}, {6, 1}));
  // Only PrepareRealTime() promises no page faults.
  CHECK((BreachesOf(SmallTransformer(), {&short_text, &long_text}, Start::kAfterOneRun) & ~kPageFault) ==
        kNone);
  CHECK((BreachesOf(DataDependent(), {&wide, &tall}, Start::kAfterOneRun) & ~kPageFault) == kNone);
}

TEST_CASE("repeat runs that take turns keep all their segments") {
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {kAny});
  const auto append = [&](const Values& list) {
    const Value longer = b.Op("Concat", {list[0], x});
    return Values{b.Op("Less", {b.Op("ReduceSum", {longer}), b.Scalar(200)}), longer};
  };
  b.Output("y", b.Loop(b.Scalar(1, DataType::kBool), {x}, append)[0]);
  const Tensors one = Inputs(FloatTensor({1}, {1}));
  const Tensors two = Inputs(FloatTensor({2}, {0.5, 0.5}));
  CHECK((BreachesOf(b.Build(), {&one, &two}, Start::kAfterOneRun) & ~kPageFault) == kNone);
}

TEST_CASE("a prepared first run commits no breach, on any thread and down every branch") {
  const LoadOptions options = GENERATE(LoadOptions(), Plainly());
  const Tensors picture = Inputs(RandomTensor({1, 3, 32, 32}));
  const Tensors larger_picture = Inputs(RandomTensor({2, 3, 48, 32}));
  const Tensors text = Inputs(RandomTensor({2, 20, 32}));
  const Tensors first = Inputs(RandomTensor({4, 1, 64}), BoolScalar(true));
  const Tensors second = Inputs(RandomTensor({4, 1, 64}), BoolScalar(false));
  CHECK(BreachesOf(SmallConvNet(), {&picture, &larger_picture}, Start::kPrepared, options) == kNone);
  CHECK(BreachesOf(SmallTransformer(), {&text}, Start::kPrepared, options) == kNone);
  CHECK(BreachesOf(Branching(), {&first, &second}, Start::kPrepared, options) == kNone);
}

TEST_CASE("a prepared run finds even those weights in memory that packing never wrote") {
  // Its weights are mapped by themselves, and it reads each of their pages.
  class Reader final : public IWorkload {
   public:
    explicit Reader(ILoadContext& context)
        : zeros_(static_cast<const char*>(context.Pack(nullptr, "zeros", Bytes(), [](void* /*packed*/) {}))) {
    }
    std::string_view Kernel() const override { return "reader"; }
    void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
             const RunContext& /*context*/) const override {
      *tensors.Output().As<float>() = static_cast<float>(std::count(zeros_, zeros_ + Bytes(), 0));
    }

   private:
    static size_t Bytes() { return 256 * kKiB; }
    const char* zeros_;
  };
  const auto op = std::make_shared<const CustomOperator>(CustomOperator{
      .name = "test.Reader",
      .infer = [](const Attributes&,
                  std::span<const Operand> inputs) { return std::vector{*inputs[0].type}; },
      .cpu = [](const NodeInfo&, ILoadContext& context) { return std::make_unique<Reader>(context); }});
  GraphBuilder b;
  b.Output("y", b.Node(op, {b.Input("x", kF32, {})})[0]);
  const Model model = b.Build();
  const Tensors x = Inputs(RandomTensor({}));
  Tensors y = Network(model).Run(x);
  CHECK(BreachesIn([&] {
          // An allocator of the application's would have the runtime write the zeros.
          const auto runtime = IRuntime::Create();
          const auto handle = runtime->CreateWorkingMemHandle(runtime->LoadNetwork(model));
          handle->PrepareRealTime();
          const std::vector<TensorView> inputs = ViewsOf(x);
          std::vector<OutputBuffer> buffers = BuffersOf(y);
          return Watch([&] { return runtime->TryExecute(*handle, inputs, buffers) == ErrorCode::kOk; });
        }) == kNone);
}

TEST_CASE("a prepared plan outlasts any number of other shapes") {
  const Tensors text = Inputs(RandomTensor({1, 2, 32}));
  CHECK(BreachesIn([&] {
          const Network network(SmallTransformer(), {}, {.allocator = std::make_shared<Allocator>()});
          network.handle->PrepareRealTime({{"x", {1, 2, 32}}});
          Tensors outputs = network.Run(text);
          for (int64_t length = 3; length < 50; ++length) {
            network.Run(Inputs(RandomTensor({1, length, 32})));
          }
          const std::vector<TensorView> inputs = ViewsOf(text);
          std::vector<OutputBuffer> buffers = BuffersOf(outputs);
          return Watch([&] {
            return network.runtime->TryExecute(*network.handle, inputs, buffers) == ErrorCode::kOk;
          });
        }) == kNone);
}

TEST_CASE("silero_vad can be prepared, at both its sample rates") {
  const char* folder = std::getenv("PLAIT_MODELS");
  if (folder == nullptr) {
    WARN("skipped: PLAIT_MODELS is not set");
    return;
  }
  const Tensors wideband = Inputs(RandomTensor({1, 576}), RandomTensor({2, 1, 128}), IntTensor({}, {16000}));
  const Tensors narrowband = Inputs(RandomTensor({1, 288}), RandomTensor({2, 1, 128}), IntTensor({}, {8000}));
  CHECK(BreachesOf(Model::Read(std::string(folder) + "/silero_vad.onnx"), {&wideband, &narrowband},
                   Start::kPrepared) == kNone);
}

TEST_CASE("PrepareRealTime() names the node that it cannot vouch for") {
  const Network dependent(DataDependent());
  CheckError(ErrorCode::kUnsupported, {"\"regroup\"", "depend on data"},
             [&] { dependent.handle->PrepareRealTime(); });
  CHECK(!dependent.handle->IsAllocated());
  const Network on_device(Branching(), {.backends = {"mock"}},
                          {.backends = {std::make_shared<MockBackend>()}});
  CheckError(ErrorCode::kUnsupported, {"Lstm", "runs on mock"}, [&] { on_device.handle->PrepareRealTime(); });
}

TEST_CASE("a prepared handle advances and resets its state in real time, while others wait for its budget") {
  CHECK(BreachesIn([] {
          const Rig rig({.budgets = {{"cpu", 600 * kKiB}}});
          const auto handle = rig.HandleOf(Quadratic(), "cpu");
          const Tensor first = FilledVector(100 * kKiB, 3);
          handle->BindState({{.output = "y", .input = "x", .value = first.View()}});
          handle->PrepareRealTime();
          [[maybe_unused]] const auto waiting = InBackground([&] { rig.Filled(500 * kKiB, 0, "cpu", {}); });
          WaitUntil([&] { return rig.Host().waiting == 1; });
          const auto run = [&] { return rig.runtime->TryExecute(*handle, {}, {}) == ErrorCode::kOk; };
          return Watch([&] {
            const bool has_run = run() && run();
            handle->ResetState();
            return has_run && run();
          });
        }) == kNone);
}

TEST_CASE("a model's own state is real-time safe from its first run, and so is its reset") {
  CHECK(BreachesIn([] {
          GraphBuilder b;
          const Value total = b.State("total", b.Constant(FilledVector(100 * kKiB, 1).View()));
          b.UpdateState("total", b.Op("Add", {total, total}));
          const Network network(b.Build());
          network.handle->PrepareRealTime();
          const auto run = [&] {
            return network.runtime->TryExecute(*network.handle, {}, {}) == ErrorCode::kOk;
          };
          return Watch([&] {
            const bool has_run = run() && run() && run();
            network.handle->ResetState();
            return has_run && run();
          });
        }) == kNone);
}

}  // namespace
}  // namespace plait::test
