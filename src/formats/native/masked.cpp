#include "formats/native/masked.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "core/arithmetic.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"

namespace plait::native {
namespace {

constexpr auto kMalformed = ErrorCode::kMalformedModel;
constexpr size_t kWordBits = 64;

template <class T>
constexpr T kSign = T{1} << (8 * sizeof(T) - 1);

/// Calls `action` with a zero of the unsigned type of this many bytes.
template <class Action>
auto WithWidth(size_t width, const Action& action) {
  switch (width) {
    case 1:
      return action(uint8_t{});
    case 2:
      return action(uint16_t{});
    case 4:
      return action(uint32_t{});
    case 8:
      return action(uint64_t{});
    default:
      Fail(kMalformed, "its elements cannot have {} bytes", width);
  }
}

/// The words of the one or two masks.
size_t MaskWords(const Masking& masking) {
  return DivideUp<uint64_t>(masking.elements, kWordBits) * (masking.has_signs ? 2 : 1);
}

size_t StoredWords(const Masking& masking, size_t kept) {
  return MaskWords(masking) + DivideUp((masking.fills + kept) * masking.width, sizeof(uint64_t));
}

/// Calls `visit(first element, end, index of their fill)` for each run of a masking with several fills.
template <class Visit>
void ForEachRun(const Masking& masking, const Visit& visit) {
  for (uint64_t first = 0, fill = 0; first < masking.elements; first += masking.run) {
    visit(first, first + masking.run, fill);
    fill = fill + 1 < masking.fills ? fill + 1 : 0;
  }
}

/// The most frequent of a sample, at places that are scattered so that no pattern hides from it.
template <class T>
T LikelyFill(std::span<const T> elements, bool is_float) {
  constexpr uint64_t kSamples = 1024;
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  std::map<T, size_t> counts;
  for (uint64_t sample = 0; sample < std::min<uint64_t>(kSamples, elements.size()); ++sample) {
    const T element =
        elements[elements.size() <= kSamples ? sample : (sample * kGoldenRatio >> 16) % elements.size()];
    ++counts[is_float && element == kSign<T> ? T{0} : element];
  }
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

template <class T>
struct Form {
  Masking masking;
  std::vector<T> fills;
  size_t words;
};

template <class T>
Form<T> WithOneFill(std::span<const T> elements, bool is_float) {
  const auto form = [&](T fill, bool has_signs, size_t left_out) {
    const Masking masking{elements.size(), fill, sizeof(T), has_signs};
    return Form<T>{masking, {}, StoredWords(masking, elements.size() - left_out)};
  };
  const T fill = LikelyFill(elements, is_float);
  const size_t count = std::ranges::count(elements, fill);
  if (!is_float || fill != 0) {
    return form(fill, false, count);
  }
  // Weights that were multiplied by a mask have zeros of both signs.
  const size_t negative = std::ranges::count(elements, kSign<T>);
  return std::ranges::min(
      {form(0, false, count), form(kSign<T>, false, negative), form(0, true, count + negative)}, {},
      &Form<T>::words);
}

/// For weights with a zero point for each channel. Boyer and Moore's vote finds an element that most of a
/// channel has.
template <class T>
Form<T> WithChannelFills(std::span<const T> elements, uint64_t channels, uint64_t run) {
  Form<T> form{{.elements = elements.size(), .width = sizeof(T), .fills = channels, .run = run},
               std::vector<T>(channels)};
  std::vector<int64_t> leads(channels);
  ForEachRun(form.masking, [&](uint64_t first, uint64_t end, uint64_t channel) {
    for (const T element : elements.subspan(first, end - first)) {
      form.fills[channel] = leads[channel] == 0 ? element : form.fills[channel];
      leads[channel] += element == form.fills[channel] ? 1 : -1;
    }
  });
  size_t kept = elements.size();
  ForEachRun(form.masking, [&](uint64_t first, uint64_t end, uint64_t channel) {
    kept -= std::ranges::count(elements.subspan(first, end - first), form.fills[channel]);
  });
  form.words = StoredWords(form.masking, kept);
  return form;
}

/// The smallest. Channels lie along the first axis or the last.
template <class T>
Form<T> Choose(std::span<const T> elements, DataType type, const Shape& shape) {
  // Shorter channels are no weights' and would gain little.
  constexpr uint64_t kLeastChannel = 16;
  Form<T> best = WithOneFill(elements, IsFloat(type));
  for (const bool is_first : {true, false}) {
    const uint64_t channels = sizeof(T) == 1 && shape.Rank() > 1 ? (is_first ? shape[0] : shape.Back()) : 1;
    if (channels > 1 && elements.size() / channels >= kLeastChannel) {
      Form<T> form = WithChannelFills(elements, channels, is_first ? elements.size() / channels : 1);
      if (form.words < best.words) {
        best = std::move(form);
      }
    }
  }
  return best;
}

template <class T>
std::optional<MaskedBuffer> MaskElements(std::span<const T> elements, DataType type, const Shape& shape) {
  const Form<T> form = Choose(elements, type, shape);
  const Masking& masking = form.masking;
  if (form.words * sizeof(uint64_t) > elements.size_bytes() / 4 * 3) {
    return std::nullopt;
  }
  MaskedBuffer buffer{masking, std::vector<uint64_t>(form.words)};
  uint64_t* mask = buffer.words.data();
  uint64_t* signs = mask + DivideUp(elements.size(), kWordBits);
  auto* kept = reinterpret_cast<std::byte*>(mask + MaskWords(masking));
  kept = std::ranges::copy(std::as_bytes(std::span(form.fills)), kept).out;
  for (size_t index = 0; index < elements.size(); ++index) {
    const uint64_t bit = uint64_t{1} << index % kWordBits;
    const uint64_t fill = masking.fills > 0 ? form.fills[index / masking.run % masking.fills] : masking.fill;
    if (masking.has_signs && elements[index] == kSign<T>) {
      signs[index / kWordBits] |= bit;
    } else if (elements[index] != fill) {
      mask[index / kWordBits] |= bit;
      kept = std::ranges::copy(std::as_bytes(elements.subspan(index, 1)), kept).out;
    }
  }
  return buffer;
}

template <class Visit>
void ForEachBit(std::span<const uint64_t> mask, const Visit& visit) {
  for (size_t word = 0; word < mask.size(); ++word) {
    for (uint64_t bits = mask[word]; bits != 0; bits &= bits - 1) {
      visit(word * kWordBits + std::countr_zero(bits));
    }
  }
}

/// Returns how many bits are set.
size_t CheckMask(std::span<const uint64_t> mask, uint64_t elements) {
  if (!mask.empty() && elements % kWordBits != 0 && mask.back() >> elements % kWordBits != 0) {
    Fail(kMalformed, "its mask marks more than its {} elements", elements);
  }
  size_t count = 0;
  for (const uint64_t word : mask) {
    count += std::popcount(word);
  }
  return count;
}

template <class T>
SharedBytes UnmaskElements(const Masking& masking, Bytes stored, const ByteSource& source) {
  const std::span words(reinterpret_cast<const uint64_t*>(stored.data()), stored.size() / sizeof(uint64_t));
  if (MaskWords(masking) > words.size()) {
    Fail(kMalformed, "its {} bytes are too few for the mask of {} elements", stored.size(), masking.elements);
  }
  if (masking.fill != static_cast<T>(masking.fill)) {
    Fail(kMalformed, "its fill {:#x} is wider than its elements", masking.fill);
  }
  if (masking.fills > 0 && (masking.run == 0 || masking.elements % masking.run != 0 ||
                            masking.fills > masking.elements / masking.run)) {
    Fail(kMalformed, "its {} elements are no whole runs of {} for {} fills", masking.elements, masking.run,
         masking.fills);
  }
  const std::span mask = words.first(DivideUp<uint64_t>(masking.elements, kWordBits));
  const std::span signs = words.first(MaskWords(masking)).subspan(mask.size());
  CheckMask(signs, masking.elements);
  const size_t needed = StoredWords(masking, CheckMask(mask, masking.elements)) * sizeof(uint64_t);
  if (stored.size() != needed) {
    Fail(kMalformed, "it has {} bytes, but its mask calls for {}", stored.size(), needed);
  }
  const size_t size = masking.elements * sizeof(T);
  const std::shared_ptr<std::byte> dense = source(size);
  T* elements = reinterpret_cast<T*>(dense.get());
  const T* fills = reinterpret_cast<const T*>(words.data() + MaskWords(masking));
  if (masking.fills > 0) {
    ForEachRun(masking, [&](uint64_t first, uint64_t end, uint64_t fill) {
      std::fill(elements + first, elements + end, fills[fill]);
    });
  } else {
    std::fill_n(elements, masking.elements, static_cast<T>(masking.fill));
  }
  ForEachBit(signs, [&](size_t index) { elements[index] |= kSign<T>; });
  const T* kept = fills + masking.fills;
  ForEachBit(mask, [&](size_t index) { elements[index] = *kept++; });
  return {dense, size};
}

}  // namespace

std::optional<MaskedBuffer> Mask(Bytes dense, DataType type, const Shape& shape) {
  if (BitsOf(type) < 8 || dense.size() <= kBufferAlignment) {
    return std::nullopt;
  }
  return WithWidth(BitsOf(type) / 8, [&]<class T>(T) {
    return MaskElements(std::span(reinterpret_cast<const T*>(dense.data()), dense.size() / sizeof(T)), type,
                        shape);
  });
}

SharedBytes Unmask(const Masking& masking, Bytes stored, const ByteSource& source) {
  return WithWidth(masking.width, [&]<class T>(T) { return UnmaskElements<T>(masking, stored, source); });
}

}  // namespace plait::native
