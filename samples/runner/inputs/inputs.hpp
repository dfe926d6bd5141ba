/// From the command line to a network's inputs.
#pragma once

#include <vector>

#include <plait/runtime.hpp>

#include "errors.hpp"
#include "options.hpp"

namespace plait::runner {

/// Every input of the network, in order. One that the options leave out gets seeded random data,
/// unless it would be larger than `limits` allow.
std::vector<Tensor> MakeInputs(const NetworkInfo& network, const InputOptions& options, const Limits& limits,
                               const Notify& notify);

/// The shapes that MakeInputs() would give, one for each of WholePorts(), without making up any data.
InputShapes ChooseShapes(const NetworkInfo& network, const InputOptions& options, const Notify& notify);

/// For when no input is a picture.
void NoteUnusedOptions(const PictureOptions& options, const Notify& notify);

std::vector<TensorView> ViewsOf(const std::vector<Tensor>& tensors);

}  // namespace plait::runner
