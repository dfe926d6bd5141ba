#include "faults/scenarios.hpp"

#include <array>

#include "core/out_of_memory.hpp"

namespace plait::test {
namespace {

constexpr size_t kRuns = 3;  // A device captures the second, and replays the third.

/// A loaded subject, and what runs in a row give on a new handle.
struct Loaded {
  Loaded(IRuntime& runtime, const Subject& subject)
      : id(runtime.LoadNetwork(subject.file, subject.options)), inputs(ViewsOf(subject.inputs)) {
    const auto handle = runtime.CreateWorkingMemHandle(id);
    for (Tensors& outputs : expected) {
      outputs = runtime.Execute(*handle, inputs);
    }
    for (const TensorView& input : inputs) {
      shapes.push_back({std::string(input.name), input.shape});
    }
  }

  void ExpectRun(size_t run, const Tensors& outputs) const {
    Trial::Expect(SameBits(outputs, expected.at(run)), "a run gives the same bits");
  }

  NetworkId id;
  std::vector<TensorView> inputs;
  InputShapes shapes;
  std::array<Tensors, kRuns> expected;
};

Tensors Like(const Tensors& tensors) {
  Tensors others;
  for (const Tensor& tensor : tensors) {
    others.emplace_back(tensor.Name(), tensor.Type(), tensor.GetShape());
  }
  return others;
}

/// An answer that is out of memory is a failed call, like a refused request.
Answer Await(Trial& trial, Threadpool& pool, const Request& request) {
  std::array copies = {request, request};
  size_t attempt = 0;
  Answer answer;
  trial.Call([&] {
    Scheduled scheduled = pool.Schedule(std::move(copies.at(attempt++)));
    answer = scheduled.answer.get();
    scheduled.token.Wait();
    if (answer.status == ErrorCode::kOutOfMemory) {
      throw HeapExhausted();
    }
  });
  Trial::Expect(answer.status == ErrorCode::kOk, answer.message.c_str());
  return answer;
}

}  // namespace

Scenario Loading(IRuntime& runtime, const Subject& subject) {
  const auto loaded = std::make_shared<const Loaded>(runtime, subject);
  return [&runtime, &subject, loaded](Trial& trial) {
    NetworkId id{};
    trial.Call([&] { id = runtime.LoadNetwork(subject.file, subject.options); });
    loaded->ExpectRun(0, runtime.Execute(*runtime.CreateWorkingMemHandle(id), loaded->inputs));
    trial.Call([&] { runtime.UnloadNetwork(id); });
  };
}

Scenario Running(IRuntime& runtime, const Subject& subject) {
  const auto loaded = std::make_shared<const Loaded>(runtime, subject);
  return [&runtime, loaded](Trial& trial) {
    std::unique_ptr<IWorkingMemHandle> handle;
    trial.Call([&] { handle = runtime.CreateWorkingMemHandle(loaded->id); });
    trial.Call([&] { handle->GetRequiredMemory(loaded->shapes); });
    trial.Call([&] { handle->Allocate(loaded->shapes); });
    Tensors outputs;
    trial.Call([&] { outputs = runtime.Execute(*handle, loaded->inputs); });
    loaded->ExpectRun(0, outputs);
    std::vector<std::byte> saved;
    trial.Call([&] { saved = handle->SaveState(); });

    for (size_t run = 1; run < kRuns; ++run) {
      outputs = Like(loaded->expected.at(run));
      std::vector<OutputBuffer> buffers = BuffersOf(outputs);
      trial.Call([&] { runtime.Execute(*handle, loaded->inputs, buffers); });
      loaded->ExpectRun(run, outputs);
    }
    trial.Call([&] { handle->Free(); });
    trial.Call([&] { handle->RestoreState(saved); });
    trial.Call([&] { outputs = runtime.Execute(*handle, loaded->inputs); });
    loaded->ExpectRun(1, outputs);
    trial.Call([&] { outputs = runtime.Execute(loaded->id, loaded->inputs); });
    loaded->ExpectRun(0, outputs);
  };
}

Scenario Scheduling(IRuntime& runtime, const Subject& subject) {
  const auto loaded = std::make_shared<const Loaded>(runtime, subject);
  return [&runtime, loaded](Trial& trial) {
    const auto handle = runtime.CreateWorkingMemHandle(loaded->id);
    std::unique_ptr<Threadpool> pool;
    trial.Call([&] { pool = runtime.CreateThreadpool({.threads = 2}); });
    const std::stop_source stop;
    Request request{.handle = handle.get(), .inputs = loaded->inputs, .options = {.stop = stop.get_token()}};
    loaded->ExpectRun(0, Await(trial, *pool, request).outputs);

    Scheduled earlier = pool->Schedule(request);
    loaded->ExpectRun(1, earlier.answer.get().outputs);
    earlier.token.Wait();
    request.after = {earlier.token};
    loaded->ExpectRun(2, Await(trial, *pool, request).outputs);

    loaded->ExpectRun(0, Await(trial, *pool, {.network = loaded->id, .inputs = loaded->inputs}).outputs);
    trial.Call([&] { pool->Drain(); });
    trial.Call([&] { pool->Shutdown(); });
  };
}

Scenario Chaining(IRuntime& runtime, const Subject& subject) {
  const auto loaded = std::make_shared<const Loaded>(runtime, subject);
  const TensorView between = [&] {
    TensorView view = loaded->expected[0].at(0).View();
    view.name = {};
    return view;
  }();
  const auto twice = std::make_shared<const Tensors>(runtime.Execute(loaded->id, {&between, 1}));
  return [&runtime, &subject, loaded, twice](Trial& trial) {
    const auto take = [&](const std::vector<AllocationId>& results, const Tensors& expected) {
      const AllocationRef result = results.at(0);
      std::optional<Tensor> tensor;
      trial.Call([&] { tensor = runtime.ReadAllocation(result); });
      trial.Call([&] { runtime.ReleaseAllocation(result.id); });
      Trial::Expect(SameBits(Inputs(std::move(tensor).value()), expected), "a chain gives the same bits");
    };
    AllocationId input;
    trial.Call([&] { input = runtime.CreateAllocation(loaded->inputs[0], subject.options.backends[0]); });
    const std::vector<AllocationRef> elements = {input};
    AllocationId tuple;
    trial.Call([&] { tuple = runtime.MakeTuple(elements); });

    const std::vector<Argument> arguments = {{"", AllocationRef(tuple, {0})}};
    std::vector<AllocationId> results;
    trial.Call([&] { results = runtime.Execute(loaded->id, arguments); });
    take(results, loaded->expected[0]);

    const Chain chain{{{loaded->id, arguments}, {loaded->id, {{"", StepOutput{0}}}}}};
    trial.Call([&] { results = runtime.ExecuteChain(chain); });
    take(results, *twice);
    take(Await(trial, *runtime.CreateThreadpool({.threads = 1}), {.chain = chain}).allocations, *twice);
    runtime.ReleaseAllocation(tuple);
    runtime.ReleaseAllocation(input);
  };
}

}  // namespace plait::test
