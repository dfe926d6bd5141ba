#include "plan/arena_layout.hpp"

#include <algorithm>
#include <map>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "plan/memory_planner.hpp"

namespace plait {
namespace {

/// Where the guide put the blocks of the same origins. Those that it lacks go last.
std::vector<size_t> GuideOffsets(const Segment& segment, const std::vector<BlockId>& blocks,
                                 const Segment& guide) {
  std::map<uint64_t, size_t> offset_of;
  for (size_t block = 0; block < guide.blocks.size(); ++block) {
    if (guide.blocks[block].kind == Block::Kind::kArena) {
      offset_of.emplace(guide.origins[block], guide.blocks[block].position);
    }
  }
  std::vector<size_t> offsets;
  offsets.reserve(blocks.size());
  for (const BlockId block : blocks) {
    const auto found = offset_of.find(segment.origins[block]);
    offsets.push_back(found != offset_of.end() ? found->second : SIZE_MAX);
  }
  return offsets;
}

}  // namespace

BlockId ArenaLayout::Add(Block block, uint64_t origin, bool is_fixed) {
  const auto id = static_cast<BlockId>(lives_.size());
  segment_.blocks.push_back(std::move(block));
  segment_.origins.push_back(origin);
  lives_.push_back({now_, now_, id, is_fixed});
  return id;
}

void ArenaLayout::Use(BlockId block) {
  if (block != kNoBlock) {
    lives_[block].last = now_;
    uses_.push_back({block, now_});
  }
}

void ArenaLayout::CloseLoop(int64_t start) {
  for (auto use = uses_.rbegin(); use != uses_.rend() && use->moment >= start; ++use) {
    if (use->block < std::ssize(lives_) && lives_[use->block].first < start) {
      lives_[use->block].last = now_;
    }
  }
}

void ArenaLayout::Truncate(size_t count) {
  segment_.blocks.resize(count);
  segment_.origins.resize(count);
  lives_.resize(count);
  while (!pairs_.empty() && static_cast<size_t>(pairs_.back().output) >= count) {
    pairs_.pop_back();
  }
}

void ArenaLayout::MergeInPlacePairs() {
  for (const InPlacePair& pair : pairs_) {
    Life& output = lives_[pair.output];
    const BlockId root = lives_[pair.input].root;
    Block& shared = segment_.blocks[root];
    const Block& written = segment_.blocks[pair.output];
    const bool is_callers = written.kind == Block::Kind::kOutput;
    if (output.root != pair.output || lives_[root].last != pair.moment ||
        shared.kind != Block::Kind::kArena || (is_callers && lives_[root].is_fixed)) {
      continue;
    }
    output.root = root;
    lives_[root].last = output.last;
    if (is_callers) {
      shared = written;
    }
  }
}

ArenaSize ArenaLayout::PlaceBlocks(SpaceId space, size_t alignment, const Segment* guide) {
  std::vector<BlockId> roots;
  std::vector<BufferRequest> requests;
  for (BlockId id = 0; id < std::ssize(lives_); ++id) {
    const Block& block = segment_.blocks[id];
    const Life& life = lives_[id];
    if (block.kind == Block::Kind::kArena && block.space == space && life.root == id) {
      roots.push_back(id);
      requests.push_back({RoundUp(block.bytes, alignment), life.first, life.last,
                          life.is_fixed ? std::optional(block.position) : std::nullopt});
    }
  }
  MemoryPlan plan = PlanMemory(requests);
  if (guide != nullptr && plan.bytes > guide->arenas[space].bytes) {
    MemoryPlan guided = PlanMemoryLike(requests, GuideOffsets(segment_, roots, *guide));
    if (guided.bytes < plan.bytes) {
      plan = std::move(guided);
    }
  }
  PLAIT_ASSERT(!FindOverlap(requests, plan));
  for (size_t i = 0; i < roots.size(); ++i) {
    segment_.blocks[roots[i]].position = plan.offsets[i];
    const Life& life = lives_[roots[i]];
    segment_.lifetimes.push_back(
        {roots[i], static_cast<uint32_t>(life.first), static_cast<uint32_t>(life.last)});
  }
  return {plan.bytes, PeakLiveBytes(requests),
          std::ranges::count(segment_.blocks, space, &Block::space) != 0};
}

void ArenaLayout::NoteLivesOfPorts() {
  const std::vector<Block>& blocks = segment_.blocks;
  for (BlockId id = 0; id < std::ssize(blocks); ++id) {
    const size_t port = blocks[id].position;
    if (blocks[id].kind == Block::Kind::kOutput && lives_[id].root == id) {
      segment_.outputs[port].first_write = lives_[id].first;
    } else if (blocks[id].kind == Block::Kind::kInput) {
      segment_.last_reads.resize(std::max(segment_.last_reads.size(), port + 1), -1);
      segment_.last_reads[port] = lives_[id].last;
    }
  }
  for (const InPlacePair& pair : pairs_) {
    const BlockId root = lives_[pair.output].root;
    if (blocks[pair.input].kind == Block::Kind::kInput && blocks[root].kind == Block::Kind::kOutput &&
        lives_[root].first == pair.moment && lives_[pair.input].last == pair.moment) {
      segment_.overwrites.push_back({blocks[pair.input].position, blocks[root].position});
    }
  }
  std::ranges::sort(segment_.overwrites);
}

void ArenaLayout::Finish(std::span<const Space> spaces, const Segment* guide) {
  MergeInPlacePairs();
  if (!segment_.outputs.empty()) {
    NoteLivesOfPorts();
  }
  for (SpaceId space = 0; space < spaces.size(); ++space) {
    segment_.arenas.push_back(PlaceBlocks(space, spaces[space].alignment, guide));
  }
  for (BlockId id = 0; id < std::ssize(lives_); ++id) {
    if (lives_[id].root != id) {
      segment_.blocks[id] = segment_.blocks[lives_[id].root];
    }
  }
}

}  // namespace plait
