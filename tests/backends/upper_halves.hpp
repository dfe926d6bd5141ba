/// x86 code that leaves the upper halves of its vector registers in use slows all SSE code after it, the
/// application's too, by up to three times.
#pragma once

namespace plait::test {

/// Clears them, if there are any.
void ClearUpperHalves();

/// False also where the processor does not tell.
bool AreUpperHalvesInUse();

}  // namespace plait::test
