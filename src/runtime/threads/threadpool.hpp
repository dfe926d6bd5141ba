#pragma once

#include <memory>

#include <plait/threadpool.hpp>

namespace plait {

struct Engine;

std::unique_ptr<Threadpool> CreateThreadpool(std::shared_ptr<Engine> engine,
                                             const ThreadpoolOptions& options);

}  // namespace plait
