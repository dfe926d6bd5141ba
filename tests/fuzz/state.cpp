/// A saved state goes into a handle, which then runs.
#include <cstring>

#include "fuzz/exercise.hpp"
#include "fuzz/target.hpp"
#include "support/network.hpp"

namespace plait::fuzz {
namespace {

using namespace test;

constexpr size_t kSizeOffset = 8;
constexpr size_t kDigestOffset = 16;

/// With a state that grows, one that is an index, one that is a condition, and one of the model's own.
Model Stateful() {
  GraphBuilder b;
  const Value past = b.Op("Concat", {b.Input("past", kF32, {kAny, 4}), RandomWeights(b, {1, 4})});
  const Value place = b.Input("place", kI64, {kAny});
  const Value flag = b.Input("flag", DataType::kBool, {});
  const Value total = b.State("total", RandomWeights(b, {4}));
  b.UpdateState("total", b.Op("Add", {total, total}));
  b.Output("present", past);
  b.Output("next_place", b.Op("Neg", {place}));
  b.Output("next_flag", b.Op("Not", {flag}));
  b.Output("y", b.Op("Where", {flag, b.Op("Gather", {past, place}), total}));
  return b.Build();
}

const Network& Subject() {
  static const Network network(Stateful(), {},
                               {.allocator = HeapAllocator(), .budgets = {{"cpu", 64 << 20}}});
  return network;
}

std::unique_ptr<IWorkingMemHandle> NewHandle() {
  std::unique_ptr<IWorkingMemHandle> handle = Subject().runtime->CreateWorkingMemHandle(Subject().id);
  handle->BindState(
      {{"present", "past", Shape{0, 4}}, {"next_place", "place", Shape{2}}, {"next_flag", "flag"}});
  return handle;
}

void Run(IWorkingMemHandle& handle) {
  Subject().runtime->Execute(handle, std::span<const TensorView>());
}

}  // namespace
}  // namespace plait::fuzz

int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const auto handle = plait::fuzz::NewHandle();
  for (const char* name : {"fresh", "once", "twice"}) {
    const std::vector<std::byte> saved = handle->SaveState();
    plait::fuzz::OfferSeed(name, {reinterpret_cast<const char*>(saved.data()), saved.size()});
    plait::fuzz::Run(*handle);
  }
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace plait::fuzz;
  std::string file = TextOf(data, size);
  if (size >= kDigestOffset) {
    std::memcpy(&file[kSizeOffset], &size, sizeof(size));
  }
  Seal(file, kDigestOffset);
  const auto handle = NewHandle();
  const std::vector<std::byte> before = handle->SaveState();
  if (Succeeds([&] { handle->RestoreState(std::as_bytes(std::span(file))); })) {
    Succeeds([&] { Run(*handle); });
  } else if (handle->SaveState() != before) {
    Report("a state that was refused has changed the handle");
  }
  return 0;
}
