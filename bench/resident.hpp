/// How much of this process is in memory.
#pragma once

#include <cstddef>
#include <fstream>
#include <stdexcept>
#include <string>

/// From smaps_rollup, which counts the pages; the figure in statm lags behind.
inline size_t ResidentBytes() {
  std::ifstream file("/proc/self/smaps_rollup");
  for (std::string word; file >> word;) {
    if (size_t kibibytes = 0; word == "Rss:" && file >> kibibytes) {
      return kibibytes * 1024;
    }
  }
  throw std::runtime_error("cannot read the resident size");
}

inline double ResidentMiB() {
  return static_cast<double>(ResidentBytes()) / (1024 * 1024);
}
