/// The runtime, loading and describing.
#include <cstring>

#include "bindings/c_rig.hpp"
#include "core/fail.hpp"

namespace plait::test {
namespace {

using std::string;

/// The mock device, with a note of what it was told.
class Spy final : public IBackend {
 public:
  BackendId Id() const override { return "mock"; }
  IMemorySpace* Memory() const override { return mock_.Memory(); }
  std::unique_ptr<IContext> CreateContext(std::optional<void*> given) const override {
    stream = given;
    return mock_.CreateContext(given);
  }
  std::unique_ptr<IWorkload> CreateWorkload(const NodeInfo& node, ILoadContext& context) const override {
    precision = context.GetPrecision();
    return on_load() ? mock_.CreateWorkload(node, context) : nullptr;
  }
  std::unique_ptr<IWorkload> CreateCopy() const override { return mock_.CreateCopy(); }

  std::function<bool()> on_load = [] { return true; };
  mutable std::optional<void*> stream;
  mutable Precision precision{};

 private:
  MockBackend mock_;
};

constexpr const char* kMock = "mock";

constexpr int64_t kWidth = 256;

Model NestedIfs() {
  GraphBuilder b;
  const Value flag = b.Input("flag", DataType::kBool, {});
  const Value x = b.Input("x", kF32, {1, 1, 1});
  const auto negated = [&] { return Values{b.Op("Neg", {x})}; };
  b.Output("y", b.If(
                    flag, [&] { return b.If(flag, negated, negated); }, negated)[0]);
  return b.Build();
}

/// y = x W, where W is square, and zero but for each `step`-th weight.
Model Product(size_t step) {
  Floats weights = FloatsOf(RandomTensor({kWidth, kWidth}));
  for (size_t index = 0; index < weights.size(); ++index) {
    weights[index] = index % step == 0 ? weights[index] : 0;
  }
  GraphBuilder b;
  const Value w = b.Constant(TensorView::Of("", {kWidth, kWidth}, weights));
  b.Output("y", b.Op("MatMul", {b.Input("x", kF32, {kWidth}), w}));
  return b.Build();
}

Result<plait_network_info> Describe(const CRig& rig, plait_network network) {
  Result<plait_network_info> info;
  const plait_status status = plait_network_describe(rig.runtime, network, info.Out(), Ok());
  REQUIRE(status == PLAIT_OK);
  return info;
}

TEST_CASE("C's constants mean what C++'s do") {
  CHECK(plait_version() == Version());
  CHECK(plait_version() == Format("{}.{}.{}", PLAIT_VERSION_MAJOR, PLAIT_VERSION_MINOR, PLAIT_VERSION_PATCH));
  for (plait_status status = -1; status < 32; ++status) {
    CHECK(plait_status_name(status) == ToString(static_cast<ErrorCode>(status)));
  }
  string names;
  for (const plait_type type : std::initializer_list<plait_type>{
           PLAIT_FLOAT32, PLAIT_FLOAT64, PLAIT_FLOAT16, PLAIT_BFLOAT16, PLAIT_BOOL, PLAIT_INT8, PLAIT_INT16,
           PLAIT_INT32, PLAIT_INT64, PLAIT_UINT8, PLAIT_UINT16, PLAIT_UINT32, PLAIT_UINT64, PLAIT_INT4,
           PLAIT_UINT4, -1, 15, 256}) {
    names += string(plait_type_name(type)) + " ";
  }
  CHECK(names == "f32 f64 f16 bf16 bool i8 i16 i32 i64 u8 u16 u32 u64 i4 u4 invalid invalid invalid ");

  const auto monotonic = [] {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1'000'000'000 + now.tv_nsec;
  };
  const std::array times = {monotonic(), plait_now_ns(), monotonic()};
  CHECK(std::ranges::is_sorted(times));
}

TEST_CASE("the bytes of a tensor") {
  size_t bytes = 0;
  const plait_shape shape{2, {3, 5}};
  plait_byte_size(PLAIT_FLOAT16, &shape, &bytes, Ok());
  CHECK(bytes == 30);
  plait_byte_size(PLAIT_INT4, &shape, &bytes, Ok());
  CHECK(bytes == 8);
  plait_byte_size(256, &shape, &bytes, Invalid("the element type is 256"));
  for (const plait_shape& bad : {plait_shape{9}, {-1}, {1, {-1}}, {2, {INT64_MAX, 2}}}) {
    plait_byte_size(PLAIT_FLOAT32, &bad, &bytes, Invalid(""));
  }
}

TEST_CASE_METHOD(CRig, "a struct may be older or newer than the library") {
  const string file = Serialize(Doubling());
  plait_network network;
  const auto load = [&](const void* options, const plait_error** error) {
    plait_network_load_bytes(runtime, file.data(), file.size(),
                             static_cast<const plait_load_options*>(options), &network, error);
  };
  const char* const nowhere = "nowhere";

  struct {
    plait_load_options known;
    uint64_t later[2];
  } newer{{.struct_size = sizeof(newer)}};
  load(&newer, Ok());
  newer.later[1] = uint64_t{1} << 56;
  load(&newer, Expect(PLAIT_UNSUPPORTED, Format("field at byte {}", sizeof(newer) - 1)));

  // What follows an older one is not its own.
  plait_load_options older;
  std::memset(&older, 0xa5, sizeof(older));
  older.struct_size = sizeof(size_t);
  load(&older, Ok());
  older.struct_size = offsetof(plait_load_options, forbid_fallback);
  older.backends = &nowhere;
  older.backend_count = 1;
  load(&older, Invalid("nowhere"));

  for (const size_t size : {size_t{0}, size_t{4}, sizeof(older) - 1, size_t{1} << 20, SIZE_MAX}) {
    older.struct_size = size;
    load(&older, Invalid(Format("the struct_size of plait_load_options is {}", size)));
  }
}

TEST_CASE("bad options of a runtime are named") {
  const char* const none = nullptr;
  const plait_property twice[] = {{"cuda.a", "1"}, {"cuda.a", "2"}};
  const plait_property stray = {"nobody.a", "1"};
  const plait_budget budgets[] = {{"cpu", 1}, {"cpu", 2}};
  const std::pair<plait_runtime_options, const char*> cases[] = {
      {{.isa = "z80"}, "z80"},
      {{.plugin_folder_count = 1}, "plugin_folders is null"},
      {{.plugin_folders = &none, .plugin_folder_count = 1}, "one of plugin_folders is null"},
      {{.plugin_option_count = 1}, "plugin_options is null"},
      {{.plugin_options = twice, .plugin_option_count = 2}, "key twice"},
      {{.plugin_options = &stray, .plugin_option_count = 1}, "nobody.a"},
      {{.budget_count = 1}, "budgets is null"},
      {{.budgets = budgets, .budget_count = 2}, "backend twice"},
      {{.budgets = budgets, .budget_count = SIZE_MAX}, "no memory could hold"},
  };
  for (const auto& [options, part] : cases) {
    const plait_runtime_options sized = Sized(options);
    plait_runtime_create(&sized, CRuntime().Out(), Invalid(part));
  }
}

TEST_CASE_METHOD(CRig, "bad options of a load are named") {
  const string file = Serialize(Doubling());
  const char* const none = nullptr;
  const plait_input_shape deep = {"x", {9}};
  const std::pair<plait_load_options, const char*> cases[] = {
      {{.backend_count = 1}, "backends is null"},
      {{.backends = &none, .backend_count = 1}, "one of backends is null"},
      {{.precision = 4}, "precision is 4"},
      {{.sparse_weights = -1}, "sparse_weights is -1"},
      {{.cache_weights = 2}, "cache_weights"},
      {{.signature = "encode"}, "encode"},
      {{.fixed_shape_count = 1}, "fixed_shapes is null"},
      {{.max_shape_count = 1}, "max_shapes is null"},
      {{.max_shapes = &deep, .max_shape_count = 1}, "the rank is 9"},
  };
  plait_network network;
  for (const auto& [options, part] : cases) {
    const plait_load_options sized = Sized(options);
    plait_network_load_bytes(runtime, file.data(), file.size(), &sized, &network, Invalid(part));
  }
  plait_network_load_bytes(runtime, file.data(), 40, nullptr, &network, Expect(PLAIT_MALFORMED_MODEL));
  plait_network_load(runtime, "absent.onnx", nullptr, &network, Expect(PLAIT_FILE_ACCESS, "absent.onnx"));
}

TEST_CASE("a description outlives its runtime") {
  GraphBuilder b;
  const Value pixels = b.Input("pixels", DataType::kInt8, {kAny, 2});
  b.SetQuantization("pixels", {{0.5F, 0.25F}, {3, -4}, 1});
  b.Output("free", b.Input("any", ValueType{kI64}));
  b.Output("there", b.Input("flag", DataType::kBool, {}), PortRole::kPresence);
  b.Output("same", pixels);
  const Value count = b.State("count", b.Scalar(0));
  b.UpdateState("count", b.Op("Add", {count, b.Scalar(1)}));
  b.SetMetadata("labels", string("cat\0dog", 7));
  const plait_input_shape bound = {"pixels", {2, {8, PLAIT_DYNAMIC}}};
  CRig rig;
  const auto info = Describe(rig, rig.Load(b.Build(), {.max_shapes = &bound, .max_shape_count = 1}));
  rig.runtime.Reset();

  REQUIRE(info->input_count == 3);
  const plait_port& first = *info->inputs[0];
  CHECK(string(first.name) == "pixels");
  CHECK(first.type == PLAIT_INT8);
  CHECK(first.role == PLAIT_ROLE_TENSOR);
  CHECK(SizesOf(first.shape) == Ints{PLAIT_DYNAMIC, 2});
  CHECK(SizesOf(*first.max_shape) == Ints{8, 2});
  REQUIRE(first.quantization->count == 2);
  CHECK(Floats(first.quantization->scales, first.quantization->scales + 2) == Floats{0.5, 0.25});
  CHECK(Ints(first.quantization->zero_points, first.quantization->zero_points + 2) == Ints{3, -4});
  CHECK(first.quantization->axis == 1);
  CHECK(info->inputs[1]->shape.rank == PLAIT_DYNAMIC);
  CHECK(info->inputs[1]->max_shape == nullptr);
  CHECK(info->inputs[1]->quantization == nullptr);
  REQUIRE(info->output_count == 3);
  CHECK(string(info->outputs[1]->name) == "there");
  CHECK(info->outputs[1]->role == PLAIT_ROLE_PRESENCE);
  REQUIRE(info->state_count == 1);
  CHECK(string(info->state[0]->name) == "count");
  REQUIRE(info->metadata_count == 1);
  CHECK(string(info->metadata[0]->key) == "labels");
  CHECK(string(info->metadata[0]->value, info->metadata[0]->value_size + 1) == string("cat\0dog\0", 8));
  CHECK(info->threads == 1);
}

TEST_CASE_METHOD(CRig, "shapes are fixed at load, and foretold") {
  const plait_input_shape five = {nullptr, {1, {5}}};
  const plait_network fixed = Load(Doubling(), {.fixed_shapes = &five, .fixed_shape_count = 1});
  CHECK(SizesOf(Describe(*this, fixed)->outputs[0]->shape) == Ints{5});

  GraphBuilder b;
  const Value x = b.Input("x", kF32, {kAny});
  b.Output("twice", b.Op("Concat", {x, x}));
  b.Output("regrouped", b.Op("Reshape", {x, b.Input("shape", kI64, {2})}));
  const plait_network network = Load(b.Build());
  Result<plait_shapes> shapes;
  plait_network_get_output_shapes(runtime, network, &five, 1, shapes.Out(), Ok());
  REQUIRE(shapes->count == 2);
  CHECK(SizesOf(shapes->items[0]) == Ints{10});
  CHECK(shapes->items[1].rank == PLAIT_DYNAMIC);

  plait_network_unload(runtime, network, Ok());
  plait_network_get_output_shapes(runtime, network, &five, 1, shapes.Out(), Invalid("unloaded"));
  plait_network_unload(CRig().runtime, fixed, Invalid("runtime"));
}

TEST_CASE_METHOD(CRig, "threads and sparse weights are as asked") {
  CHECK(Describe(*this, Load(Doubling(), {.threads = PLAIT_ALL_CPUS}))->threads == UsableCpus());
  CHECK(Describe(*this, Load(Doubling(), {.threads = 2}))->threads == std::min<size_t>(2, UsableCpus()));
  const auto bytes = [&](plait_sparse_weights choice) {
    return Describe(*this, Load(Product(kWidth + 1), {.sparse_weights = choice}))->weight_bytes;
  };
  CHECK(bytes(PLAIT_SPARSE_WEIGHTS_NEVER) >= size_t{kWidth} * kWidth * sizeof(float));
  CHECK(bytes(PLAIT_SPARSE_WEIGHTS_ALWAYS) < size_t{kWidth} * kWidth);
}

TEST_CASE("a plug-in that cannot be used is listed, passed over and told of") {
  const TemporaryFolder folder;
  folder.Put("libplait_broken.so", "not a library");
  const char* const path = folder.Path().c_str();
  const plait_property option = {"broken.colour", "red"};
  string told;
  const CRig rig(
      {.diagnostics = [](void* all, const char* message) { *static_cast<string*>(all) += message; },
       .diagnostics_context = &told,
       .plugin_folders = &path,
       .plugin_folder_count = 1,
       .plugin_options = &option,
       .plugin_option_count = 1});
  Result<plait_devices> devices;
  plait_runtime_list_devices(rig.runtime, devices.Out(), Ok());
  REQUIRE(devices->count >= 3);
  CHECK(string(devices->items[0]->backend) == "cpu");
  CHECK(devices->items[0]->trouble == nullptr);
  CHECK(string(devices->items[2]->backend) == "broken");
  CHECK(string(devices->items[2]->trouble).find("libplait_broken.so") != string::npos);

  const char* const backends[] = {"broken", "cpu"};
  const auto info = Describe(rig, rig.Load(Doubling(), {.backends = backends, .backend_count = 2}));
  REQUIRE(info->passed_over_count == 1);
  CHECK(string(info->passed_over[0].key) == "broken");
  CHECK(string(info->passed_over[0].value).find("libplait_broken.so") != string::npos);
  CHECK(told.find(info->passed_over[0].value) != string::npos);
}

TEST_CASE_METHOD(CRig, "a device is told the precision and the stream") {
  const auto spy = std::make_shared<Spy>();
  AddBackend(spy);
  const CHandle handle =
      HandleOf(Doubling(), {.backends = &kMock, .backend_count = 1, .precision = PLAIT_PRECISION_BFLOAT16});
  CHECK(spy->precision == Precision::kBFloat16);
  int own = 0;
  for (void* const stream : {static_cast<void*>(&own), static_cast<void*>(nullptr)}) {
    plait_handle_use_stream(handle, "mock", stream, Ok());
    CHECK(Execute(handle, {1, 2}) == Floats{2, 4});
    CHECK(spy->stream == std::optional(stream));
  }
  plait_handle_synchronize(handle, Ok());
  plait_handle_use_own_stream(handle, "mock", Ok());
  CHECK(Execute(handle, {3}) == Floats{6});
  CHECK_FALSE(spy->stream.has_value());
  plait_handle_use_stream(handle, "cpu", &own, Invalid("not a device"));
}

TEST_CASE_METHOD(CRig, "whatever a backend throws becomes a status") {
  const auto spy = std::make_shared<Spy>();
  AddBackend(spy);
  const string file = Serialize(Doubling());
  const auto options =
      Sized(plait_load_options{.backends = &kMock, .backend_count = 1, .forbid_fallback = 1});
  const auto load = [&](const std::function<bool()>& on_load, const plait_error** error) {
    spy->on_load = on_load;
    plait_network network;
    plait_network_load_bytes(runtime, file.data(), file.size(), &options, &network, error);
  };
  load([]() -> bool { throw 7; }, Expect(PLAIT_INTERNAL, "not an exception"));
  load([]() -> bool { throw std::logic_error("oops"); }, Expect(PLAIT_INTERNAL, "oops"));
  load([]() -> bool { throw Error(ErrorCode::kOk, "fine"); }, Expect(PLAIT_INTERNAL, "fine"));
  load([]() -> bool { throw Error(ErrorCode::kDeviceLost, "gone"); }, Expect(PLAIT_DEVICE_LOST, "gone"));
  load([] { return false; }, Expect(PLAIT_UNSUPPORTED, "Add"));
  CHECK(Execute(HandleOf(Doubling(), {.backends = &kMock, .backend_count = 1}), {4}) == Floats{8});
}

TEST_CASE("a model is converted, and its weights are cached") {
  const TemporaryFolder folder;
  const auto source = folder.Put("source.plait", Serialize(Product(1)));
  const auto converted = folder / "converted.plait";
  const auto cache = folder / "cache";
  const auto [format, bytes_each] =
      GENERATE(std::pair<plait_weight_format, size_t>(PLAIT_WEIGHTS_UNCHANGED, 4),
               std::pair<plait_weight_format, size_t>(PLAIT_WEIGHTS_FLOAT16, 2),
               std::pair<plait_weight_format, size_t>(PLAIT_WEIGHTS_INT8, 1));
  auto options = Sized(plait_convert_options{.weights = format});
  plait_convert(source.c_str(), converted.c_str(), &options, Ok());
  CHECK(std::filesystem::file_size(converted) / (size_t{kWidth} * kWidth) == bytes_each);

  const CRig rig({.cache_folder = cache.c_str()});
  const auto caching = Sized(plait_load_options{.cache_weights = 1});
  plait_network network;
  plait_network_load(rig.runtime, converted.c_str(), &caching, &network, Ok());
  CHECK_FALSE(std::filesystem::is_empty(cache));
  CHandle handle;
  plait_handle_create(rig.runtime, network, handle.Out(), Ok());
  const Tensors x = Inputs(RandomTensor({kWidth}));
  CHECK(SameBits(Inputs(FloatTensor({kWidth}, Execute(handle, FloatsOf(x[0])))),
                 Network(Model::Read(converted)).Run(x)));

  options.reserved = 1;
  plait_convert(source.c_str(), converted.c_str(), &options, Invalid("reserved"));
  options = Sized(plait_convert_options{.weights = 3});
  plait_convert(source.c_str(), converted.c_str(), &options, Invalid("weights is 3"));
  options = Sized(plait_convert_options{.signature = "encode"});
  plait_convert(source.c_str(), converted.c_str(), &options, Invalid("encode"));
}

TEST_CASE_METHOD(CRig, "limits hold for loads and conversions, and 0 leaves one at its default") {
  const TemporaryFolder folder;
  const auto converted = folder / "converted.plait";
  const auto nested = folder.Put("nested.plait", Serialize(NestedIfs()));
  const auto pruned = folder.Put("pruned.plait", Serialize(Product(100)));
  const auto check = [&](const std::filesystem::path& path, plait_limits limits, plait_status status,
                         const string& part = {}) {
    limits = Sized(limits);
    const auto loading = Sized(plait_load_options{.limits = &limits});
    plait_network network;
    plait_network_load(runtime, path.c_str(), &loading, &network, Expect(status, part));
    const auto converting = Sized(plait_convert_options{.limits = &limits});
    plait_convert(path.c_str(), converted.c_str(), &converting, Expect(status, part));
  };
  for (const std::filesystem::path& path : {nested, pruned}) {
    check(path, {}, PLAIT_OK);
  }
  check(nested, {.rank = 2}, PLAIT_OVER_LIMIT, "limit rank is 2");
  check(nested, {.rank = 9}, PLAIT_INVALID_ARGUMENT, "limit rank is 9");
  check(nested, {.nodes = 3}, PLAIT_OVER_LIMIT, "limit nodes is 3");
  check(nested, {.nesting = 1}, PLAIT_OVER_LIMIT, "limit nesting is 1");
  check(nested, {.nesting = PLAIT_LIMIT_ZERO}, PLAIT_OVER_LIMIT, "limit nesting is 0");
  check(pruned, {.tensor_bytes = 5000}, PLAIT_OVER_LIMIT, "limit tensor_bytes is 5000");
  check(pruned, {.reading_bytes = 6000}, PLAIT_OVER_LIMIT, "limit reading_bytes is 6000");

  const plait_limits without_size{};
  const auto options = Sized(plait_load_options{.limits = &without_size});
  plait_network network;
  plait_network_load(runtime, nested.c_str(), &options, &network, Invalid("struct_size of plait_limits"));
}

}  // namespace
}  // namespace plait::test
