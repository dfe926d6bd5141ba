/// An ONNX file in pieces. The fields of a message may be parsed in any groups, so the pieces are such
/// groups.
#pragma once

#include <string_view>
#include <vector>

#include "formats/file_pieces.hpp"

namespace plait::onnx {

/// Each is a run of whole fields.
struct ModelFields {
  std::vector<std::string_view> model;
  std::vector<std::string_view> graph;  ///< Empty if the file is in one piece, and `model` has the graph.
};

/// For a file that is whole, or was cut at CutsOf().
ModelFields FieldsOf(const FilePieces& file);

}  // namespace plait::onnx
