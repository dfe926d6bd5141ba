/// What `run` tells of an output.
#pragma once

#include <cstddef>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "commands/report.hpp"

namespace plait::runner {

/// How many classes the tensor scores, if it is [classes] or [batch, classes] with any axes of size 1 after;
/// otherwise 0.
size_t ClassCount(const Tensor& tensor);

/// Statistics and the first values, and, unless `top` is 0, the best classes of each item of the batch.
/// `labels` is empty or has one for each class. Quantised values are given as reals. The output is the first
/// of `tensors`, or a sparse matrix that starts there, whose stored values are what counts.
Json Summarize(std::span<const Tensor> tensors, const TensorInfo& port, size_t top,
               const std::vector<std::string>& labels);
void PrintSummary(const Json& summary, std::ostream& out);

}  // namespace plait::runner
