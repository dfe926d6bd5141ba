#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <plait/value_type.hpp>

namespace plait {

struct ModelData;

/// A verified graph with its weights, before any backend has seen it. It is immutable, and copies share it.
class PLAIT_API Model {
 public:
  explicit Model(std::shared_ptr<const ModelData> data) : data_(std::move(data)) {}

  /// Reads a `.plait` or ONNX file, known by its content. The model does not need the file afterwards.
  static Model Read(const std::filesystem::path& path);
  /// The same from memory, which is copied. ONNX external data is looked for in `data_folder`, if given.
  static Model Read(std::span<const std::byte> bytes, const std::filesystem::path& data_folder = {});

  std::vector<TensorInfo> Inputs() const;
  std::vector<TensorInfo> Outputs() const;
  /// What its nodes compute and GraphBuilder::Inline() can name, in topological order, nested graphs aside:
  /// the tensors of an ONNX graph, or those of GraphBuilder::SetName(). Passes and `.plait` files do not keep
  /// these. Then it is every result of plait's own nodes, as in "7 Conv stem", which may be fused or
  /// channels-last.
  std::vector<TensorInfo> Tensors() const;

  /// The model after the passes, which depend on no backend or machine.
  Model Optimize() const;
  /// Writes a `.plait` file. A failure leaves an older file of that name whole.
  void Write(const std::filesystem::path& path) const;
  /// The graph as text, a node to a line.
  std::string Print() const;

  const ModelData& Data() const { return *data_; }

 private:
  std::shared_ptr<const ModelData> data_;
};

}  // namespace plait
