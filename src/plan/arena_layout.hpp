/// Tracks when each block of a segment is in use, and then gives the blocks their places.
#pragma once

#include <cstdint>
#include <vector>

#include "plan/segment.hpp"

namespace plait {

class ArenaLayout {
 public:
  explicit ArenaLayout(Segment& segment) : segment_(segment) {}

  /// Time moves on by one for each thing that a run does, and never goes back.
  int64_t Now() const { return now_; }
  void Tick() { ++now_; }

  /// A block that is first written now. `is_fixed` if an earlier segment has placed and filled it.
  BlockId Add(Block block, uint64_t origin, bool is_fixed = false);
  bool IsFixed(BlockId block) const { return lives_[block].is_fixed; }
  void Use(BlockId block);
  /// `output`, which is written now, may take the place of `input` if nothing reads that later.
  void AllowInPlace(BlockId output, BlockId input) { pairs_.push_back({output, input, now_}); }
  /// A loop that began at `start` ends now: what it reads from before must last through every round.
  void CloseLoop(int64_t start);
  /// Forgets the blocks from `count` on.
  void Truncate(size_t count);

  /// Sets the position of each block and the size of each arena. Where an arena would be larger than
  /// `guide`'s, it follows that one's order if that is better.
  void Finish(std::span<const Space> spaces, const Segment* guide);

 private:
  struct Life {
    int64_t first;
    int64_t last;
    BlockId root;  ///< The block whose place it takes, or itself.
    bool is_fixed;
  };
  struct InPlacePair {
    BlockId output;
    BlockId input;
    int64_t moment;
  };
  struct PastUse {
    BlockId block;
    int64_t moment;
  };

  void MergeInPlacePairs();
  void NoteLivesOfPorts();
  ArenaSize PlaceBlocks(SpaceId space, size_t alignment, const Segment* guide);

  Segment& segment_;
  std::vector<Life> lives_;
  std::vector<InPlacePair> pairs_;
  std::vector<PastUse> uses_;  ///< In the order of time, and with those of forgotten blocks.
  int64_t now_ = 0;
};

}  // namespace plait
