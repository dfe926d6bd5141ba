#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <plait/limits.hpp>
#include <plait/value_type.hpp>

namespace plait {

struct CustomOperator;  // In custom_operator.hpp.
struct ModelData;

using CustomOperators = std::vector<std::shared_ptr<const CustomOperator>>;

struct ReadOptions {
  /// The entry point of a TFLite model that has several. By default its first.
  std::string signature{};
  /// Where ONNX external data lies. By default that is the file's folder, and bytes may have none.
  std::filesystem::path data_folder{};
  CustomOperators custom_operators{};
  /// They hold for Optimize() and CompressWeights() too. A load has its own.
  Limits limits{};
};

/// How Model::CompressWeights() stores floats.
enum class WeightFormat {
  kFloat16,
  kInt8,  ///< With a scale for each output channel.
};

/// What compression did to one tensor of weights.
struct WeightChange {
  std::string node;  ///< The first that reads it.
  int64_t elements = 0;
  double relative = 0;  ///< The norm of the change over that of the weights.
  double largest = 0;   ///< The largest change of one weight.
};

/// The passes, in the order in which they run.
PLAIT_API std::vector<std::string_view> PassNames();

/// A verified graph with its weights, before any backend has seen it. It is immutable, and copies share it.
class PLAIT_API Model {
 public:
  /// Reads a `.plait`, ONNX or TFLite file, known by its content. The model does not need the file
  /// afterwards.
  static Model Read(const std::filesystem::path& path, const ReadOptions& options = {});
  /// The same from memory, which is copied.
  static Model Read(std::span<const std::byte> bytes, const ReadOptions& options = {});

  std::vector<TensorInfo> Inputs() const;
  std::vector<TensorInfo> Outputs() const;
  /// What each handle keeps from run to run, such as a TFLite model's variables. It is among neither of
  /// those.
  std::vector<TensorInfo> State() const;
  /// What its nodes compute and GraphBuilder::Inline() can name, in topological order, nested graphs aside:
  /// the tensors of an ONNX graph, or those of GraphBuilder::SetName(). Passes and `.plait` files do not keep
  /// these. Then it is every result of plait's own nodes, as in "7 Conv stem", which may be fused or
  /// channels-last.
  std::vector<TensorInfo> Tensors() const;

  /// The model after the passes, which depend on no backend or machine.
  Model Optimize() const;
  /// The model after the passes, with the f32 weights of its products and tables in fewer bits. `changes`, if
  /// given, gets an entry for each tensor that changed.
  Model CompressWeights(WeightFormat format, std::vector<WeightChange>* changes = nullptr) const;
  /// Writes a `.plait` file. A failure leaves an older file of that name whole.
  void Write(const std::filesystem::path& path) const;
  /// The graph as text, a node to a line.
  std::string Print() const;

 private:
  friend struct ModelData;

  explicit Model(std::shared_ptr<const ModelData> data) : data_(std::move(data)) {}

  std::shared_ptr<const ModelData> data_;
};

}  // namespace plait
