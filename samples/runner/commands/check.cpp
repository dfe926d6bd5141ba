/// Compares a backend, as applications run it, with `ref` with no passes.
#include <algorithm>

#include <plait/graph_builder.hpp>

#include "commands/commands.hpp"
#include "commands/session.hpp"
#include "inputs/inputs.hpp"
#include "tensors/distance.hpp"
#include "text/format.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

using Names = std::vector<std::string>;

/// A tensor that cancels to almost nothing keeps the rounding of its terms, so it is measured against this.
constexpr double kSmallestScale = 0.01;

/// TF32 has as many digits as f16.
double DefaultTolerance(const std::vector<Tensor>& tensors, Precision precision) {
  const auto has = [&](DataType type) { return std::ranges::count(tensors, type, &Tensor::Type) != 0; };
  if (has(DataType::kBFloat16) || precision == Precision::kBFloat16) {
    return 5e-2;
  }
  return has(DataType::kFloat16) || precision != Precision::kFloat32 ? 1e-2 : 2e-4;
}

class Checker {
 public:
  Checker(const Options& options, const Notify& notify)
      : options_(options),
        session_(options, notify),
        quiet_(CreateRuntime(options)),
        model_(Model::Read(std::filesystem::path(options.model),
                           {.signature = options.load.signature, .limits = options.load.limits})),
        inputs_(MakeInputs(session_.info, options.input, options.load.limits, notify)) {
    for (const std::vector<TensorInfo>& tensors : {model_.Tensors(), model_.Outputs()}) {
      for (const TensorInfo& tensor : tensors) {
        if (positions_.try_emplace(tensor.name, names_.size()).second) {
          names_.push_back(tensor.name);
        }
      }
    }
    expected_ =
        Compute(names_, {.backends = {"ref"}, .limits = options.load.limits, .disabled_passes = {"all"}});
    tolerance_ = options.tolerance.value_or(DefaultTolerance(expected_, options.load.precision));
  }

  Json Run() {
    const bool outputs_agree =
        Agree(session_.runtime->Execute(*session_.CreateHandle(), ViewsOf(inputs_), StartRun(options_)));
    // Nothing is fused across a tensor that is an output. So a fault that needs a fusion shows only when the
    // tensors are asked for one at a time.
    const bool tensors_agree = Agree(Compute(names_, options_.load));
    for (size_t index = 0; tensors_agree && !outputs_agree && index < names_.size(); ++index) {
      if (!Agree(Compute({names_[index]}, options_.load))) {
        break;
      }
    }
    Json report = {{"agrees", outputs_agree && tensors_agree},
                   {"outputs_agree", outputs_agree},
                   {"passed_over", session_.info.passed_over},
                   {"tensors", names_.size()},
                   {"tolerance", tolerance_}};
    if (first_.is_null()) {
      report["largest_error"] = largest_error_;
    } else {
      report["first"] = first_;
      report["needs_fusion"] = tensors_agree;
    }
    return report;
  }

 private:
  /// Runs the model with these tensors as its outputs.
  std::vector<Tensor> Compute(const Names& names, LoadOptions options) const {
    options.signature.clear();  // The model was read with it.
    GraphBuilder builder(options_.model, options.limits);
    std::map<std::string, Value> inputs;
    for (const TensorInfo& input : model_.Inputs()) {
      inputs[input.name] = builder.Input(input.name, input.type);
    }
    const Values values = builder.Inline(model_, inputs, names);
    for (size_t index = 0; index < names.size(); ++index) {
      builder.Output(names[index], values[index]);
    }
    const NetworkId network = quiet_->LoadNetwork(builder.Build(), options);
    // Or the fallback would be checked in place of the backend.
    for (const auto& [backend, reason] : quiet_->GetNetworkInfo(network).passed_over) {
      if (!session_.info.passed_over.contains(backend)) {
        throw Error(ErrorCode::kUnsupported, Format("backend {} failed: {}", Quoted(backend), reason));
      }
    }
    const std::unique_ptr<IWorkingMemHandle> handle = quiet_->CreateWorkingMemHandle(network);
    quiet_->UnloadNetwork(network);
    return quiet_->Execute(*handle, ViewsOf(inputs_), StartRun(options_));
  }

  /// Notes the first that does not.
  bool Agree(const std::vector<Tensor>& tensors) {
    return std::ranges::all_of(tensors, [&](const Tensor& tensor) {
      const Tensor& expected = expected_[positions_.at(tensor.Name())];
      const Distance distance = Measure(tensor, expected, kSmallestScale);
      if (distance.error <= tolerance_) {
        largest_error_ = std::max(largest_error_, distance.error);
        return true;
      }
      first_ = DescribeTensor(tensor.Name(), tensor.Type(), tensor.GetShape());
      // As text, since JSON has no infinity.
      first_["difference"] = tensor.GetShape() != expected.GetShape()
                                 ? "ref gives the shape " + ToString(expected.GetShape())
                                 : Format("the error is {:.1e}; element {} is {:.9g}, and ref gives {:.9g}",
                                          distance.error, distance.worst, distance.actual, distance.expected);
      return false;
    });
  }

  const Options& options_;
  Session session_;
  /// It repeats no note of the session's, and keeps its compiled kernels from one network to the next.
  std::unique_ptr<IRuntime> quiet_;
  Model model_;
  std::vector<Tensor> inputs_;
  Names names_;  ///< In topological order.
  std::map<std::string, size_t> positions_;
  std::vector<Tensor> expected_;
  double tolerance_ = 0;
  double largest_error_ = 0;
  Json first_;
};

}  // namespace

Json Check(const Options& options, const Notify& notify) {
  return Checker(options, notify).Run();
}

void PrintCheck(const Json& report, std::ostream& out) {
  const double tolerance = report["tolerance"];
  if (report["agrees"] == true) {
    const size_t tensors = report["tensors"];
    out << Format("{} with ref. The largest error is {:.1e}, and {:.1e} is allowed.\n",
                  tensors == 1 ? "The one tensor agrees" : Format("All {} tensors agree", tensors),
                  report["largest_error"].get<double>(), tolerance);
    return;
  }
  const Json& first = report["first"];
  out << Format("The first tensor that parts from ref by more than {:.1e} is {} ({}):\n  {}.\n", tolerance,
                Quoted(first["name"].get<std::string>()), TypeText(first),
                first["difference"].get<std::string>());
  if (report["needs_fusion"] == true) {
    out << "It parts only where nodes are fused; --disable-pass narrows that down.\n";
  }
  out << (report["outputs_agree"] == true ? "The model's outputs agree.\n" : "The model's outputs part.\n");
}

}  // namespace plait::runner
