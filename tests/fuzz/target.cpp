#include "fuzz/target.hpp"

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "core/digest.hpp"

namespace plait::fuzz {

void Report(std::string_view fault) {
  std::cerr << "fault: " << fault << '\n';
  std::abort();
}

void OfferSeed(const std::string& name, const std::string& content) {
  if (const char* folder = std::getenv("PLAIT_FUZZ_SEEDS")) {
    std::ofstream(std::filesystem::path(folder) / name, std::ios::binary) << content;
  }
}

void Seal(std::string& file, size_t offset) {
  if (file.size() >= offset + sizeof(Digest)) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(file));
    const Digest digest = DigestOf({{bytes.first(offset), bytes.subspan(offset + sizeof(Digest))}});
    std::memcpy(&file[offset], digest.data(), digest.size());
  }
}

}  // namespace plait::fuzz
