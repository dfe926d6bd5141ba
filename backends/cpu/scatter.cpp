/// GatherElements and GatherND, and the scatters that are their inverses.
#include <atomic>
#include <cstring>

#include "backends/cpu/chunks.hpp"
#include "backends/cpu/indexing.hpp"
#include "backends/cpu/loop_nest.hpp"
#include "backends/cpu/types.hpp"
#include "core/strides.hpp"
#include "graph/ops/indexing.hpp"

namespace plait::cpu {
namespace {

/// The positions of the tensors in a Loop. The picked elements are a gather's output or a scatter's updates.
enum Tensors { kTable, kIndices, kPicked };

/// All four operators in one form. Each step of `loops` reads `depth` coordinates, which move along the axes
/// of the table from `first_axis` on, and picks `run` contiguous elements there.
struct Picks {
  Planes<3> loops;
  size_t first_axis = 0;
  int64_t depth = 1;
  int64_t coordinate_stride = 0;
  int64_t run = 1;

  /// Each loop has the strides of its axis in all three tensors. Where the indices stand still along the last
  /// one, as expanded ones do, that is a run.
  static Picks Of(LoopNest<3> nest, size_t first_axis, int64_t depth, int64_t coordinate_stride) {
    const int64_t run = nest.Innermost().strides == Offsets<3>{1, 0, 1} ? nest.TakeInnermost().size : 1;
    // Planes::Of() may reorder the loops, and updates that meet must be applied in order.
    const Loop<3> columns = nest.TakeInnermost();
    const Loop<3> rows = nest.TakeInnermost();
    return {{nest, rows, columns}, first_axis, depth, coordinate_stride, run};
  }
};

Picks PickElements(const PlannedTensor& table, const PlannedTensor& indices, const PlannedTensor& picked,
                   size_t axis) {
  PlannedTensor others = table;
  others.strides[axis] = 0;
  return Picks::Of(NestOver(picked.shape, others, indices, picked), axis, 1, 0);
}

Picks PickSlices(const PlannedTensor& table, const PlannedTensor& indices, const PlannedTensor& picked,
                 size_t batch_axes) {
  const size_t leading = indices.shape.Rank() - 1;
  const size_t rank = picked.shape.Rank();
  LoopNest<3> nest;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t in_table = axis < batch_axes ? table.strides[axis]
                             : axis < leading  ? 0
                                               : table.strides[table.shape.Rank() - (rank - axis)];
    nest.Append(
        {picked.shape[axis], {in_table, axis < leading ? indices.strides[axis] : 0, picked.strides[axis]}});
  }
  return Picks::Of(nest, batch_axes, indices.shape.Back(), indices.strides.Back());
}

/// Loop::Advance(), spelled out so that the offsets stay in registers.
Offsets<3> Step(const Offsets<3>& at, const Loop<3>& loop, int64_t steps) {
  return {at[0] + steps * loop.strides[0], at[1] + steps * loop.strides[1], at[2] + steps * loop.strides[2]};
}

/// Reads the indices at a step, and gives the offset in the table of the run that they pick. It is passed by
/// value, so that the compiler need not fear that a store changes it.
class Locator {
 public:
  Locator(const Picks& picks, const PlannedTensor& table, const PlannedTensor& indices)
      : indices_(indices.data),
        is_narrow_(indices.type == DataType::kInt32),
        first_axis_(picks.first_axis),
        depth_(picks.depth),
        coordinate_stride_(picks.coordinate_stride),
        sizes_(table.shape.begin() + first_axis_),
        strides_(table.strides.begin() + first_axis_) {}

  /// `check` is CheckIndex(), or stands in for it.
  template <class Check>
  int64_t operator()(const Offsets<3>& at, const Check& check) const {
    const auto along = [&](int64_t i) {
      const int64_t offset = at[kIndices] + i * coordinate_stride_;
      const int64_t index = is_narrow_ ? static_cast<const int32_t*>(indices_)[offset]
                                       : static_cast<const int64_t*>(indices_)[offset];
      return check(index, first_axis_ + i, sizes_[i]) * strides_[i];
    };
    if (depth_ == 1) {
      return at[kTable] + along(0);
    }
    int64_t offset = at[kTable];
    for (int64_t i = 0; i < depth_; ++i) {
      offset += along(i);
    }
    return offset;
  }

 private:
  const void* indices_;
  bool is_narrow_;
  size_t first_axis_;
  int64_t depth_;
  int64_t coordinate_stride_;
  const int64_t* sizes_;
  const int64_t* strides_;
};

/// Calls `visit(offset in the table, offset among the picked)` for each run, on this thread. Runs that land
/// on the same elements come in row-major order. Throws at an index out of range.
template <class Visit>
void ForEachRun(const Picks& picks, const PlannedTensor& table, const PlannedTensor& indices,
                const Visit& visit) {
  const Planes<3>& loops = picks.loops;
  const Loop<3> columns = loops.columns;
  const Locator locate(picks, table, indices);
  for (int64_t plane = 0, planes = loops.outer.Steps(); plane < planes; ++plane) {
    for (int64_t row = 0; row < loops.rows.size; ++row) {
      Offsets<3> at = loops.outer.OffsetsAt(plane);
      loops.rows.Advance(at, row);
      for (int64_t column = 0; column < columns.size; ++column, at = Step(at, columns, 1)) {
        visit(locate(at, CheckIndex), at[kPicked]);
      }
    }
  }
}

class Indexed : public Workload {
 public:
  Indexed(const Offer& offer, std::string_view family)
      : Workload(offer.kernels, family), picks_slices_(offer.node.op.ends_with("ND")) {
    for (const std::string_view name : {"axis", "batch_axes"}) {
      axis_ = offer.node.attributes.Find(name) != nullptr ? offer.node.attributes.Int(name) : axis_;
    }
  }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const final {
    const PlannedTensor& table = tensors.Input(0);
    const PlannedTensor& picked = tensors.HasInput(2) ? tensors.Input(2) : tensors.Output();
    const auto pick = picks_slices_ ? PickSlices : PickElements;
    ExecutionData data{.kernel = Kernel()};
    data.SetState(pick(table, tensors.Input(1), picked, FromFront(axis_, table.shape.Rank())));
    return data;
  }

 private:
  bool picks_slices_;
  int64_t axis_ = 0;
};

class IndexedGather final : public Indexed {
 public:
  explicit IndexedGather(const Offer& offer) : Indexed(offer, "gather.indexed") {}

  bool AcceptsStrides(size_t /*input*/, const PlannedTensor& /*tensor*/) const override { return true; }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const Picks& picks = data.State<Picks>();
    // A task may not throw, so it reads element 0 in place of one out of range, and leaves a note.
    std::atomic<bool> has_failed = tensors.Input(0).shape.Elements() == 0;
    if (!has_failed) {
      Copy(tensors, picks, context, [&](int64_t index, size_t /*axis*/, int64_t size) {
        if (index < -size || index >= size) {
          has_failed = true;
          return int64_t{0};
        }
        return index < 0 ? index + size : index;
      });
    }
    if (has_failed) {
      ForEachRun(picks, tensors.Input(0), tensors.Input(1), [](int64_t /*from*/, int64_t /*to*/) {});
    }
  }

 private:
  template <class Check>
  static void Copy(const WorkingMemDescriptor& tensors, const Picks& picks, const RunContext& context,
                   const Check& check) {
    const Planes<3>& loops = picks.loops;
    const int64_t bytes = ElementBytes(tensors.Output().type);
    const int64_t width = loops.columns.size;
    const auto copy = [&](int64_t begin, int64_t end, size_t /*worker*/) {
      const Locator locate(picks, tensors.Input(0), tensors.Input(1));
      const auto* table = tensors.Input(0).As<const std::byte>();
      while (begin < end) {
        Offsets<3> first = loops.outer.OffsetsAt(begin / width / loops.rows.size);
        loops.rows.Advance(first, begin / width % loops.rows.size);
        loops.columns.Advance(first, begin % width);
        const int64_t count = std::min(end - begin, width - begin % width);
        CopyChunks(count, picks.run * bytes, tensors.Output().As<std::byte>() + first[kPicked] * bytes,
                   loops.columns.strides[kPicked] * bytes, [=, columns = loops.columns](int64_t i) {
                     return table + locate(Step(first, columns, i), check) * bytes;
                   });
        begin += count;
      }
    };
    ForEachShare(context, loops.outer.Steps() * loops.rows.size * width, picks.run, copy);
  }
};

/// On one thread, since updates that meet must be applied in order.
class Scatter final : public Indexed {
 public:
  using Update = void (*)(void* to, const void* from, int64_t count);

  Scatter(const Offer& offer, Update update) : Indexed(offer, "scatter"), update_(update) {}

  bool AcceptsStrides(size_t input, const PlannedTensor& /*tensor*/) const override { return input != 0; }
  bool CanOverwrite(size_t input) const override { return input == 0; }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& /*context*/) const override {
    const PlannedTensor& y = tensors.Output();
    const int64_t bytes = ElementBytes(y.type);
    if (y.data != tensors.Input(0).data) {
      std::memcpy(y.data, tensors.Input(0).data, y.shape.Elements() * bytes);
    }
    if (tensors.Input(2).shape.Elements() == 0) {
      return;
    }
    const Picks& picks = data.State<Picks>();
    const auto* updates = tensors.Input(2).As<const std::byte>();
    ForEachRun(picks, y, tensors.Input(1), [&](int64_t to, int64_t from) {
      update_(y.As<std::byte>() + to * bytes, updates + from * bytes, picks.run);
    });
  }

 private:
  Update update_;
};

template <class T>
void Replace(void* to, const void* from, int64_t count) {
  if (count == 1) {
    std::memcpy(to, from, sizeof(T));
  } else {
    std::memcpy(to, from, count * sizeof(T));
  }
}

template <class T, class Function>
void Combine(void* to, const void* from, int64_t count) {
  T* y = static_cast<T*>(to);
  std::transform(y, y + count, static_cast<const T*>(from), y, Function());
}

}  // namespace

std::unique_ptr<IWorkload> CreateIndexedGather(const Offer& offer) {
  const bool is_gather = offer.node.op == "GatherElements" || offer.node.op == "GatherND";
  return is_gather && BitsOf(offer.node.outputs[0].element) >= 8 ? std::make_unique<IndexedGather>(offer)
                                                                 : nullptr;
}

std::unique_ptr<IWorkload> CreateScatter(const Offer& offer) {
  if (offer.node.op != "ScatterElements" && offer.node.op != "ScatterND") {
    return nullptr;
  }
  const DataType type = offer.node.outputs[0].element;
  const std::string& reduction = offer.node.attributes.String("reduction");
  if (reduction == "none") {
    return ForWidth(type, [&]<class T>(T) { return std::make_unique<Scatter>(offer, Replace<T>); });
  }
  return ForType<float, int64_t, int32_t>(type, [&]<class T>(T) {
    return std::make_unique<Scatter>(offer, reduction == "add"   ? Combine<T, Plus>
                                            : reduction == "mul" ? Combine<T, Times>
                                            : reduction == "min" ? Combine<T, Least>
                                                                 : Combine<T, Greatest>);
  });
}

}  // namespace plait::cpu
