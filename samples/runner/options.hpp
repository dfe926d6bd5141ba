/// What the command line says.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <plait/runtime.hpp>

namespace plait::runner {

/// How to turn pixels into numbers. `mean` and `scale` are lists, with a value for all channels or for each.
struct PictureOptions {
  std::string mean;
  std::string scale;
  bool bgr = false;
  bool is_raw = false;  ///< Each byte of the picture is an element, whatever its sign.
};

struct InputOptions {
  std::vector<std::string> inputs;  ///< [NAME=]FILE or NAME=VALUE.
  std::vector<std::string> shapes;  ///< [NAME=]1x128.
  PictureOptions picture;
  uint64_t seed = 0;
};

struct Options {
  std::string model;
  std::string cache_folder;
  std::vector<std::filesystem::path> plugin_folders;
  std::map<std::string, std::string> plugin_options;
  LoadOptions load;
  InputOptions input;
  size_t concurrency = 1;
  std::string output;             ///< A folder for `run` and `precompile`, a file for `convert`.
  std::string trace;              ///< For `run` and `bench`.
  std::optional<double> timeout;  ///< The seconds that each run of the model may take.
  bool json = false;

  // For `run`.
  std::string labels;
  size_t top = 5;

  // For `inspect`.
  std::string svg;

  // For `convert`.
  std::optional<WeightFormat> weights;

  // For `check`.
  std::optional<double> tolerance;

  // For `precompile`.
  std::vector<int> architectures;
  std::vector<std::string> fixed_shapes;  ///< NAME=1x?x128.

  // For `bench`.
  double seconds = 3;
  size_t runs = 0;  ///< For each thread; 0 means as many as fit in `seconds`.
  size_t warmup = 3;
  bool profile = false;
};

}  // namespace plait::runner
