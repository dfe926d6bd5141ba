/// Device memory, pools, pinned memory and copies.
#include <algorithm>
#include <cstring>
#include <span>

#include <sys/mman.h>
#include <unistd.h>

#include "tests/backends/cuda/stand_in/machine.hpp"

using namespace plait::stand_in;

namespace {

/// No host address has these top bits, so the host faults on it. As a float or a double it is a NaN that
/// nothing produces, so a kernel's other parameters are not taken for pointers.
constexpr uint64_t kFirstAddress = 0x7ffd'5a00'0000'0000;
constexpr size_t kAlignment = 256;
/// The real bytes are aligned only for the widest access, so that they end close to the guard.
constexpr size_t kWidestAccess = 16;
constexpr size_t kGuard = size_t{1} << 20;
/// A NaN in every floating-point type, and -1 in the others.
constexpr int kPoison = 0xff;

size_t RoundUp(size_t size, size_t unit) {
  return (size + unit - 1) / unit * unit;
}

bool IsAt(std::span<const std::byte> bytes, const std::byte* place) {
  return bytes.empty() || std::memcmp(bytes.data(), place, bytes.size()) == 0;
}

/// Makes the pages read as poison, and copies one only when it is written. Most of a workspace or a staging
/// buffer is never touched, and filling them took a third of the operator suite's time.
bool MapPoison(std::byte* pages, size_t size) {
  constexpr size_t kFileBytes = size_t{4} << 20;
  static const int file = [] {
    const std::string poison(kFileBytes, static_cast<char>(kPoison));
    const int made = memfd_create("poison", MFD_CLOEXEC);
    Require(write(made, poison.data(), kFileBytes) == kFileBytes, CUDA_ERROR_OUT_OF_MEMORY);
    return made;
  }();
  for (size_t done = 0; done < size; done += kFileBytes) {
    if (mmap(pages + done, std::min(kFileBytes, size - done), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED,
             file, 0) == MAP_FAILED) {
      return false;
    }
  }
  return true;
}

/// In the host's memory: guard, slack, the bytes, slack, guard.
class Allocation : public Resource {
 public:
  Allocation(size_t bytes, size_t alignment) : size(bytes), span_(RoundUp(bytes, getpagesize())) {
    void* mapping = mmap(nullptr, span_ + 2 * kGuard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Require(mapping != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    begin_ = static_cast<std::byte*>(mapping) + kGuard;
    if (!MapPoison(begin_, span_)) {
      munmap(mapping, span_ + 2 * kGuard);
      throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
    }
    data = begin_ + span_ - RoundUp(size, alignment);
    // NaNs that differ between allocations, so that a copy from slack to slack shows.
    static unsigned serial = 0;
    slack_.assign(span_ - size, std::byte{0x7f});
    for (size_t i = 0; i < slack_.size(); i += 2) {
      slack_[i] = static_cast<std::byte>(0x80 + serial % 127);
    }
    ++serial;
    std::copy(slack_.begin(), slack_.begin() + (data - begin_), begin_);
    std::copy(slack_.begin() + (data - begin_), slack_.end(), data + size);
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() override { munmap(begin_ - kGuard, span_ + 2 * kGuard); }

  void Inspect() const override {
    const std::span slack = std::span(slack_);
    Require(IsAt(slack.first(data - begin_), begin_), CUDA_ERROR_ILLEGAL_ADDRESS, "wrote before ", name);
    Require(IsAt(slack.subspan(data - begin_), data + size), CUDA_ERROR_ILLEGAL_ADDRESS, "wrote past ", name);
  }

  size_t size;
  std::byte* data = nullptr;
  uint64_t address = 0;
  bool pinned = false;
  std::shared_ptr<Pool> pool;

 private:
  size_t span_;
  std::byte* begin_ = nullptr;
  std::vector<std::byte> slack_;
};

auto& allocations = *new std::map<uint64_t, std::shared_ptr<Allocation>>;
uint64_t next_address = kFirstAddress + kGuard;

uint64_t AddressOf(const void* pointer) {
  return reinterpret_cast<uint64_t>(pointer);
}

/// The address just past an allocation is its own too.
std::shared_ptr<Allocation> Holding(uint64_t address) {
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin()) {
    return nullptr;
  }
  --found;
  return address - found->first <= found->second->size ? found->second : nullptr;
}

std::shared_ptr<Allocation> Starting(uint64_t address, bool pinned) {
  const auto found = allocations.find(address);
  Require(found != allocations.end() && found->second->pinned == pinned, CUDA_ERROR_INVALID_VALUE,
          "no live allocation of this kind starts at 0x", std::hex, address);
  Require(pinned || found->second->context == &Current(), CUDA_ERROR_INVALID_VALUE,
          "the memory belongs to another context");
  return found->second;
}

/// `growth` is how much more of the device it takes.
std::shared_ptr<Allocation> Allocate(size_t size, size_t growth, bool pinned) {
  Require(size > 0, CUDA_ERROR_INVALID_VALUE, "the size is 0");
  const size_t request = TheMachine().counters.memory_requests++;
  const auto [first, end] = TheMachine().refused_memory;
  Require(request < first || request >= end, CUDA_ERROR_OUT_OF_MEMORY);
  const size_t capacity = TheMachine().settings.capacity;
  Require(growth <= capacity - std::min(capacity, Current().UsedBytes()) && size <= PTRDIFF_MAX,
          CUDA_ERROR_OUT_OF_MEMORY);
  auto allocation = std::make_shared<Allocation>(size, pinned ? kAlignment : kWidestAccess);
  allocation->context = &Current();
  allocation->pinned = pinned;
  allocation->address = pinned ? AddressOf(allocation->data) : next_address;
  allocation->name = (pinned ? "pinned memory of " : "device memory of ") + std::to_string(size) + " bytes";
  next_address += RoundUp(size, kAlignment) + kGuard;
  return allocation;
}

void Publish(const std::shared_ptr<Allocation>& allocation) {
  Counters& counters = TheMachine().counters;
  allocations[allocation->address] = allocation;
  ++(allocation->pinned ? counters.pinned_allocations : counters.allocations);
  (allocation->pinned ? counters.pinned_bytes
   : allocation->pool ? allocation->pool->live
                      : allocation->context->unpooled_bytes) += allocation->size;
}

void Withdraw(Allocation& allocation) {
  (allocation.pinned ? TheMachine().counters.pinned_bytes
   : allocation.pool ? allocation.pool->live
                     : allocation.context->unpooled_bytes) -= allocation.size;
  allocation.alive = false;
  allocations.erase(uint64_t{allocation.address});
}

void Trim(Pool& pool, size_t keep) {
  pool.reserved = std::min(pool.reserved, std::max(keep, pool.live + pool.being_freed));
}

std::byte* OnDevice(CUdeviceptr address, size_t size, bool writes, Work& work) {
  Require(IsDeviceAddress(address), CUDA_ERROR_INVALID_VALUE, "a host address is given for a device address");
  return Translate(address, size, writes, work);
}

/// Whether the host's side of a copy is pinned.
bool CheckHostSide(const void* pointer, size_t size, Stream& stream, Work& work) {
  Require(pointer != nullptr && !IsDeviceAddress(AddressOf(pointer)), CUDA_ERROR_INVALID_VALUE,
          "the host's side is not a host address");
  if (!IsPinned(AddressOf(pointer))) {
    ForbidInCapture(stream);
    return false;
  }
  Translate(AddressOf(pointer), size, false, work);
  return true;
}

template <typename T>
void Store(void* destination, T value) {
  std::memcpy(destination, &value, sizeof(value));
}

}  // namespace

namespace plait::stand_in {

size_t Context::UsedBytes() const {
  size_t bytes = unpooled_bytes;
  for (const auto& pool : pools) {
    bytes += pool->reserved;
  }
  return bytes;
}

bool IsDeviceAddress(uint64_t address) {
  return address >= kFirstAddress && address < next_address;
}

bool IsPinned(uint64_t address) {
  const auto allocation = Holding(address);
  return allocation != nullptr && allocation->pinned;
}

std::byte* Translate(uint64_t address, size_t size, bool writes, Work& work) {
  const auto allocation = Holding(address);
  Require(allocation != nullptr, CUDA_ERROR_INVALID_VALUE, work.name, " uses 0x", std::hex, address,
          ", which is freed or was never allocated");
  const size_t offset = address - allocation->address;
  Require(size <= allocation->size - offset, CUDA_ERROR_INVALID_VALUE, work.name, " uses ", size,
          " bytes at offset ", offset, ", past ", allocation->name);
  Require(allocation->pinned || allocation->context == &Current(), CUDA_ERROR_INVALID_VALUE, work.name,
          " uses memory of another context");
  // Streams may share pinned memory by parts, so it is not checked for order.
  work.uses.push_back({allocation, writes && !allocation->pinned});
  return allocation->data + offset;
}

void TrimPools(Context& context) {
  for (const auto& pool : context.pools) {
    Trim(*pool, pool->threshold);
  }
  std::erase_if(context.pools, [](const auto& pool) { return pool.use_count() == 1; });
}

void ReleaseMemory(Context& context) {
  for (auto next = allocations.begin(); next != allocations.end();) {
    if (const auto allocation = (next++)->second; allocation->context == &context) {
      Withdraw(*allocation);
    }
  }
}

}  // namespace plait::stand_in

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return Call(__func__, [&] {
    *total = TheMachine().settings.capacity;
    *free = *total - std::min(*total, Current().UsedBytes());
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return Call(__func__, [&] {
    ForbidInCapture();
    const auto allocation = Allocate(size, size, false);
    Publish(allocation);
    *address = allocation->address;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return Call(__func__, [&] {
    ForbidInCapture();
    const auto allocation = Starting(address, false);
    if (allocation->pool == nullptr) {
      WaitForContext();
    }
    Require(IsFinished(allocation->written) && IsFinished(allocation->read), CUDA_ERROR_ILLEGAL_STATE,
            allocation->name, " is from a pool, for which this does not wait, and is still in use");
    Withdraw(*allocation);
  });
}

CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned flags) {
  return Call(__func__, [&] {
    Require(flags < 2 * CU_MEMHOSTALLOC_WRITECOMBINED, CUDA_ERROR_INVALID_VALUE, "unknown flags");
    ForbidInCapture();
    const auto allocation = Allocate(size, 0, true);
    Publish(allocation);
    *pointer = allocation->data;
  });
}

CUresult cuMemFreeHost(void* pointer) {
  return Call(__func__, [&] {
    ForbidInCapture();
    const auto allocation = Starting(AddressOf(pointer), true);
    WaitForContext();
    Require(IsFinished(allocation->read), CUDA_ERROR_ILLEGAL_STATE, "another context still uses the memory");
    Withdraw(*allocation);
  });
}

CUresult cuMemPoolCreate(CUmemoryPool* handle, const CUmemPoolProps* properties) {
  return Call(__func__, [&] {
    ForbidInCapture();
    Require(TheMachine().settings.pools, CUDA_ERROR_NOT_SUPPORTED);
    Require(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
                properties->location.id == OrdinalOf(Current()),
            CUDA_ERROR_INVALID_VALUE, "a pool must be of type PINNED, on the current device");
    const auto pool = Current().pools.emplace_back(std::make_shared<Pool>());
    *handle = static_cast<CUmemoryPool>(Register(pool, &Counters::pools));
  });
}

// What is still allocated from it stays until it is freed.
CUresult cuMemPoolDestroy(CUmemoryPool handle) {
  return Call(__func__, [&] {
    Find<Pool>(handle)->threshold = 0;
    Trim(*Find<Pool>(handle), 0);
    Unregister(handle);
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  return Call(__func__, [&] {
    const auto pool = Find<Pool>(handle);
    Require(attribute <= CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, CUDA_ERROR_INVALID_VALUE, "not a setting");
    if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
      std::memcpy(&pool->threshold, value, sizeof(pool->threshold));
    }
  });
}

CUresult cuMemPoolTrimTo(CUmemoryPool handle, size_t keep) {
  return Call(__func__, [&] {
    ForbidInCapture();
    Trim(*Find<Pool>(handle), keep);
  });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t size, CUmemoryPool handle, CUstream stream) {
  return Call(__func__, [&] {
    // The real driver would give the memory to the graph, where it does not outlast a launch.
    ForbidInCapture(FindStream(stream));
    ForbidInCapture();
    const auto pool = Find<Pool>(handle);
    const size_t growth = size - std::min(size, pool->reserved - pool->live);
    const auto allocation = Allocate(size, growth, false);
    Submit(FindStream(stream), {"an allocation", {{allocation, true}}, [] {}});
    allocation->pool = pool;
    pool->reserved += growth;
    Publish(allocation);
    *address = allocation->address;
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return Call(__func__, [&] {
    ForbidInCapture(FindStream(stream));
    ForbidInCapture();
    const auto allocation = Starting(address, false);
    const std::shared_ptr<Pool> pool = allocation->pool;
    Require(pool != nullptr, CUDA_ERROR_INVALID_VALUE, "the memory is not from a pool");
    const size_t size = allocation->size;
    Submit(FindStream(stream), {"a free", {{allocation, true}}, [pool, size] { pool->being_freed -= size; }});
    pool->being_freed += size;
    Withdraw(*allocation);
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  return Call(__func__, Needs::kInit, [&] {
    const auto found = Holding(address);
    const bool known = found != nullptr && address - found->address < found->size;
    for (unsigned i = 0; i < count; ++i) {
      switch (attributes[i]) {
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
          Store<unsigned>(values[i], !known ? 0 : found->pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
          break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
          Store<int>(values[i], known ? OrdinalOf(*found->context) : 0);
          break;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
          Store<CUdeviceptr>(values[i], known ? found->address : 0);
          break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
          Store<size_t>(values[i], known ? found->size : 0);
          break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED:
          Store<unsigned>(values[i], 0);
          break;
        default:
          throw Failure{CUDA_ERROR_INVALID_VALUE, "the stand-in lacks this attribute"};
      }
    }
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr destination, const void* source, size_t size, CUstream handle) {
  return Call(__func__, [&] {
    Stream& stream = FindStream(handle);
    if (size == 0) {
      return;
    }
    Work work{"an upload"};
    std::byte* to = OnDevice(destination, size, true, work);
    if (CheckHostSide(source, size, stream, work)) {
      work.run = [=] { std::memcpy(to, source, size); };
    } else {
      const auto staged = std::make_shared<std::string>(static_cast<const char*>(source), size);
      work.run = [=] { std::memcpy(to, staged->data(), size); };
    }
    Submit(stream, std::move(work));
    ++TheMachine().counters.uploads;
    TheMachine().counters.uploaded_bytes += size;
  });
}

CUresult cuMemcpyDtoHAsync(void* destination, CUdeviceptr source, size_t size, CUstream handle) {
  return Call(__func__, [&] {
    Stream& stream = FindStream(handle);
    if (size == 0) {
      return;
    }
    Work work{"a download"};
    const std::byte* from = OnDevice(source, size, false, work);
    const bool pinned = CheckHostSide(destination, size, stream, work);
    work.run = [=] { std::memcpy(destination, from, size); };
    Submit(stream, std::move(work));
    ++TheMachine().counters.downloads;
    TheMachine().counters.downloaded_bytes += size;
    if (!pinned) {
      WaitFor(stream.clock);
    }
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr destination, CUdeviceptr source, size_t size, CUstream handle) {
  return Call(__func__, [&] {
    Stream& stream = FindStream(handle);
    if (size == 0) {
      return;
    }
    Work work{"a copy"};
    std::byte* to = OnDevice(destination, size, true, work);
    const std::byte* from = OnDevice(source, size, false, work);
    Require(destination + size <= source || source + size <= destination, CUDA_ERROR_INVALID_VALUE,
            "the source and the destination overlap");
    work.run = [=] { std::memcpy(to, from, size); };
    Submit(stream, std::move(work));
  });
}

CUresult cuMemsetD8Async(CUdeviceptr destination, unsigned char value, size_t size, CUstream handle) {
  return Call(__func__, [&] {
    Stream& stream = FindStream(handle);
    if (size == 0) {
      return;
    }
    Work work{"a fill"};
    std::byte* to = OnDevice(destination, size, true, work);
    work.run = [=] { std::memset(to, value, size); };
    Submit(stream, std::move(work));
  });
}
