#include "formats/model_io.hpp"

#include <algorithm>
#include <new>
#include <string>

#include "core/fail.hpp"
#include "core/out_of_memory.hpp"
#include "formats/detect.hpp"
#include "formats/native/container.hpp"
#include "formats/native/reader.hpp"
#include "formats/native/writer.hpp"
#include "graph/custom.hpp"
#include "graph/limits.hpp"
#include "os/file.hpp"

namespace plait {
namespace {

/// Gives every failure of `read` the model's name, once.
template <class Read>
Model ReadNamed(const std::string& name, const Read& read) {
  try {
    return read();
  } catch (const UnknownSignature& error) {
    Rethrow(error, name);
  } catch (const Error& error) {
    // Shapes and the builder blame their caller for a bad argument, and here all arguments come from the
    // file.
    const ErrorCode code =
        error.Code() == ErrorCode::kInvalidArgument ? ErrorCode::kMalformedModel : error.Code();
    const std::string_view message = error.what();
    Fail(code, "{}{}", message.starts_with(name + ": ") ? "" : name + ": ", message);
  } catch (const std::bad_alloc&) {
    Fail(ErrorCode::kOutOfMemory, "{}: not enough memory to read the model", name);
  }
}

Model Parse(const std::string& name, FileFormat format, const FilePieces& file, const ReadSettings& given) {
  ReadSettings settings = given;
  size_t bytes_left = given.limits.reading_bytes;
  settings.source = [&](size_t size) {
    if (size > bytes_left) {
      FailOverLimit("the model's weights are too large", "reading_bytes", given.limits.reading_bytes);
    }
    bytes_left -= size;
    return given.source(size);
  };
  if (format == FileFormat::kTflite) {
    return tflite::Import(name, file.Part(0, file.Size()), settings);
  }
  if (!settings.signature.empty()) {
    throw UnknownSignature(
        Format("there is no signature {}; only TFLite files have signatures", Quote(settings.signature)));
  }
  return (format == FileFormat::kPlait ? native::Read : onnx::Import)(name, file, settings);
}

/// What can be neither cut as a `.plait` file nor as ONNX is read whole, and its reader names any fault.
Model ReadStored(const std::string& name, const StoredFile& file, const ReadSettings& settings) {
  if (const std::vector<Cut> cuts = native::CutsOf(file, settings); !cuts.empty()) {
    return Parse(name, FileFormat::kPlait, {file, cuts, settings.source}, settings);
  }
  if (const std::vector<Cut> cuts = onnx::CutsOf(file); !cuts.empty()) {
    return Parse(name, FileFormat::kOnnx, {file, cuts, settings.source}, settings);
  }
  const FilePieces whole(file, {}, settings.source);
  return Parse(name, DetectFormat(whole.Spans().front()), whole, settings);
}

ReadSettings SettingsOf(const ReadOptions& options) {
  CheckCustomOperators(options.custom_operators);
  CheckLimits(options.limits);
  return {options};
}

}  // namespace

Model ReadModel(const std::filesystem::path& path, ReadSettings settings) {
  return ReadNamed(path.string(), [&] {
    const os::InputFile file(path);
    if (settings.data_folder.empty()) {
      settings.data_folder = path.has_parent_path() ? path.parent_path() : ".";
    }
    const auto read = [&](size_t offset, std::span<std::byte> to) { file.ReadInto(offset, to); };
    return ReadStored(path.string(), {file.Size(), read}, settings);
  });
}

Model ReadModel(std::span<const std::byte> bytes, const ReadSettings& settings) {
  const std::string name = "model in memory";
  const auto read = [&](size_t offset, std::span<std::byte> to) {
    std::copy_n(bytes.data() + offset, to.size(), to.data());
  };
  return ReadNamed(name, [&] { return ReadStored(name, {bytes.size(), read}, settings); });
}

MappedModel MapModel(const std::filesystem::path& path, const ReadSettings& settings) {
  const SharedBytes file = os::InputFile(path).Map();
  const Model model = ReadNamed(path.string(), [&] {
    if (DetectFormat(file.Span()) != FileFormat::kPlait) {
      Fail(ErrorCode::kUnsupported, "only the weights of a .plait file can be cached, so convert it first");
    }
    return Parse(path.string(), FileFormat::kPlait, FilePieces(file), settings);
  });
  return {model, reinterpret_cast<const native::Header*>(file.data.get())->digest};
}

Model Model::Read(const std::filesystem::path& path, const ReadOptions& options) {
  return WithErrorCodes([&] { return ReadModel(path, SettingsOf(options)); });
}

Model Model::Read(std::span<const std::byte> bytes, const ReadOptions& options) {
  return WithErrorCodes([&] { return ReadModel(bytes, SettingsOf(options)); });
}

void Model::Write(const std::filesystem::path& path) const {
  WithErrorCodes([&] { native::Write(*data_, path); });
}

}  // namespace plait
