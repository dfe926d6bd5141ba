// Loads a network once and runs it from four threads:  build/samples/embed samples/digits/digits.onnx
#include <algorithm>
#include <array>
#include <future>
#include <iostream>
#include <string_view>

#include <plait/runtime.hpp>

// Drawings of 1, 4, 7 and 0, each eight rows of eight pixels.
constexpr std::array<std::string_view, 4> kDrawings = {
    "...##......##.....###......##......##......##......##......##...",
    "....#......##......#......##.#...##..#...######......#......#...",
    ".######......##......#......##....#####....##......#......##....",
    "...##.....####....#..#....#..##...#..##...#..#....####.....##..."};

int Classify(plait::IRuntime& runtime, plait::NetworkId network, std::string_view drawing) {
  // A handle holds all that changes during a run. Keep one for each thread, for as many runs as it makes.
  const auto handle = runtime.CreateWorkingMemHandle(network);
  std::array<float, 64> pixels{};
  std::ranges::transform(drawing, pixels.begin(), [](char ink) { return ink == '#' ? 1.0F : 0.0F; });
  std::array<float, 10> scores{};
  const std::array inputs = {plait::TensorView::Of("image", {1, 1, 8, 8}, pixels)};
  std::array outputs = {plait::OutputBuffer::Of("probabilities", scores)};
  runtime.Execute(*handle, inputs, outputs);
  handle->Free();  // The working memory goes back to the system. The handle could run again.
  return static_cast<int>(std::ranges::max_element(scores) - scores.begin());
}

int main(int argc, char** argv) try {
  const auto runtime = plait::IRuntime::Create();
  const plait::NetworkId network = runtime->LoadNetwork(argc > 1 ? argv[1] : "samples/digits/digits.onnx");
  std::array<std::future<int>, kDrawings.size()> answers;
  for (size_t i = 0; i < answers.size(); ++i) {
    answers[i] = std::async(std::launch::async, Classify, std::ref(*runtime), network, kDrawings[i]);
  }
  for (std::future<int>& answer : answers) {
    std::cout << answer.get() << '\n';
  }
} catch (const plait::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
