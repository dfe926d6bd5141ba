/// Dft, by Stockham's fast transform where the length has only small factors, and otherwise as a convolution
/// of a length that does (Bluestein). Several lines are transformed at once, side by side in the vectors.
#include <bit>
#include <complex>
#include <numbers>
#include <utility>

#include "backends/cpu/indexing.hpp"
#include "backends/cpu/loop_nest.hpp"
#include "graph/ops/signal.hpp"

namespace plait::cpu {
namespace {

constexpr int64_t kMostLines = 16;
/// Two parts, in each of two buffers.
constexpr int64_t kFloatsPerPoint = 4;

/// Point i of line j has its real part at `data[i * lines + j]`, and its imaginary part `imaginary` further
/// on. Each pass moves the points between `data` and `spare`.
struct Block {
  float* data;
  float* spare;
  int64_t lines;
  int64_t imaginary;

  static Block In(float* memory, int64_t lines, int64_t points) {
    return {memory, memory + 2 * lines * points, lines, lines * points};
  }

  float* Point(int64_t i) const { return data + i * lines; }

  void Clear(int64_t begin, int64_t end) const {
    std::fill(Point(begin), Point(end), 0.0F);
    std::fill(Point(begin) + imaginary, Point(end) + imaginary, 0.0F);
  }

  /// Sets each of the first points to its factor times itself, or times its conjugate.
  void Multiply(std::span<const Root> factors, bool conjugate) const {
    const float sign = conjugate ? -1 : 1;
    for (int64_t i = 0; i < std::ssize(factors); ++i) {
      for (float* z = Point(i); z != Point(i + 1); ++z) {
        const Root number{z[0], sign * z[imaginary]};
        z[0] = number.real * factors[i].real - number.imaginary * factors[i].imaginary;
        z[imaginary] = number.real * factors[i].imaginary + number.imaginary * factors[i].real;
      }
    }
  }
};

/// The radix of the next pass over this many points, or 0 if none fits.
int64_t RadixOf(int64_t points) {
  for (const int64_t radix : {4, 2, 3, 5, 7}) {
    if (points % radix == 0) {
      return radix;
    }
  }
  return 0;
}

bool HasSmallFactors(int64_t length) {
  return length == 1 || (RadixOf(length) != 0 && HasSmallFactors(length / RadixOf(length)));
}

/// The points of a convolution that cannot wrap around.
int64_t PaddedLength(int64_t length) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
}

/// e^(-2 pi i k / n)
std::complex<double> RootOf(int64_t k, int64_t n) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n));
}

Root Narrow(std::complex<double> z) {
  return {static_cast<float>(z.real()), static_cast<float>(z.imag())};
}

/// The forward transform of one length. Its tables are made in scratch by each run, which costs about as much
/// as one more line, and keeps plans small and quick to make.
class Transform {
 public:
  /// `tables` has room for TableSize() roots, and `work` for a block of one line.
  Transform(const Kernels& kernels, int64_t length, Root* tables, float* work)
      : pass_(kernels.fourier), roots_(tables, HasSmallFactors(length) ? length : PaddedLength(length)) {
    // In f64 the error of this recurrence stays far below that of f32.
    const std::complex<double> step = RootOf(1, Points());
    std::complex<double> root = 1;
    for (Root& entry : roots_) {
      entry = Narrow(root);
      root *= step;
    }
    if (Points() != length) {
      filter_ = {tables + Points(), roots_.size()};
      chirp_ = {tables + 2 * Points(), static_cast<size_t>(length)};
      PrepareConvolution(Block::In(work, 1, Points()));
    }
  }

  static int64_t TableSize(int64_t length) { return 3 * PaddedLength(length); }

  /// How many a block must have room for.
  int64_t Points() const { return std::ssize(roots_); }

  void Apply(Block& block) const {
    if (chirp_.empty()) {
      return RunPasses(block);
    }
    block.Multiply(chirp_, /*conjugate=*/false);
    block.Clear(std::ssize(chirp_), Points());
    RunPasses(block);
    // The inverse transform is the forward one between two conjugations.
    block.Multiply(filter_, /*conjugate=*/true);
    RunPasses(block);
    block.Multiply(chirp_, /*conjugate=*/true);
  }

 private:
  void RunPasses(Block& block) const {
    for (int64_t done = 1; done < Points();) {
      const int64_t radix = RadixOf(Points() / done);
      pass_({.x = block.data,
             .y = block.spare,
             .imaginary = block.imaginary,
             .radix = radix,
             .groups = Points() / done / radix,
             .run = done * block.lines,
             .roots = roots_.data(),
             .root_step = done});
      std::swap(block.data, block.spare);
      done *= radix;
    }
  }

  /// As 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution with the conjugate of a chirp.
  void PrepareConvolution(Block block) {
    const int64_t length = std::ssize(chirp_);
    block.Clear(0, Points());
    for (int64_t k = 0; k < length; ++k) {
      chirp_[k] = Narrow(RootOf(k * k % (2 * length), 2 * length));
      for (float* z : {block.Point(k), block.Point((Points() - k) % Points())}) {
        z[0] = chirp_[k].real;
        z[block.imaginary] = -chirp_[k].imaginary;
      }
    }
    RunPasses(block);
    const auto scale = static_cast<float>(Points());
    for (int64_t k = 0; k < Points(); ++k) {
      filter_[k] = {block.data[k] / scale, -block.data[block.imaginary + k] / scale};
    }
  }

  void (*pass_)(const FourierPass& pass);
  std::span<Root> roots_;
  std::span<Root> chirp_;
  std::span<Root> filter_;  ///< The conjugate of the transform of the chirp's conjugate, over Points().
};

class Dft final : public Workload {
 public:
  explicit Dft(const Offer& offer)
      : Workload(offer.kernels, "dft"), inverse_(offer.node.attributes.Int("inverse") != 0) {}

  bool AcceptsStrides(size_t /*input*/, const PlannedTensor& /*tensor*/) const override { return true; }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    // Room for a convolution whether there is one or not, so that a shorter length never needs more.
    constexpr int64_t kMostSharedRoom = int64_t{1} << 15;
    const DftGeometry geometry(tensors);
    const int64_t padded = PaddedLength(geometry.length);
    const int64_t room = std::max(padded, std::min(CheckedMultiply(padded, kMostLines), kMostSharedRoom));
    const auto floats = static_cast<int64_t>(workers) * kFloatsPerPoint * room;
    ExecutionData data{
        .kernel = Kernel(),
        .scratch_bytes = floats * sizeof(float) + Transform::TableSize(geometry.length) * sizeof(Root)};
    data.SetState(State{geometry, NestOver(geometry.lines, tensors.Input(0), tensors.Output()), room});
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& state = data.State<State>();
    auto* tables = static_cast<Root*>(data.scratch);
    auto* work = reinterpret_cast<float*>(tables + Transform::TableSize(state.geometry.length));
    const Transform transform(Table(), state.geometry.length, tables, work);
    const int64_t points = transform.Points();
    const int64_t total = state.lines.Steps();
    const int64_t band = std::min(kMostLines, state.room / points);
    ForEachItem(context, DivideUp(total, band), band * points * kFloatsPerPoint,
                [&](int64_t item, size_t worker) {
                  const int64_t lines = std::min(band, total - item * band);
                  Block block = Block::In(work + worker * kFloatsPerPoint * state.room, lines, points);
                  std::array<Offsets<2>, kMostLines> starts{};
                  for (int64_t line = 0; line < lines; ++line) {
                    starts[line] = state.lines.OffsetsAt(item * band + line);
                  }
                  Load(tensors, state.geometry, starts, block);
                  transform.Apply(block);
                  Store(tensors.Output(), state.geometry, starts, block);
                });
  }

 private:
  using Starts = std::span<const Offsets<2>>;

  struct State {
    DftGeometry geometry;
    LoopNest<2> lines;
    int64_t room;  ///< The points of all the lines of a block.
  };

  /// An inverse transform is conjugated here and in Store().
  void Load(const WorkingMemDescriptor& tensors, const DftGeometry& geometry, Starts starts,
            const Block& block) const {
    const PlannedTensor& x = tensors.Input(0);
    const int64_t length = geometry.length;
    const int64_t distinct = tensors.Output().shape.Back() == 1 ? length / 2 + 1 : length;
    const int64_t given = std::min(distinct, x.shape[geometry.axis]);
    const bool is_complex = x.shape.Back() == 2;
    const float sign = inverse_ ? -1 : 1;
    for (int64_t i = 0; i < given; ++i) {
      const float* from = x.As<const float>() + i * x.strides[geometry.axis];
      float* to = block.Point(i);
      for (int64_t line = 0; line < block.lines; ++line) {
        to[line] = from[starts[line][0]];
        to[block.imaginary + line] = is_complex ? sign * from[starts[line][0] + x.strides.Back()] : 0;
      }
    }
    block.Clear(given, distinct);
    // The upper half of a real signal's spectrum mirrors the lower.
    for (int64_t i = distinct; i < length; ++i) {
      const float* from = block.Point(length - i);
      std::copy_n(from, block.lines, block.Point(i));
      std::transform(from + block.imaginary, from + block.imaginary + block.lines,
                     block.Point(i) + block.imaginary, std::negate());
    }
  }

  void Store(const PlannedTensor& y, const DftGeometry& geometry, Starts starts, const Block& block) const {
    const float scale = inverse_ ? 1 / static_cast<float>(geometry.length) : 1;
    const float imaginary_scale = inverse_ ? -scale : scale;
    const bool is_complex = y.shape.Back() == 2;
    for (int64_t i = 0; i < y.shape[geometry.axis]; ++i) {
      const float* from = block.Point(i);
      float* to = y.As<float>() + i * y.strides[geometry.axis];
      for (int64_t line = 0; line < block.lines; ++line) {
        to[starts[line][1]] = from[line] * scale;
        if (is_complex) {
          to[starts[line][1] + 1] = from[block.imaginary + line] * imaginary_scale;
        }
      }
    }
  }

  bool inverse_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateDft(const Offer& offer) {
  const bool takes = offer.node.op == "Dft" && offer.node.outputs[0].element == DataType::kFloat32;
  return takes ? std::make_unique<Dft>(offer) : nullptr;
}

}  // namespace plait::cpu
