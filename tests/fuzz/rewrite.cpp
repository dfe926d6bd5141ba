/// rewrite FOLDER MODEL...: writes each model as a `.plait` file, both as it is and with every fusion, since
/// a file may hold any of the operators that passes make.
#include <fstream>

#include "backends/ref/backend.hpp"
#include "formats/files.hpp"
#include "fuzz/exercise.hpp"
#include "fuzz/target.hpp"
#include "passes/passes.hpp"

namespace plait::fuzz {
namespace {

Model Fused(const Model& model) {
  auto data = std::make_shared<ModelData>(ModelData::Of(model));
  RunPasses(*data, {.folder = *ref::CreateBackend(),
                    .takes = [](const NodeInfo&) { return true; },
                    .sparse_weights = SparseWeights::kAlways,
                    .estimate = [](const NodeInfo&, size_t) { return std::nullopt; }});
  return ModelData::Wrap(std::move(data));
}

void Rewrite(const std::filesystem::path& source, const std::filesystem::path& folder) {
  const std::string file = test::ContentOf(source);
  const size_t mark = std::min(file.rfind(kFeedMark), file.size());
  const auto write = [&](const Model& model, const char* suffix) {
    std::ofstream(folder / (source.stem().string() + suffix), std::ios::binary)
        << test::Serialize(model) << file.substr(mark);
  };
  Succeeds([&] {
    // A `.plait` file is not whole with a feed after it.
    const Model model = test::ReadBytes(source.extension() == ".plait" ? file.substr(0, mark) : file);
    write(model, ".plait");
    write(Fused(model), "-fused.plait");
  });
}

}  // namespace
}  // namespace plait::fuzz

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): the message is all that is needed
  for (int index = 2; index < argc; ++index) {
    plait::fuzz::Rewrite(argv[index], argv[1]);
  }
}
