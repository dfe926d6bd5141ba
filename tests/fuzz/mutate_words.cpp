/// Changes files of aligned numbers, such as flatbuffers, which seldom survive a byte more or less.
#include <cstring>

#include "fuzz/edges.hpp"
#include "fuzz/target.hpp"

namespace {

template <class Word>
void ChangeWord(uint8_t* data, size_t size, std::minstd_rand& random) {
  uint8_t* place = data + random() % (size / sizeof(Word)) * sizeof(Word);
  Word word{};
  std::memcpy(&word, place, sizeof(word));
  word = static_cast<Word>(plait::fuzz::EdgeValue(word, random));
  std::memcpy(place, &word, sizeof(word));
}

}  // namespace

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  std::minstd_rand random(seed);
  switch (size >= sizeof(uint64_t) ? random() % 8 : 0) {
    case 0:
      return LLVMFuzzerMutate(data, size, max_size);
    case 1:
      return LLVMFuzzerMutate(data, size, size);
    case 2:
      ChangeWord<uint8_t>(data, size, random);
      break;
    case 3:
    case 4:
      ChangeWord<uint64_t>(data, size, random);
      break;
    default:
      ChangeWord<uint32_t>(data, size, random);
  }
  return size;
}
