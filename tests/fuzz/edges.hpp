#pragma once

#include <cstdint>
#include <random>

namespace plait::fuzz {

/// A number that sizes and indices are often wrong at: a small one, one beside `old`, or one beside a power
/// of two, with either sign.
inline uint64_t EdgeValue(uint64_t old, std::minstd_rand& random) {
  const uint64_t nudge = random() % 3 - 1;
  switch (random() % 8) {
    case 0:
    case 1:
    case 2:
      return random() % 12 - 2;
    case 3:
    case 4:
      return old + nudge;
    case 5:
      return (uint64_t{1} << (random() % 2 * 32 + 30 + random() % 2)) + nudge;
    case 6:
      return (uint64_t{1} << random() % 64) + nudge;
    default:
      return nudge - (uint64_t{1} << random() % 64);
  }
}

}  // namespace plait::fuzz
