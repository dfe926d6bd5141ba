/// A memory plan as a picture.
#pragma once

#include <string>
#include <vector>

#include <plait/runtime.hpp>

namespace plait::runner {

struct PlanToDraw {
  std::string title;
  std::string subtitle;
  std::vector<WorkloadInfo> workloads;
  MemoryRequirement required;
  std::vector<PlannedBlock> blocks;
};

/// An SVG document of time against offset, with a panel for each arena. Names may hold any bytes.
std::string DrawPlan(const PlanToDraw& plan);

}  // namespace plait::runner
