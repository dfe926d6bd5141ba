#include "files/matrix_market.hpp"

#include <optional>

#include "runner_input.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace plait::runner;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  std::optional<std::variant<plait::SparseMatrix, plait::Tensor>> matrix;
  AllowBadInput([&] { matrix = DecodeMatrixMarket(bytes); });
  if (!matrix || !IsMatrixMarket(bytes)) {
    return 0;
  }
  if (const auto* sparse = std::get_if<plait::SparseMatrix>(&*matrix)) {
    CheckSparse(sparse->View());
  } else {
    RequireSound(std::get<plait::Tensor>(*matrix));
  }
  DecodeAsDenseInput(bytes);
  DecodeAsSparseInput(bytes);
  return 0;
}
