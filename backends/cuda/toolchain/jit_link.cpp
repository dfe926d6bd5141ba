#define NVJITLINK_NO_INLINE
#include <nvJitLink.h>

#include "backends/cuda/toolchain/compilers.hpp"
#include "backends/cuda/toolchain/tools.hpp"
#include "core/fail.hpp"

namespace plait::cuda {
namespace {

/// The header declares these functions only under names that carry its minor version. The library also has
/// them under plain names, which any 13.x answers to.
struct JitLink {
  using Handle = nvJitLinkHandle;
  template <class... Arguments>
  using Function = nvJitLinkResult (*)(Arguments...);

  os::Library library;
  Function<Handle*, uint32_t, const char**> create = library.Get<decltype(create)>("nvJitLinkCreate");
  Function<Handle*> destroy = library.Get<decltype(destroy)>("nvJitLinkDestroy");
  Function<Handle, nvJitLinkInputType, const void*, size_t, const char*> add =
      library.Get<decltype(add)>("nvJitLinkAddData");
  Function<Handle> complete = library.Get<decltype(complete)>("nvJitLinkComplete");
  Function<Handle, size_t*> cubin_size = library.Get<decltype(cubin_size)>("nvJitLinkGetLinkedCubinSize");
  Function<Handle, void*> cubin = library.Get<decltype(cubin)>("nvJitLinkGetLinkedCubin");
  Function<Handle, size_t*> log_size = library.Get<decltype(log_size)>("nvJitLinkGetErrorLogSize");
  Function<Handle, char*> log = library.Get<decltype(log)>("nvJitLinkGetErrorLog");
};

/// Every status is checked: after an input has failed, the later calls succeed and give a cubin without it.
class LinkJob {
 public:
  explicit LinkJob(const os::Library& library) : api_{library} {}
  LinkJob(const LinkJob&) = delete;
  LinkJob& operator=(const LinkJob&) = delete;
  ~LinkJob() {
    if (handle_ != nullptr) {
      api_.destroy(&handle_);
    }
  }

  std::string Run(std::span<const SharedImage> inputs, const std::vector<std::string>& arguments) {
    Check(api_.create(&handle_, arguments.size(), PointersTo(arguments).data()));
    names_.resize(inputs.size());
    for (size_t index = 0; index < inputs.size(); ++index) {
      const Image& input = *inputs[index];
      names_[index] = Format("image{}", index);
      Check(api_.add(handle_, input.kind == Image::Kind::kPtx ? NVJITLINK_INPUT_PTX : NVJITLINK_INPUT_CUBIN,
                     input.bytes.data(), input.bytes.size(), names_[index].c_str()));
    }
    Check(api_.complete(handle_));
    size_t size = 0;
    Check(api_.cubin_size(handle_, &size));
    std::string cubin(size, '\0');
    Check(api_.cubin(handle_, cubin.data()));
    return cubin;
  }

 private:
  void Check(nvJitLinkResult status) const {
    if (status == NVJITLINK_SUCCESS) {
      return;
    }
    std::string log = Log();
    if (log.empty()) {
      log = Format("status {}", static_cast<int>(status));
    }
    if (status == NVJITLINK_ERROR_UNRECOGNIZED_ARCH || status == NVJITLINK_ERROR_UNSUPPORTED_ARCH) {
      Fail(ErrorCode::kUnsupported, "nvJitLink failed: {}", log);
    }
    FailWithLog("nvJitLink", log);
  }

  std::string Log() const {
    size_t size = 0;
    if (handle_ == nullptr || api_.log_size(handle_, &size) != NVJITLINK_SUCCESS) {
      return {};
    }
    std::string log(size + 1, '\0');
    log.resize(api_.log(handle_, log.data()) == NVJITLINK_SUCCESS ? log.find('\0') : 0);
    log.resize(log.find_last_not_of('\n') + 1);
    return log;
  }

  JitLink api_;
  std::vector<std::string> names_;  ///< nvJitLink keeps pointers to them, for its log.
  nvJitLinkHandle handle_ = nullptr;
};

}  // namespace

std::string RunJitLink(const os::Library& library, std::span<const SharedImage> inputs,
                       const Target& target) {
  // Its own cache is the driver's, in ~/.nv.
  std::vector<std::string> arguments = {"-arch=" + target.architecture, "-no-cache"};
  if (target.options.relocatable) {
    arguments.emplace_back("-r");
  }
  for (const std::string& flag : target.flags) {
    arguments.push_back("-Xptxas=" + flag);
  }
  const DefaultFloatMode float_mode;
  return LinkJob(library).Run(inputs, arguments);
}

}  // namespace plait::cuda
