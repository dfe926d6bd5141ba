/// Changes one field of a protocol buffer, at any depth, and mends the lengths around it. It knows no schema.
#include <algorithm>
#include <cstring>
#include <vector>

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "fuzz/edges.hpp"
#include "fuzz/target.hpp"

namespace plait::fuzz {
namespace {

using Wire = protozero::pbf_wire_type;

struct Field {
  protozero::pbf_tag_type tag = 0;
  Wire wire = Wire::varint;
  uint64_t number = 0;
  std::string bytes;
};

/// Empty if it is no message.
std::vector<Field> Parse(const std::string& message) {
  std::vector<Field> fields;
  try {
    for (protozero::pbf_reader reader(message); reader.next();) {
      Field& field = fields.emplace_back(Field{reader.tag(), reader.wire_type()});
      switch (field.wire) {
        case Wire::varint:
          field.number = reader.get_uint64();
          break;
        case Wire::fixed32:
          field.number = reader.get_fixed32();
          break;
        case Wire::fixed64:
          field.number = reader.get_fixed64();
          break;
        default:
          field.bytes = reader.get_string();
      }
    }
  } catch (const protozero::exception&) {
    fields.clear();
  }
  return fields;
}

std::string Serialize(const std::vector<Field>& fields) {
  std::string message;
  protozero::pbf_writer writer(message);
  for (const Field& field : fields) {
    switch (field.wire) {
      case Wire::varint:
        writer.add_uint64(field.tag, field.number);
        break;
      case Wire::fixed32:
        writer.add_fixed32(field.tag, static_cast<uint32_t>(field.number));
        break;
      case Wire::fixed64:
        writer.add_fixed64(field.tag, field.number);
        break;
      default:
        writer.add_string(field.tag, field.bytes);
    }
  }
  return message;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  std::string Change(std::string bytes) {
    std::vector<Field> fields = Parse(bytes);
    if (fields.empty() || OneIn(64)) {
      return ChangeBytes(std::move(bytes));
    }
    const auto chosen = Choose(fields);
    if (OneIn(24)) {
      fields.erase(chosen);
    } else if (OneIn(24)) {
      fields.push_back(Field(*chosen));
    } else if (chosen->wire != Wire::length_delimited) {
      chosen->number = EdgeValue(chosen->number, random_);
    } else if (const auto other = Choose(fields); other != chosen && other->tag == chosen->tag && OneIn(8)) {
      chosen->bytes = other->bytes;
    } else {
      chosen->bytes = Change(chosen->bytes);
    }
    return Serialize(fields);
  }

 private:
  bool OneIn(unsigned count) { return random_() % count == 0; }

  /// Numbers and messages before names, which nearly always just stop matching.
  std::vector<Field>::iterator Choose(std::vector<Field>& fields) {
    std::vector<double> weights(fields.size());
    std::ranges::transform(fields, weights.begin(), [](const Field& field) {
      const bool is_text = std::ranges::all_of(field.bytes, [](char letter) { return letter >= ' '; });
      return field.wire != Wire::length_delimited ? 8
             : is_text                            ? 1
                       : std::clamp<double>(static_cast<double>(field.bytes.size()), 8, 200);
    });
    return fields.begin() + std::discrete_distribution<int>(weights.begin(), weights.end())(random_);
  }

  std::string ChangeBytes(std::string bytes) {
    if (!bytes.empty() && bytes.size() % sizeof(uint64_t) == 0 && !OneIn(4)) {
      char* place = &bytes[random_() % (bytes.size() / sizeof(uint64_t)) * sizeof(uint64_t)];
      uint64_t word = 0;
      std::memcpy(&word, place, sizeof(word));
      word = EdgeValue(word, random_);
      std::memcpy(place, &word, sizeof(word));
      return bytes;
    }
    const size_t size = bytes.size();
    bytes.resize(size + (size == 0 || OneIn(2) ? 16 : 0));
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
    return bytes;
  }

  std::minstd_rand random_;
};

}  // namespace
}  // namespace plait::fuzz

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  const std::string changed = plait::fuzz::Mutator(seed).Change(plait::fuzz::TextOf(data, size));
  const size_t kept = std::min(changed.size(), max_size);
  std::copy_n(changed.begin(), kept, data);
  return kept;
}
