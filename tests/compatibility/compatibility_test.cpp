/// Files of earlier releases. If one fails here, mend the reader: the files must not change.
#include <plait/sparse.hpp>

#include "compatibility/fixture.hpp"
#include "core/fail.hpp"
#include "formats/files.hpp"
#include "support/catch.hpp"

namespace plait::test {
namespace {

std::span<const std::byte> BytesOf(const std::string& content) {
  return std::as_bytes(std::span(content));
}

uint32_t VersionAt(const std::string& file, size_t offset) {
  uint32_t version = 0;
  std::memcpy(&version, &file.at(offset), sizeof(version));
  return version;
}

std::string WithVersion(std::string file, size_t offset, uint32_t version) {
  std::memcpy(&file.at(offset), &version, sizeof(version));
  return file;
}

// As docs/file-format.md has them.
constexpr size_t kModelVersionAt = 8;
constexpr size_t kStateVersionAt = 4;
constexpr size_t kStateDigestAt = 16;

std::string SavedBy(const Network& network) {
  const std::vector<std::byte> saved = network.handle->SaveState();
  return {reinterpret_cast<const char*>(saved.data()), saved.size()};
}

TEST_CASE("each file of version 1 gives the outputs that NumPy gave") {
  const std::string name =
      GENERATE("float", "quantized", "sparse", "control_flow", "state", "types", "layouts", "containers");
  const LoadOptions options = GENERATE(LoadOptions(), Plainly());
  INFO(name << " on " << options.backends.front());
  const Fixture fixture("v1/" + name);
  const Network network(Model::Read(fixture.model), options);
  if (!fixture.state.empty()) {
    network.handle->RestoreState(BytesOf(fixture.state));
  }
  Tensors outputs = network.Run(fixture.inputs);
  REQUIRE(outputs.size() == fixture.outputs.size());
  Fixture expected("v1/" + name);
  for (size_t index = 0; index < outputs.size(); ++index) {
    INFO(outputs[index].Name());
    CHECK(outputs[index].Name() == expected.outputs[index].Name());
    REQUIRE(outputs[index].Type() == expected.outputs[index].Type());
    const bool is_float = outputs[index].Type() == kF32;
    const Tensors actual = Inputs(std::move(outputs[index]));
    const Tensors wanted = Inputs(std::move(expected.outputs[index]));
    CHECK((is_float ? Distance(actual, wanted) < 1e-6 : SameBits(actual, wanted)));
  }
}

TEST_CASE("the files of version 1 keep what they say of their ports") {
  const auto info_of = [](const std::string& name) {
    return Network(Model::Read(Fixture(name).model)).Info();
  };
  const NetworkInfo floats = info_of("v1/float");
  CHECK(floats.metadata.at("labels") == "cat\nchèvre");
  CHECK_FALSE(floats.inputs.at(0).type.dims.value().at(0).IsKnown());
  CHECK(floats.inputs.at(0).type.dims.value().at(1).Size() == 2);
  CHECK_FALSE(info_of("v1/control_flow").inputs.at(0).type.dims.has_value());

  const NetworkInfo quantized = info_of("v1/quantized");
  CHECK(quantized.inputs.at(0).quantization.value().scales == Floats{1.0F / 32});
  CHECK(quantized.inputs.at(0).quantization.value().zero_points == Ints{120});
  const Quantization levels = quantized.outputs.at(2).quantization.value();
  CHECK(levels.scales == Floats{0.5, 2});
  CHECK(levels.zero_points == Ints{1, -1});
  CHECK(levels.axis == 1);

  const NetworkInfo sparse = info_of("v1/sparse");
  CHECK(SparsePort(sparse.inputs, "a").Type().layout.format == SparseFormat::kCsr);
  CHECK(SparsePort(sparse.inputs, "blocks").Type().layout.format == SparseFormat::kBsr);
  CHECK(SparsePort(sparse.outputs, "columns").Type().layout.format == SparseFormat::kCsc);

  const Network stateful(Model::Read(Fixture("v1/state").model));
  CHECK(NamesOf(stateful.Info().state) == std::vector<std::string>{"total", "runs"});
  CHECK(IntsOf(stateful.handle->ReadState("runs")) == Ints{10});
}

TEST_CASE("the versions that are written now have fixtures, and the next are refused by their numbers") {
  // A new version needs a new folder, and is then named here.
  const Fixture newest("v1/state");
  const Model model = Model::Read(newest.model);
  const Network network(model);

  const std::string file = ContentOf(newest.model);
  const uint32_t version = VersionAt(file, kModelVersionAt);
  CHECK(VersionAt(Serialize(model), kModelVersionAt) == version);
  CheckError(ErrorCode::kUnsupported,
             {Format("has format version {}", version + 1), Format("reads version {}", version)},
             [&] { ReadBytes(Reseal(WithVersion(file, kModelVersionAt, version + 1))); });

  const uint32_t state_version = VersionAt(newest.state, kStateVersionAt);
  CHECK(VersionAt(SavedBy(network), kStateVersionAt) == state_version);
  std::string newer = WithVersion(newest.state, kStateVersionAt, state_version + 1);
  const Digest digest = DigestOf(
      {{BytesOf(newer).first(kStateDigestAt), BytesOf(newer).subspan(kStateDigestAt + sizeof(Digest))}});
  std::memcpy(&newer[kStateDigestAt], digest.data(), digest.size());
  CheckError(ErrorCode::kInvalidArgument,
             {Format("has format version {}", state_version + 1), Format("reads version {}", state_version)},
             [&] { network.handle->RestoreState(BytesOf(newer)); });
}

}  // namespace
}  // namespace plait::test
