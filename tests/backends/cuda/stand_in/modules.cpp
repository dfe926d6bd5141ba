/// Modules, launches, and the driver's own compiler.
#include <algorithm>
#include <cstdio>
#include <cstring>

#include "tests/backends/cuda/stand_in/compilers.hpp"
#include "tests/backends/cuda/stand_in/grid.hpp"
#include "tests/backends/cuda/stand_in/machine.hpp"

using namespace plait::stand_in;

namespace {

struct Module : Resource {
  Image image;
  /// Absent if the image holds no source, and then its kernels can be looked up but not launched.
  std::optional<HostModule> host;
  std::map<std::string, void*> functions;
};

struct Function : Object {
  std::string name;
  std::shared_ptr<Module> module;
};

/// The caller's buffer for a compiler's errors.
class ErrorLog {
 public:
  ErrorLog() = default;
  ErrorLog(unsigned count, const CUjit_option* options, void** values) {
    for (unsigned i = 0; i < count; ++i) {
      if (options[i] == CU_JIT_ERROR_LOG_BUFFER) {
        buffer_ = static_cast<char*>(values[i]);
      } else if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) {
        size_ = &values[i];
        capacity_ = static_cast<unsigned>(reinterpret_cast<uintptr_t>(values[i]));
      }
    }
  }

  /// Input that a compiler refuses is no violation: finding that out is what the call is for.
  std::string Check(const ToolResult& result, CUresult status) const {
    if (!result.succeeded && buffer_ != nullptr && capacity_ > 0) {
      std::snprintf(buffer_, capacity_, "%s", result.log.c_str());
      *size_ = reinterpret_cast<void*>(std::strlen(buffer_));
    }
    Require(result.succeeded, status);
    return result.output;
  }

 private:
  char* buffer_ = nullptr;
  void** size_ = nullptr;
  size_t capacity_ = 0;
};

struct Linker : Object {
  ErrorLog log;
  std::vector<std::string> inputs;
  std::string cubin;
};

struct alignas(16) Parameter {
  std::array<uint64_t, 512> words;
};

void CheckShape(const Function& function, Index grid, Index block) {
  Require(grid.x >= 1 && grid.x <= INT32_MAX && grid.y >= 1 && grid.y <= UINT16_MAX && grid.z >= 1 &&
              grid.z <= UINT16_MAX,
          CUDA_ERROR_INVALID_VALUE, function.name, " has a grid of ", grid.x, " x ", grid.y, " x ", grid.z);
  const uint64_t threads = uint64_t{block.x} * block.y * block.z;
  const unsigned bound = function.module->image.kernels.at(function.name);
  Require(threads >= 1 && threads <= bound && block.z <= 64, CUDA_ERROR_INVALID_VALUE, function.name,
          " has a block of ", block.x, " x ", block.y, " x ", block.z, ", and a bound of ", bound);
}

/// Copies the parameter and translates its pointers. The first word is what the kernel writes.
std::shared_ptr<Parameter> ReadParameter(void** extra, const KernelEntry& entry, Work& work) {
  const size_t expected = entry.parameter_size;
  const void* buffer = nullptr;
  const size_t* size = nullptr;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    buffer = extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER ? extra[1] : buffer;
    size = extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE ? static_cast<const size_t*>(extra[1]) : size;
  }
  Require(buffer != nullptr && size != nullptr, CUDA_ERROR_INVALID_VALUE, "`extra` has no buffer or no size");
  Require(*size == expected && expected <= sizeof(Parameter), CUDA_ERROR_INVALID_VALUE, work.name,
          " has a parameter of ", expected, " bytes, and is given ", *size);
  auto parameter = std::make_shared<Parameter>();
  std::memcpy(parameter->words.data(), buffer, expected);
  // Padding may hold the rest of an old address, and would make a pointer of the flag before it.
  entry.clear_padding(parameter->words.data());
  for (size_t i = 0; i < expected / sizeof(uint64_t); ++i) {
    if (uint64_t& word = parameter->words[i]; IsDeviceAddress(word) || IsPinned(word)) {
      word = reinterpret_cast<uint64_t>(Translate(word, 0, i == 0, work));
    } else {
      Require(i > 0 || word == 0, CUDA_ERROR_INVALID_VALUE, "the first word of ", work.name,
              " is not a device address");
    }
  }
  return parameter;
}

}  // namespace

CUresult cuModuleLoadDataEx(CUmodule* handle, const void* image, unsigned, CUjit_option*, void**) {
  return Call(__func__, [&] {
    ForbidInCapture();
    const auto module = std::make_shared<Module>();
    module->name = "a module";
    module->image = ReadImage(image, TheMachine().settings.capability);
    if (!module->image.source.empty()) {
      Unlocked([&] { module->host.emplace(module->image); });
    }
    *handle = static_cast<CUmodule>(Register(module, &Counters::modules));
    ++TheMachine().counters.module_loads;
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return Call(__func__, [&] {
    ForbidInCapture();
    const auto module = Find<Module>(handle);
    Require(IsFinished(module->read), CUDA_ERROR_ILLEGAL_STATE,
            "a kernel of the module may still be running");
    for (const auto& [name, function] : module->functions) {
      Unregister(function);
    }
    Unregister(handle);
  });
}

CUresult cuModuleGetFunction(CUfunction* result, CUmodule handle, const char* name) {
  return Call(__func__, [&] {
    const auto module = Find<Module>(handle);
    Require(module->image.kernels.contains(name), CUDA_ERROR_NOT_FOUND);
    if (!module->functions.contains(name)) {
      // This is when the real driver loads the code.
      ForbidInCapture();
      const auto function = std::make_shared<Function>();
      function->name = name;
      function->module = module;
      module->functions[name] = Register(function);
    }
    *result = static_cast<CUfunction>(module->functions[name]);
  });
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  return Call(__func__, [&] {
    const auto function = Find<Function>(handle);
    Require(function->module->host.has_value(), CUDA_ERROR_NOT_SUPPORTED, "the image of ", function->name,
            " holds no source for the stand-in to run");
    Require(shared_bytes == 0 && parameters == nullptr, CUDA_ERROR_INVALID_VALUE,
            "the stand-in has no dynamic shared memory, and takes a parameter only through `extra`");
    const HostModule host = *function->module->host;
    const Grid grid{
        host.State(), host.Entry(function->name), {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}};
    CheckShape(*function, grid.size, grid.block_size);
    Work work{"kernel " + function->name, {{function->module}}};
    const auto parameter = ReadParameter(extra, grid.entry, work);
    work.run = [=] {
      RunGrid({grid.state, grid.entry, grid.size, grid.block_size, parameter.get(), host.SharedMemory()});
    };
    Submit(FindStream(stream), std::move(work));
    ++TheMachine().counters.kernel_launches;
  });
}

CUresult cuLinkCreate(unsigned count, CUjit_option* options, void** values, CUlinkState* handle) {
  return Call(__func__, [&] {
    const auto linker = std::make_shared<Linker>();
    linker->log = ErrorLog(count, options, values);
    *handle = static_cast<CUlinkState>(Register(linker));
  });
}

CUresult cuLinkAddData(CUlinkState handle, CUjitInputType type, void* data, size_t size, const char*,
                       unsigned, CUjit_option*, void**) {
  return Call(__func__, [&] {
    const auto linker = Find<Linker>(handle);
    const int capability = TheMachine().settings.capability;
    std::string input(static_cast<const char*>(data), size);
    if (type == CU_JIT_INPUT_PTX) {
      Require(input.ends_with('\0'), CUDA_ERROR_INVALID_VALUE, "PTX must end in a NUL that its size counts");
      input.resize(input.find('\0'));
      Unlocked([&] { input = linker->log.Check(Assemble(input, capability), CUDA_ERROR_INVALID_PTX); });
    } else {
      Require(type == CU_JIT_INPUT_CUBIN, CUDA_ERROR_NOT_SUPPORTED, "the stand-in links only PTX and cubins");
    }
    linker->inputs.push_back(std::move(input));
  });
}

CUresult cuLinkComplete(CUlinkState handle, void** cubin, size_t* size) {
  return Call(__func__, [&] {
    const auto linker = Find<Linker>(handle);
    const int capability = TheMachine().settings.capability;
    Unlocked([&] {
      linker->cubin = linker->log.Check(Link(linker->inputs, capability), CUDA_ERROR_INVALID_IMAGE);
    });
    *cubin = linker->cubin.data();
    if (size != nullptr) {
      *size = linker->cubin.size();
    }
  });
}

CUresult cuLinkDestroy(CUlinkState handle) {
  return Call(__func__, [&] {
    Find<Linker>(handle);
    Unregister(handle);
  });
}
