#include "runtime/load/partition.hpp"

#include <algorithm>
#include <array>
#include <deque>

#include "core/fail.hpp"
#include "graph/evaluate.hpp"
#include "graph/ops/epilogue.hpp"
#include "graph/ops/formula.hpp"
#include "graph/ops/pruned.hpp"
#include "plan/shape_hints.hpp"
#include "runtime/load/weight_store.hpp"

namespace plait {
namespace {

using Kind = Instruction::Kind;

std::string FusedName(const GraphNode& node) {
  std::string name = node.Is("Formula") ? FormulaName(node.attributes) : std::string(node.op->name);
  if (node.op->custom == nullptr && node.attributes.Find("activation") != nullptr) {
    const std::string& activation = node.attributes.String("activation");
    name += node.HasInput(kBiasInput) ? "+Bias" : "";
    name += node.HasInput(kResidualInput) ? "+Add" : "";
    name += activation != "None" ? "+" + activation : "";
  }
  return name;
}

std::optional<double> DensityOf(const Graph& graph, const GraphNode& node, std::span<const ValueType> outputs,
                                WeightCache* cache) {
  const std::optional<WeightMatrix> weights =
      !node.is_ill_formed
          ? WeightsOf({node.op->name, node.attributes, OperandsOf(graph, node.inputs), outputs})
          : std::nullopt;
  if (!weights) {
    return std::nullopt;
  }
  return cache != nullptr ? cache->Remember([&] { return weights->Density(); }) : weights->Density();
}

/// How many node inputs and graph outputs name each value.
std::vector<size_t> CountUses(const Graph& graph) {
  std::vector<size_t> uses(graph.values.size());
  const auto count = [&](ValueId id) {
    if (id != kNoValue) {
      ++uses[id];
    }
  };
  for (const GraphNode& node : graph.nodes) {
    std::ranges::for_each(node.inputs, count);
  }
  std::ranges::for_each(graph.outputs, count);
  return uses;
}

/// Frees the constants whose last use `node` was. That of a view never ends: its readers store the constant.
void ReleaseConstants(Graph& graph, const GraphNode& node, std::vector<size_t>& uses) {
  for (const ValueId id : node.inputs) {
    if (id != kNoValue && node.op->view == nullptr && --uses[id] == 0) {
      graph.values[id].data = nullptr;
    }
  }
}

class Partitioner {
 public:
  Partitioner(const BackendList& backends, LoadedNetwork& network, LoadRoom& room)
      : backends_(backends),
        network_(network),
        room_(room),
        program_(network.program),
        reference_(network.environment->backends->Reference()) {
    const auto on_host = std::ranges::find(backends, nullptr, &IBackend::Memory);
    AddSpace(on_host != backends.end() ? *on_host : reference_);
    for (const auto& backend : backends) {
      if (backend->Memory() != nullptr) {
        AddSpace(backend);
      }
    }
  }

  /// Returns the nodes that fell back.
  std::vector<std::string> Run(Graph& graph) {
    for (size_t input = 0; input < graph.inputs.size(); ++input) {
      program_.inputs.push_back(NewSlot());
    }
    program_.outputs = LowerGraph(graph, program_.inputs, 0);
    for (const SlotId slot : program_.outputs) {
      Use(slot, kHostSpace);
    }
    program_.workload_count = network_.info.workloads.size();
    return std::move(fallbacks_);
  }

 private:
  /// What the partitioner knows of a slot.
  struct Source {
    const GraphValue* constant = nullptr;
    bool follows_from_shapes = false;
  };

  /// The slots of one graph's values.
  struct Scope {
    const Graph& graph;
    std::vector<SlotId> slots;
    size_t depth;
  };

  int64_t Here() const { return std::ssize(program_.instructions); }

  void AddSpace(const std::shared_ptr<const IBackend>& backend) {
    network_.accounts.push_back(&network_.environment->memory->AccountOf(backend));
    stores_.emplace_back(network_, *network_.accounts.back(), room_);
    program_.spaces.push_back(
        {backend, backend->Id(), backend->CreateCopy(), network_.accounts.back()->space.Alignment()});
    if (program_.spaces.back().copy == nullptr) {
      Fail(ErrorCode::kInternal, "backend {} gave no workload for copies", Quote(backend->Id()));
    }
  }

  SpaceId SpaceOf(const std::shared_ptr<const IBackend>& backend) const {
    const auto own = std::ranges::find(program_.spaces, backend, &Space::backend);
    return own != program_.spaces.end() ? static_cast<SpaceId>(own - program_.spaces.begin()) : kHostSpace;
  }

  SlotId NewSlot() {
    program_.slots.emplace_back();
    sources_.emplace_back();
    return static_cast<SlotId>(sources_.size() - 1);
  }

  SlotId SlotOf(Scope& scope, ValueId id) {
    if (id != kNoValue && scope.slots[id] == kNoSlot) {
      const SlotId slot = scope.slots[id] = NewSlot();
      if (const GraphValue& value = scope.graph.values[id]; value.IsConstant()) {
        sources_[slot] = {&value, true};
        for (SpaceId space = 0; space < program_.spaces.size(); ++space) {
          const PlannedTensor unplaced = PlannedTensor::Dense(value.type.element, value.AsTensor().shape);
          program_.slots[slot].constant.push_back({unplaced, kNoBlock, space});
        }
      }
    }
    return id != kNoValue ? scope.slots[id] : kNoSlot;
  }

  std::vector<SlotId> SlotsOf(Scope& scope, std::span<const ValueId> ids) {
    std::vector<SlotId> slots(ids.size());
    std::ranges::transform(ids, slots.begin(), [&](ValueId id) { return SlotOf(scope, id); });
    return slots;
  }

  bool FollowFromShapes(std::span<const SlotId> slots) const {
    return std::ranges::all_of(
        slots, [&](SlotId slot) { return slot == kNoSlot || sources_[slot].follows_from_shapes; });
  }

  /// Notes that the next instruction reads a slot, and keeps a constant in the space where it does.
  void Use(SlotId slot, std::optional<SpaceId> space, bool only_views = false) {
    program_.slots[slot].last_use = Here();
    slot = program_.slots[slot].viewed != kNoSlot ? program_.slots[slot].viewed : slot;
    if (const GraphValue* constant = sources_[slot].constant; constant != nullptr && space) {
      program_.slots[slot].constant[*space].data = const_cast<void*>(stores_[*space].Keep(*constant));
      program_.slots[slot].is_read_on_host |= *space == kHostSpace && !only_views;
    }
  }

  size_t Append(Instruction instruction) {
    for (size_t input = 0; input < instruction.inputs.size(); ++input) {
      if (instruction.inputs[input] == kNoSlot) {
        continue;
      }
      const bool is_shape_input = instruction.op->shape_inputs.Contains(input);
      if (is_shape_input || instruction.evaluator != nullptr) {
        Use(instruction.inputs[input], kHostSpace);
      }
      if (!is_shape_input) {
        const bool is_packed = instruction.workload != nullptr && instruction.workload->OwnsInput(input);
        Use(instruction.inputs[input], is_packed ? std::nullopt : std::optional(instruction.space),
            instruction.kind == Kind::kView);
      }
    }
    for (const SlotId slot : instruction.outputs) {
      int64_t& defined_at = program_.slots[slot].defined_at;
      defined_at = defined_at < 0 ? Here() : defined_at;
    }
    program_.instructions.push_back(std::move(instruction));
    return program_.instructions.size() - 1;
  }

  /// Returns the slots of the graph's outputs.
  std::vector<SlotId> LowerGraph(Graph& graph, std::span<const SlotId> inputs, size_t depth) {
    Scope scope{graph, std::vector<SlotId>(graph.values.size(), kNoSlot), depth};
    for (size_t input = 0; input < inputs.size(); ++input) {
      scope.slots[graph.inputs[input]] = inputs[input];
    }
    std::vector<size_t> uses = CountUses(graph);
    for (GraphNode& node : graph.nodes) {
      WorkloadInfo& info = network_.info.workloads.emplace_back(WorkloadInfo{node.name, FusedName(node)});
      info.depth = depth;
      for (const ValueId output : node.outputs) {
        info.outputs.push_back(graph.values[output].type);
      }
      if (!node.op->Is(kControlFlow)) {
        LowerNode(scope, node, info);
        ReleaseConstants(graph, node, uses);
      } else {
        info.kernel = "control";
        node.IsLoop() ? LowerLoop(scope, node) : LowerIf(scope, node);
      }
    }
    return SlotsOf(scope, graph.outputs);
  }

  static Instruction Begin(const GraphNode& node, Kind kind, size_t workload_index,
                           std::vector<SlotId> inputs, std::vector<SlotId> outputs = {}) {
    return {kind,
            node.op,
            node.name,
            Describe(node.name, *node.op, {}),
            node.attributes,
            std::move(inputs),
            std::move(outputs),
            workload_index};
  }

  void LowerNode(Scope& scope, const GraphNode& node, WorkloadInfo& info) {
    const Kind kind = node.op->Is(kReadsShapeOnly) ? Kind::kReadShape
                      : node.op->view != nullptr   ? Kind::kView
                                                   : Kind::kCompute;
    Instruction instruction = Begin(node, kind, network_.info.workloads.size() - 1,
                                    SlotsOf(scope, node.inputs), SlotsOf(scope, node.outputs));
    const bool is_shape_arithmetic =
        kind == Kind::kReadShape || (node.op->custom == nullptr && FollowFromShapes(instruction.inputs) &&
                                     std::ranges::all_of(info.outputs, MayBeSmall));
    for (const SlotId slot : instruction.outputs) {
      sources_[slot].follows_from_shapes = is_shape_arithmetic;
    }
    if (kind == Kind::kView) {
      const SlotId base = instruction.inputs[0];
      program_.slots[instruction.outputs[0]].viewed =
          sources_[base].constant != nullptr ? base : program_.slots[base].viewed;
    }
    if (node.op->custom != nullptr) {
      for (const ValueId input : node.inputs) {
        if (input != kNoValue) {
          instruction.load_types.push_back(scope.graph.values[input].type);
        }
      }
      std::ranges::copy(info.outputs, std::back_inserter(instruction.load_types));
    }
    instruction.may_leave_gaps = MayLeaveGaps(scope.graph, node);
    if (is_bounded_) {
      instruction.may_stretch = InputsThatMayStretch(scope.graph, node);
    }
    if (kind != Kind::kCompute) {
      info.kernel = kind == Kind::kView ? "view" : "shape";
    } else {
      if (is_shape_arithmetic) {
        instruction.evaluator = CreateWorkload(*reference_, scope.graph, node, stores_[kHostSpace]);
      }
      Place(scope.graph, node, instruction, info);
      info.density = DensityOf(scope.graph, node, info.outputs, room_.Cache());
    }
    Append(std::move(instruction));
  }

  void Place(const Graph& graph, const GraphNode& node, Instruction& instruction, WorkloadInfo& info) {
    const auto offer = [&](const std::shared_ptr<const IBackend>& backend) {
      instruction.space = SpaceOf(backend);
      instruction.backend = backend->Id();
      WeightStore& store = stores_[instruction.space];
      if (node.op->custom == nullptr && network_.environment->backends->IsOwn(*backend)) {
        instruction.workload = CreateWorkload(*backend, graph, node, store);
      } else {
        ForeignWeights weights(store, node.op->custom != nullptr ? node.op->name : instruction.backend);
        instruction.workload = CreateWorkload(*backend, graph, node, weights);
      }
      return instruction.workload != nullptr;
    };
    const bool is_settled =
        instruction.evaluator != nullptr && std::ranges::all_of(info.outputs, IsSurelySmall);
    const bool needs_reference = is_settled || node.is_ill_formed;
    if (needs_reference || !std::ranges::any_of(backends_, offer)) {
      if (!offer(reference_)) {
        PLAIT_ASSERT(node.op->custom != nullptr);
        Fail(ErrorCode::kUnsupported, "{}: the custom operator has no kernel for it on [{}]",
             Describe(graph, node), Join(backends_, [](const auto& backend) { return backend->Id(); }));
      }
      info.is_fallback = !needs_reference;
    }
    info.backend = is_settled ? "" : instruction.backend;
    info.kernel = is_settled ? "shape" : instruction.workload->Kernel();
    if (info.is_fallback) {
      fallbacks_.push_back(Describe(graph, node));
    }
  }

  void LowerIf(Scope& scope, GraphNode& node) {
    const size_t workload_index = network_.info.workloads.size() - 1;
    const std::vector<SlotId> inputs = SlotsOf(scope, node.inputs);
    const std::vector<SlotId> outputs = SlotsOf(scope, node.outputs);
    const size_t head = Append(Begin(node, Kind::kIf, workload_index, {inputs[0]}));
    std::vector<size_t> yields;
    for (Graph& body : node.bodies) {
      std::vector<SlotId> results = LowerGraph(body, std::span(inputs).subspan(1), scope.depth + 1);
      yields.push_back(Append(Begin(node, Kind::kYield, workload_index, std::move(results), outputs)));
    }
    Instruction& first = program_.instructions[yields[0]];
    Instruction& second = program_.instructions[yields[1]];
    program_.instructions[head].target = yields[0] + 1;
    first.target = second.target = yields[1] + 1;
    for (size_t i = 0; i < outputs.size(); ++i) {
      sources_[outputs[i]].follows_from_shapes =
          FollowFromShapes(std::array{inputs[0], first.inputs[i], second.inputs[i]});
    }
  }

  void LowerLoop(Scope& scope, GraphNode& node) {
    const size_t workload_index = network_.info.workloads.size() - 1;
    const std::vector<SlotId> inputs = SlotsOf(scope, node.inputs);
    std::vector<SlotId> body_inputs = SlotsOf(scope, node.outputs);
    std::vector<SlotId> carried = {NewSlot()};
    carried.insert(carried.end(), body_inputs.begin(), body_inputs.end());
    for (const SlotId slot : carried) {
      program_.slots[slot].is_carried = true;
    }
    const auto captures = inputs.begin() + std::ssize(carried);
    body_inputs.insert(body_inputs.end(), captures, inputs.end());

    const size_t entry =
        Append(Begin(node, Kind::kYield, workload_index, {inputs.begin(), captures}, carried));
    const size_t head = Append(Begin(node, Kind::kLoop, workload_index, carried));
    std::vector<SlotId> next = LowerGraph(node.bodies[0], body_inputs, scope.depth + 1);
    for (const SlotId slot : body_inputs) {
      Use(slot, std::nullopt);
    }
    const size_t back = Append(Begin(node, Kind::kYield, workload_index, std::move(next), carried));
    program_.instructions[entry].target = program_.instructions[back].target = head;
    program_.instructions[head].target = back + 1;
  }

  const BackendList& backends_;
  LoadedNetwork& network_;
  LoadRoom& room_;
  Program& program_;
  std::shared_ptr<const IBackend> reference_;
  bool is_bounded_ = std::ranges::any_of(network_.info.inputs,
                                         [](const TensorInfo& input) { return input.max_shape.has_value(); });
  std::deque<WeightStore> stores_;
  std::vector<Source> sources_;
  std::vector<std::string> fallbacks_;
};

}  // namespace

void Partition(Graph& graph, const BackendList& backends, bool allow_fallback, LoadedNetwork& network,
               LoadRoom& room) {
  const std::vector<std::string> fallbacks = Partitioner(backends, network, room).Run(graph);
  const std::string asked = Join(backends, [](const auto& backend) { return backend->Id(); });
  if (!fallbacks.empty() && !allow_fallback) {
    Fail(ErrorCode::kUnsupported, "fallback is forbidden, and no backend of [{}] takes:\n  {}", asked,
         Join(fallbacks, std::identity(), "\n  "));
  }
  for (const std::string& node : fallbacks) {
    network.environment->Report(
        Format("{}: {} runs on ref, as no backend of [{}] takes it", network.name, node, asked));
  }
}

}  // namespace plait
