#pragma once

#include <plait/allocation.hpp>
#include <plait/plait.h>

namespace plait::c {

struct ChainCall {
  Chain chain;
  bool release_inputs = false;
};

ChainCall ToChainCall(const plait_chain* chain);

}  // namespace plait::c
