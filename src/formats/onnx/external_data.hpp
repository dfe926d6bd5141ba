#pragma once

#include <cstddef>
#include <filesystem>

#include "core/bytes.hpp"
#include "formats/onnx/proto.hpp"

namespace plait::onnx {

/// The `size` bytes that a tensor's external_data entries name. They must be in a file under `folder`.
SharedBytes ReadExternalData(const Entries& entries, size_t size, const std::filesystem::path& folder,
                             const ByteSource& source);

}  // namespace plait::onnx
