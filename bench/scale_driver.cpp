/// One measurement for scale.py, in a fresh process and on a small stack. It prints JSON.
///
///     scale_driver convert MODEL FILE
///     scale_driver run MODEL INPUTS OUTPUTS
///
/// INPUTS and OUTPUTS hold the elements of all the tensors, one after another. Inputs are f32, and an open
/// size is 2.
#include <algorithm>
#include <cstring>
#include <ctime>
#include <fstream>
#include <iostream>

#include <nlohmann/json.hpp>
#include <pthread.h>

#include <plait/runtime.hpp>

namespace {

using namespace plait;
using Json = nlohmann::json;

constexpr size_t kStackBytes = 256 << 10;
constexpr int64_t kOpenSize = 2;

/// Not from getrusage(), whose peak includes that of the parent before exec.
double PeakMiB() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes / 1024;
}

class Stopwatch {
 public:
  /// The processor time since the last call, in seconds.
  double Lap() {
    const std::clock_t before = std::exchange(last_, std::clock());
    return static_cast<double>(last_ - before) / CLOCKS_PER_SEC;
  }

 private:
  std::clock_t last_ = std::clock();
};

std::vector<Tensor> ReadInputs(const std::vector<TensorInfo>& ports, const char* path) {
  std::ifstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit);
  std::vector<Tensor> inputs;
  for (const TensorInfo& port : ports) {
    std::vector<int64_t> sizes;
    for (const Dim dim : port.type.dims.value()) {
      sizes.push_back(dim.IsKnown() ? dim.Size() : kOpenSize);
    }
    Tensor& input = inputs.emplace_back(port.name, DataType::kFloat32, Shape(sizes));
    file.read(static_cast<char*>(input.Data()), static_cast<std::streamsize>(input.Bytes()));
  }
  return inputs;
}

Json Convert(const std::filesystem::path& model, const std::filesystem::path& file) {
  Stopwatch watch;
  Model::Read(model).Optimize().Write(file);
  return {{"convert", watch.Lap()}};
}

/// Tensors are given by name and in reverse, so that each must be looked up.
Json Run(const std::filesystem::path& model, const char* inputs_path, const char* outputs_path) {
  Json seconds;
  const std::unique_ptr<IRuntime> runtime = IRuntime::Create();
  Stopwatch watch;
  const NetworkId id = runtime->LoadNetwork(model);
  seconds["load"] = watch.Lap();

  const std::vector<Tensor> inputs = ReadInputs(runtime->GetNetworkInfo(id).inputs, inputs_path);
  std::vector<TensorView> views(inputs.size());
  std::ranges::transform(inputs, views.rbegin(), &Tensor::View);
  watch.Lap();
  const std::unique_ptr<IWorkingMemHandle> handle = runtime->CreateWorkingMemHandle(id);
  std::vector<Tensor> outputs = runtime->Execute(*handle, views);
  seconds["first run"] = watch.Lap();

  std::vector<Tensor> again;
  std::vector<OutputBuffer> buffers(outputs.size());
  again.reserve(outputs.size());
  std::ranges::transform(outputs, buffers.rbegin(), [&](const Tensor& output) {
    Tensor& room = again.emplace_back(output.Name(), output.Type(), output.GetShape());
    return OutputBuffer{room.Name(), room.Type(), room.Data(), room.Bytes()};
  });
  watch.Lap();
  runtime->Execute(*handle, views, buffers);
  seconds["next run"] = watch.Lap();

  std::ofstream file(outputs_path, std::ios::binary);
  file.exceptions(std::ios::failbit);
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (std::memcmp(outputs[index].Data(), again[index].Data(), outputs[index].Bytes()) != 0) {
      throw std::runtime_error("the two runs differ");
    }
    file.write(static_cast<const char*>(outputs[index].Data()),
               static_cast<std::streamsize>(outputs[index].Bytes()));
  }
  return seconds;
}

/// Returns null if all went well.
void* Measure(void* argument) {
  char** words = static_cast<char**>(argument);
  try {
    const double before = PeakMiB();
    Json report =
        words[1] == std::string_view("run") ? Run(words[2], words[3], words[4]) : Convert(words[2], words[3]);
    report["MiB"] = PeakMiB() - before;
    std::cout << report << '\n';
    return nullptr;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return argument;
  }
}

}  // namespace

int main(int count, char** words) {
  const std::string_view command = count > 1 ? words[1] : "";
  if (!(command == "convert" && count == 4) && !(command == "run" && count == 5)) {
    std::cerr << "usage: scale_driver convert MODEL FILE | run MODEL INPUTS OUTPUTS\n";
    return 2;
  }
  pthread_attr_t attributes;
  pthread_t thread{};
  void* failure = nullptr;
  const bool has_run = pthread_attr_init(&attributes) == 0 &&
                       pthread_attr_setstacksize(&attributes, kStackBytes) == 0 &&
                       pthread_create(&thread, &attributes, Measure, static_cast<void*>(words)) == 0 &&
                       pthread_join(thread, &failure) == 0;
  return has_run && failure == nullptr ? 0 : 1;
}
