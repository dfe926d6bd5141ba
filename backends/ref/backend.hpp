#pragma once

#include <memory>

#include <plait/backend.hpp>

namespace plait::ref {

/// Plain and slow, the oracle and the constant folder. It takes every node that is offered, looks at nothing
/// but its operator and attributes until it is planned, packs nothing, and accepts any strides.
std::unique_ptr<IBackend> CreateBackend();

}  // namespace plait::ref
