#include "bindings/c/parcel.hpp"

#include <cstring>
#include <new>
#include <utility>

namespace plait::c {
namespace {

void Release(Parcel::Contents* contents) noexcept {
  if (contents == nullptr || --contents->references > 0) {
    return;
  }
  while (contents->last != nullptr) {
    Parcel::Header* previous = contents->last->previous;
    ::operator delete(std::exchange(contents->last, previous));
  }
  delete contents;
}

}  // namespace

Parcel::Parcel() : contents_(new Contents) {}

Parcel::Parcel(const Parcel& other) noexcept : contents_(other.contents_) {
  ++contents_->references;
}

Parcel::~Parcel() {
  Release(contents_);
}

void* Parcel::NewBlock(size_t bytes) {
  contents_->last = new (::operator new(sizeof(Header) + bytes)) Header{contents_, contents_->last};
  return std::memset(contents_->last + 1, 0, bytes);
}

const char* Parcel::Copy(std::string_view text) {
  char* copy = New<char>(text.size() + 1);
  text.copy(copy, text.size());
  return copy;
}

const char* Parcel::CopyIfAny(std::string_view text) {
  return text.empty() ? nullptr : Copy(text);
}

}  // namespace plait::c

void plait_free(const void* result) {
  if (result != nullptr) {
    plait::c::Release((static_cast<const plait::c::Parcel::Header*>(result) - 1)->contents);
  }
}
