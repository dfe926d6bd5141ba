// Loads one model and measures it for the scripts in this folder, through the public interface.
// It answers each line of JSON on its input with one on its output; driver.py is the other end.
#include <atomic>
#include <barrier>
#include <cstring>
#include <ctime>
#include <fstream>
#include <future>
#include <iostream>
#include <map>
#include <thread>

#include <nlohmann/json.hpp>

#include <plait/runtime.hpp>

#include "resident.hpp"

namespace {

using nlohmann::json;
using plait::Tensor;
using Tensors = std::vector<Tensor>;
using Handle = std::unique_ptr<plait::IWorkingMemHandle>;
/// For each input that is state, the output of the call before that feeds it.
using Carry = std::map<std::string, std::string>;

plait::DataType TypeNamed(const std::string& name) {
  for (const auto type : {plait::DataType::kFloat32, plait::DataType::kInt64, plait::DataType::kInt8,
                          plait::DataType::kUInt8}) {
    if (ToString(type) == name) {
      return type;
    }
  }
  throw std::runtime_error("no benchmark has tensors of type " + name);
}

Tensors ReadTensors(const json& descriptions) {
  Tensors tensors;
  for (const json& entry : descriptions) {
    const plait::Shape shape(entry.at("shape").get<std::vector<int64_t>>());
    Tensor& tensor = tensors.emplace_back(entry.at("name"), TypeNamed(entry.at("type")), shape);
    std::ifstream file(entry.at("file").get<std::string>(), std::ios::binary);
    file.exceptions(std::ios::failbit);
    file.read(static_cast<char*>(tensor.Data()), static_cast<std::streamsize>(tensor.Bytes()));
  }
  return tensors;
}

json WriteTensors(const Tensors& tensors, const std::string& prefix) {
  json descriptions = json::array();
  for (const Tensor& tensor : tensors) {
    const std::string path = prefix + std::to_string(descriptions.size());
    std::ofstream file(path, std::ios::binary);
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.write(static_cast<const char*>(tensor.Data()), static_cast<std::streamsize>(tensor.Bytes()));
    descriptions.push_back({{"name", tensor.Name()},
                            {"type", ToString(tensor.Type())},
                            {"shape", std::vector(tensor.GetShape().begin(), tensor.GetShape().end())},
                            {"file", path}});
  }
  return descriptions;
}

std::vector<plait::TensorView> ViewsOf(const Tensors& tensors) {
  std::vector<plait::TensorView> views;
  for (const Tensor& tensor : tensors) {
    views.push_back(tensor.View());
  }
  return views;
}

bool SameBits(const Tensors& left, const Tensors& right) {
  return std::ranges::equal(left, right, [](const Tensor& a, const Tensor& b) {
    return a.GetShape() == b.GetShape() && std::memcmp(a.Data(), b.Data(), a.Bytes()) == 0;
  });
}

/// Calls `job` with each number below `count`, on as many threads, which start together.
template <class Job>
void OnThreads(size_t count, const Job& job) {
  std::barrier start(static_cast<ptrdiff_t>(count));
  std::vector<std::future<void>> threads;
  threads.reserve(count);
  for (size_t index = 0; index < count; ++index) {
    threads.push_back(std::async(std::launch::async, [&, index] {
      start.arrive_and_wait();
      job(index);
    }));
  }
  for (std::future<void>& thread : threads) {
    thread.get();
  }
}

double Seconds(plait::Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

template <class Action>
double SecondsOf(const Action& action) {
  const plait::Clock::time_point start = plait::Clock::now();
  action();
  return Seconds(plait::Clock::now() - start);
}

class Driver {
 public:
  explicit Driver(const std::filesystem::path& model)
      : model_(model), network_(runtime_->LoadNetwork(model)) {}

  json Answer(const json& request) {
    const std::map<std::string, json (Driver::*)(const json&)> commands = {
        {"run", &Driver::Run},       {"time", &Driver::Time},       {"memory", &Driver::Memory},
        {"burst", &Driver::Burst},   {"scaling", &Driver::Scaling}, {"scheduling", &Driver::Scheduling},
        {"waking", &Driver::Waking}, {"idle", &Driver::Idle},       {"workloads", &Driver::Workloads}};
    return (this->*commands.at(request.at("command")))(request);
  }

 private:
  Handle NewHandle() { return runtime_->CreateWorkingMemHandle(network_); }

  Handle NewSplitHandle() {
    return runtime_->CreateWorkingMemHandle(runtime_->LoadNetwork(model_, {.threads = 2}));
  }

  /// Makes the calls in turn on one new handle.
  std::vector<Tensors> RunCalls(const std::vector<Tensors>& calls, const Carry& carry) {
    const Handle handle = NewHandle();
    std::vector<Tensors> results;
    for (const Tensors& call : calls) {
      std::vector<plait::TensorView> inputs = ViewsOf(call);
      for (const auto& [input, output] : results.empty() ? Carry() : carry) {
        std::ranges::find(inputs, input, &plait::TensorView::name)->data =
            std::ranges::find(results.back(), output, &Tensor::Name)->Data();
      }
      results.push_back(runtime_->Execute(*handle, inputs));
    }
    return results;
  }

  /// The outputs of the calls made alone, and how many of the threads that repeat them get the same bits.
  json Run(const json& request) {
    std::vector<Tensors> calls;
    for (const json& call : request.at("calls")) {
      calls.push_back(ReadTensors(call));
    }
    const Carry carry = request.at("carry");
    const std::vector<Tensors> alone = RunCalls(calls, carry);
    std::atomic<size_t> identical = 0;
    OnThreads(request.at("threads"), [&](size_t /*thread*/) {
      identical += std::ranges::equal(RunCalls(calls, carry), alone, SameBits) ? 1 : 0;
    });
    json outputs = json::array();
    for (const Tensors& result : alone) {
      const std::string folder = request.at("folder");
      outputs.push_back(WriteTensors(result, folder + "/output-" + std::to_string(outputs.size()) + "-"));
    }
    return {{"outputs", outputs}, {"identical_threads", identical.load()}};
  }

  /// The seconds of each run.
  json Time(const json& request) {
    const Tensors tensors = ReadTensors(request.at("inputs"));
    const std::vector<plait::TensorView> inputs = ViewsOf(tensors);
    std::vector<double> seconds(request.at("runs").get<size_t>());
    for (double& duration : seconds) {
      duration = SecondsOf([&] { runtime_->Execute(*timed_handle_, inputs); });
    }
    return seconds;
  }

  json Memory(const json& request) {
    const Tensors tensors = ReadTensors(request.at("inputs"));
    const std::vector<plait::TensorView> inputs = ViewsOf(tensors);
    const Handle first = NewHandle();
    // Made beforehand, since results come from the heap, and what that keeps of them is not the handles'.
    std::vector<Tensors> outputs(request.at("threads").get<size_t>());
    std::ranges::generate(outputs, [&] { return runtime_->Execute(*first, inputs); });
    const plait::MemoryUsage usage = first->GetMemoryUsage();
    first->Free();
    const size_t one_freed = ResidentBytes();

    std::vector<Handle> handles(outputs.size());
    OnThreads(handles.size(), [&](size_t thread) {
      std::vector<plait::OutputBuffer> buffers;
      for (plait::Tensor& output : outputs[thread]) {
        buffers.push_back({output.Name(), output.Type(), output.Data(), output.Bytes()});
      }
      handles[thread] = NewHandle();
      runtime_->Execute(*handles[thread], inputs, buffers);
    });
    const size_t all_held = ResidentBytes();
    for (const Handle& handle : handles) {
      handle->Free();
    }
    const size_t all_freed = ResidentBytes();
    return {{"working", usage.working_bytes},
            {"plan", usage.plan_bytes},
            {"one_freed", one_freed},
            {"all_held", all_held},
            {"all_freed", all_freed}};
  }

  /// The resident size after each of the calls, on one handle that is freed each time, and at its height.
  json Burst(const json& request) {
    std::vector<Tensors> calls;
    for (const json& call : request.at("calls")) {
      calls.push_back(ReadTensors(call));
    }
    const Handle handle = NewHandle();
    json sizes = json::array();
    for (const Tensors& call : calls) {
      Tensors outputs = runtime_->Execute(*handle, ViewsOf(call));
      const size_t held = ResidentBytes();
      outputs.clear();
      handle->Free();
      sizes.push_back({{"held", held}, {"freed", ResidentBytes()}});
    }
    return sizes;
  }

  /// Runs a second in each round: on one handle, on two at once, and on one with two threads.
  json Scaling(const json& request) {
    const Tensors tensors = ReadTensors(request.at("inputs"));
    const std::vector<plait::TensorView> inputs = ViewsOf(tensors);
    const std::array handles = {NewHandle(), NewHandle(), NewSplitHandle()};
    const size_t runs = request.at("runs");
    const auto rate_of = [&](size_t handle) {
      runtime_->Execute(*handles[handle], inputs);
      return static_cast<double>(runs) / SecondsOf([&] {
               for (size_t run = 0; run < runs; ++run) {
                 runtime_->Execute(*handles[handle], inputs);
               }
             });
    };
    json rounds = json::array();
    while (rounds.size() < request.at("rounds")) {
      const double alone = rate_of(0);
      std::array<double, 2> each{};
      OnThreads(2, [&](size_t thread) { each[thread] = rate_of(thread); });
      rounds.push_back(
          {{"alone", alone}, {"together", 2 * std::min(each[0], each[1])}, {"split", rate_of(2)}});
    }
    return rounds;
  }

  /// The seconds of each request, one at a time, by a direct call and through a thread pool.
  json Scheduling(const json& request) {
    const Tensors tensors = ReadTensors(request.at("inputs"));
    const std::vector<plait::TensorView> inputs = ViewsOf(tensors);
    const std::chrono::duration<double> pause(request.at("pause").get<double>());
    json times = json::array();
    while (times.size() < request.at("runs")) {
      std::this_thread::sleep_for(pause);
      const double direct = SecondsOf([&] { runtime_->Execute(*timed_handle_, inputs); });
      std::this_thread::sleep_for(pause);
      const plait::Clock::time_point sent = plait::Clock::now();
      const plait::Answer answer = pool_->Schedule({.network = network_, .inputs = inputs}).answer.get();
      const plait::Clock::time_point received = plait::Clock::now();
      if (answer.status != plait::ErrorCode::kOk) {
        throw std::runtime_error(answer.message);
      }
      times.push_back({{"direct", direct},
                       {"start", Seconds(answer.start - sent)},
                       {"scheduled", Seconds(received - sent)}});
    }
    return times;
  }

  /// The seconds that a sleeping thread, which does nothing else, takes to start and to be heard from.
  json Waking(const json& request) {
    json times = json::array();
    while (times.size() < request.at("runs")) {
      std::promise<void> question;
      std::promise<plait::Clock::time_point> answer;
      std::future<plait::Clock::time_point> answered = answer.get_future();
      const std::jthread sleeper([&, asked = question.get_future()] {
        asked.wait();
        answer.set_value(plait::Clock::now());
      });
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      const plait::Clock::time_point sent = plait::Clock::now();
      question.set_value();
      const plait::Clock::time_point start = answered.get();
      times.push_back({{"start", Seconds(start - sent)}, {"heard", Seconds(plait::Clock::now() - sent)}});
    }
    return times;
  }

  /// The share of a core that the process uses, from the end of a run that has started every kind of thread.
  json Idle(const json& request) {
    const Tensors tensors = ReadTensors(request.at("inputs"));
    const Handle split = NewSplitHandle();
    pool_->Schedule({.network = split->GetNetworkId(), .inputs = ViewsOf(tensors)}).token.Wait();
    const std::clock_t before = std::clock();
    const double seconds = SecondsOf(
        [&] { std::this_thread::sleep_for(std::chrono::seconds(request.at("seconds").get<int>())); });
    return static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC / seconds;
  }

  json Workloads(const json& /*request*/) {
    json workloads = json::array();
    for (const plait::WorkloadInfo& workload : runtime_->GetNetworkInfo(network_).workloads) {
      workloads.push_back({{"name", workload.name}, {"op", workload.op}, {"backend", workload.backend}});
    }
    return workloads;
  }

  std::unique_ptr<plait::IRuntime> runtime_ = plait::IRuntime::Create();
  std::unique_ptr<plait::Threadpool> pool_ = runtime_->CreateThreadpool();
  std::filesystem::path model_;
  plait::NetworkId network_;
  Handle timed_handle_ = NewHandle();
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: driver MODEL\n";
    return 2;
  }
  try {
    Driver driver(argv[1]);
    for (std::string line; std::getline(std::cin, line);) {
      std::cout << driver.Answer(json::parse(line)) << std::endl;
    }
  } catch (const std::exception& error) {
    std::cerr << "driver: " << error.what() << "\n";
    return 1;
  }
}
