#include "os/per_process.hpp"

#include <new>

#include <sys/mman.h>
#include <unistd.h>

#include "os/pages.hpp"

namespace plait::os {

/// All zeros is its empty state.
struct ProcessPointer::Page {
  std::atomic<void*> pointer;
  std::atomic<pid_t> process;
};

ProcessPointer::ProcessPointer() : page_(static_cast<Page*>(MapPages(sizeof(Page)))) {
  if (page_ == nullptr) {
    throw std::bad_alloc();
  }
  page_->process = getpid();
  // Linux has had this since 4.14. Without it, each use asks for the process's id.
  is_wiped_on_fork_ = madvise(page_, sizeof(Page), MADV_WIPEONFORK) == 0;
}

ProcessPointer::~ProcessPointer() {
  UnmapPages(page_, sizeof(Page));
}

void* ProcessPointer::Load() const noexcept {
  return is_wiped_on_fork_ || page_->process == getpid() ? page_->pointer.load() : nullptr;
}

void* ProcessPointer::Offer(void* pointer) noexcept {
  if (!is_wiped_on_fork_) {
    // The first thread of a child clears the pointer, and marks the page as its own only after that.
    const pid_t self = getpid();
    for (pid_t seen = page_->process; seen != self; seen = page_->process) {
      if (seen != -self && page_->process.compare_exchange_strong(seen, -self)) {
        page_->pointer = nullptr;
        page_->process = self;
      }
    }
  }
  void* found = nullptr;
  return page_->pointer.compare_exchange_strong(found, pointer) ? pointer : found;
}

}  // namespace plait::os
