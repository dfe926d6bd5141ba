#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <plait/memory.hpp>

namespace plait::fuzz {

/// What follows the last of these in a file decides the inputs of its run. Each format has room for it.
inline constexpr std::string_view kFeedMark = "FEED";

/// Takes all memory from the heap, where AddressSanitizer sees the ends of each block.
std::shared_ptr<Allocator> HeapAllocator();

/// Loads a model's file under tight limits, plans it and runs it.
void Exercise(const std::string& file);

}  // namespace plait::fuzz
