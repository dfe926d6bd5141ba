/// The sparse kernels at sizes that cross their windows, tiles and tasks.
#include "graph/ops/sparse.hpp"

#include <cmath>

#include "backends/cpu/probe.hpp"
#include "backends/sparse_matrix.hpp"
#include "core/element.hpp"
#include "support/catch.hpp"

namespace plait::test {
namespace {

using enum DataType;
using Ints = std::vector<int64_t>;

constexpr Variant kThreads{.name = "threads", .flush_at_start = true, .workers = 3};

std::string_view KernelOf(std::string_view format) {
  if (format == "csr" || format == "bsr") {
    return format == "csr" ? "sparse.rows" : "sparse.blocks";
  }
  return format == "2:4" ? "sparse.two_of_four" : "sparse.scatter";
}

SparseDraw WithAnyTypes(Random& random, SparseDraw draw) {
  draw.type = random.Pick({kFloat32, kFloat64});
  draw.index = random.Pick({kInt32, kInt64});
  return draw;
}

/// Enough for several tasks.
SparseMatrix Large(Random& random, std::string_view format, int64_t entries) {
  const int64_t height = random.Between(2, 5);
  const int64_t width = random.Between(1, 4);
  const int64_t rows = format == "2:4" ? entries / 150 : 700;
  return DrawSparse(random,
                    WithAnyTypes(random, {.format = format,
                                          .rows = rows,
                                          .columns = format == "2:4" ? 75 : 900,
                                          .entries = format == "bsr" ? entries / height / width : entries,
                                          .block_height = height,
                                          .block_width = width}));
}

TEST_CASE("Sparse products have a tile for every width") {
  Random random(1);
  for (const std::string_view format : {"csr", "coo", "bsr", "2:4"}) {
    for (const DataType type : {kFloat32, kFloat64}) {
      for (int64_t width = 1; width <= 70; ++width) {
        SparseDraw draw = WithAnyTypes(random, {format, type, kInt32, 3, 3, 6, 1 + width % 5, 2});
        draw.type = type;
        CheckKernel(KernelOf(format), SparseNode(random, "SpMM", DrawSparse(random, draw), width));
      }
    }
  }
}

TEST_CASE("Products of 2:4 end anywhere in a word and in a block") {
  Random random(1);
  for (const int64_t groups : {1, 2, 7, 8, 9, 15, 16, 17, 33, 65, 257}) {
    for (const int64_t width : {1, 3, 9, 33}) {
      const SparseMatrix a =
          DrawSparse(random, WithAnyTypes(random, {.format = "2:4", .rows = 5, .columns = groups}));
      CheckKernel("sparse.two_of_four", SparseNode(random, "SpMM", a, width));
    }
  }
}

TEST_CASE("SpMV takes rows that end anywhere in its steps and windows") {
  Random random(1);
  for (const int64_t length : {7, 8, 9, 16, 17, 1015, 1016, 1023, 1024, 1025}) {
    SparseMatrix a{"csr", {}, 5, 40};
    const DataType type = random.Pick({kFloat32, kFloat64});
    a.parts = {SmallWholes(random, {2 * length + 1}, type), random.Uniform({2 * length + 1}, 0, 40, kInt64),
               List({0, length, length, length + 1, 2 * length + 1, 2 * length + 1}),
               Zeros(kUInt8, {5, 40, 0})};
    CheckKernel("sparse.rows", SparseNode(random, "SpMV", a, 0));
  }
}

TEST_CASE("SpMV takes columns that are empty, or end anywhere in its windows") {
  Random random(1);
  for (const int64_t length : {1, 23, 24, 25, 49, 511, 512, 513, 1025}) {
    for (const DataType type : {kFloat32, kFloat64}) {
      const int64_t entries = 2 * length + 1;
      SparseMatrix a{"csc", {}, 40, 6};
      a.parts = {SmallWholes(random, {entries}, type), random.Uniform({entries}, 0, 40, kInt64),
                 List({0, 0, length, length, length + 1, entries, entries}), Zeros(kUInt8, {40, 6, 0})};
      CheckKernel("sparse.scatter", SparseNode(random, "SpMV", a, 0));
    }
  }
}

/// A square band in CSR or CSC, or in COO by rows. `length(line)` of each line's indices rise from its own
/// number.
template <class Length>
SparseMatrix Band(Random& random, std::string_view format, int64_t size, const Length& length) {
  Ints inner;
  Ints lines;
  Ints offsets = {0};
  for (int64_t line = 0; line < size; ++line) {
    for (int64_t index = line, end = std::min(line + length(line), size); index < end; ++index) {
      inner.push_back(index);
      lines.push_back(line);
    }
    offsets.push_back(std::ssize(inner));
  }
  const SparseDraw draw = WithAnyTypes(random, {});
  return {format,
          {SmallWholes(random, {offsets.back()}, draw.type), List(inner).As(draw.index),
           List(format == "coo" ? lines : offsets).As(draw.index), Zeros(kUInt8, {size, size, 0})},
          size,
          size};
}

void SetIndex(SparseMatrix& a, int64_t position, int64_t index) {
  Array& inner = a.parts[SparsePart::kInner];
  StoreInt(inner.type, inner.bytes.data(), position, index);
}

TEST_CASE("SpMV takes bands, and what differs from one in any single index") {
  Random random(1);
  for (const std::string_view format : {"csr", "coo", "csc"}) {
    for (const int64_t length : {3, 4, 5, 8, 11}) {
      const SparseMatrix band = Band(random, format, 80, [&](int64_t) { return length; });
      CheckKernel(KernelOf(format), SparseNode(random, "SpMV", band, 0));
      for (int64_t position = 40 * length; position < 41 * length; ++position) {
        SparseMatrix a = band;
        SetIndex(a, position, random.Between(0, 79));
        CheckKernel(KernelOf(format), SparseNode(random, "SpMV", a, 0));
        SetIndex(a, position, random.Pick({-1, 80}));
        const Node node = SparseNode(random, "SpMV", a, 0);
        CheckError(ErrorCode::kInvalidArgument, {" 40"}, [&] { Run(*Tables()[0].backend, node, {}); });
      }
    }
  }
}

/// A stencil on `size` points, in CSR or CSC, or in COO by rows. Every `edge`-th line lacks its last entry.
SparseMatrix Stencil(Random& random, SparseDraw draw, int64_t size, const Ints& diagonals, int64_t edge) {
  Ints inner;
  Ints lines;
  Ints offsets = {0};
  for (int64_t line = 0; line < size; ++line) {
    for (const int64_t diagonal : std::span(diagonals).first(diagonals.size() - (line % edge == 0 ? 1 : 0))) {
      if (line + diagonal >= 0 && line + diagonal < size) {
        inner.push_back(line + diagonal);
        lines.push_back(line);
      }
    }
    offsets.push_back(std::ssize(inner));
  }
  return {draw.format,
          {SmallWholes(random, {offsets.back()}, draw.type), List(inner).As(draw.index),
           List(draw.format == "coo" ? lines : offsets).As(draw.index), Zeros(kUInt8, {size, size, 0})},
          size,
          size};
}

/// The last two are unsorted, and have a duplicate.
std::vector<Ints> Stencils() {
  return {{0},           {-1, 0, 1},   {-17, -1, 0, 1, 17}, {-9, -8, -7, -1, 0, 1, 7, 8, 9},
          {3, -2, 0, 1}, {-1, 2, 2, 5}};
}

TEST_CASE("Sparse products take any number of shifted lines") {
  Random random(1);
  for (const std::string_view format : {"csr", "coo", "csc"}) {
    for (const Ints& diagonals : Stencils()) {
      for (const int64_t edge : {8, 9, 10, 16, 18, 65, 66, 129, 130, 1000}) {
        const SparseMatrix a = Stencil(random, WithAnyTypes(random, {format}), 400, diagonals, edge);
        CheckKernel(KernelOf(format), SparseNode(random, "SpMV", a, 0));
        CheckKernel(KernelOf(format), SparseNode(random, "SpMM", a, random.Between(2, 9)));
      }
    }
  }
}

TEST_CASE("SpMV sees any single index or offset that differs from a stencil's") {
  Random random(1);
  for (const std::string_view format : {"csr", "coo", "csc"}) {
    const SparseMatrix stencil = Stencil(random, WithAnyTypes(random, {format}), 400, {-17, 0, 1}, 1000);
    for (int64_t position = 40; position < 160; ++position) {
      for (const size_t part : {SparsePart::kInner, SparsePart::kOuter}) {
        SparseMatrix a = stencil;
        Array& indices = a.parts[part];
        StoreInt(indices.type, indices.bytes.data(), position, static_cast<int64_t>(indices[position]) + 1);
        CheckKernel(KernelOf(format), SparseNode(random, "SpMV", a, 0));
        StoreInt(indices.type, indices.bytes.data(), position, -5);
        const Node bad = SparseNode(random, "SpMV", a, 0);
        CheckError(ErrorCode::kInvalidArgument, {"-5"}, [&] { Run(*Tables()[0].backend, bad, {}); });
      }
    }
  }
}

TEST_CASE("Sparse products refuse a diagonal that leaves the matrix") {
  Random random(1);
  for (const std::string_view format : {"csr", "coo", "csc"}) {
    for (const size_t part : {SparsePart::kInner, SparsePart::kOuter}) {
      for (const int64_t shift : {-3, 3}) {
        SparseMatrix a = Stencil(random, WithAnyTypes(random, {format}), 400, {0, 0}, 1000);
        Array& indices = a.parts[part];
        for (int64_t position = 0; position < indices.shape[0]; ++position) {
          StoreInt(indices.type, indices.bytes.data(), position,
                   static_cast<int64_t>(indices[position]) + shift);
        }
        for (const std::string_view op : {"SpMV", "SpMM"}) {
          const Node bad = SparseNode(random, op, a, 4);
          CheckError(ErrorCode::kInvalidArgument, {}, [&] { Run(*Tables()[0].backend, bad, {}); });
        }
      }
    }
  }
}

TEST_CASE("Products of a stencil have the same bits on any threads, even where NaNs meet") {
  Random random(1);
  for (const std::string_view format : {"csr", "coo", "csc"}) {
    for (const int64_t width : {1, 8}) {
      SparseMatrix a = Stencil(random, WithAnyTypes(random, {format}), 30'000, {-173, -1, 0, 1, 173}, 173);
      a.parts[0] = random.Uniform(a.parts[0].shape, -1, 1, a.parts[0].type);
      Node node = SparseNode(random, "SpMM", a, width);
      for (Array* operand : {&*node.inputs[SparsePart::kValues], &*node.inputs[kDenseOperand]}) {
        for (int64_t at = 0; at < 20'000; at += random.Between(1, 9)) {
          StoreFloat(operand->type, operand->bytes.data(), at, random.Pick({NAN, -NAN}));
        }
      }
      for (const Subject& table : Tables()) {
        INFO(table.name << ": " << Describe(node));
        CHECK((Observe(table, node, {}).outputs[0].bytes == Observe(table, node, kThreads).outputs[0].bytes));
      }
    }
  }
}

TEST_CASE("SpMV takes short rows of one length, also from a vector that it prefetches") {
  Random random(1);
  for (const std::string_view format : {"csr", "coo", "csc"}) {
    for (int64_t length = 1; length <= 9; ++length) {
      SparseMatrix a = Stencil(random, WithAnyTypes(random, {format}), 300, Ints(length, 0), 1000);
      const bool is_far = length == 5 && format != "csc";
      a.columns = is_far ? 2'200'000 : a.columns;
      a.parts[SparsePart::kExtent] = Zeros(kUInt8, {a.rows, a.columns, 0});
      a.parts[SparsePart::kInner] =
          random.Uniform(a.parts[0].shape, 0, a.columns, a.parts[SparsePart::kInner].type);
      CheckKernel(KernelOf(format), SparseNode(random, "SpMV", a, 0));
    }
  }
}

TEST_CASE("A narrow band of CSC has a tile for every width, with the bits that threads give") {
  Random random(1);
  for (int64_t width = 2; width <= 70; width += 1 + width / 17) {
    SparseMatrix a = Band(random, "csc", 300, [](int64_t) { return 23; });
    CheckKernel("sparse.scatter", SparseNode(random, "SpMM", a, width));
    SetIndex(a, 23 * int64_t{200}, 300);
    const Node bad = SparseNode(random, "SpMM", a, width);
    CheckError(ErrorCode::kInvalidArgument, {"column 200"}, [&] { Run(*Tables()[0].backend, bad, {}); });
  }
  SparseMatrix a = Band(random, "csc", 9000, [](int64_t) { return 23; });
  a.parts[0] = random.Uniform(a.parts[0].shape, -1, 1, a.parts[0].type);
  const Node node = SparseNode(random, "SpMM", a, 8);
  const Subject& table = Tables()[0];
  CHECK((Observe(table, node, {}).outputs[0].bytes == Observe(table, node, kThreads).outputs[0].bytes));
}

TEST_CASE("SpMV takes many uneven lines, with the same bits on any threads") {
  Random random(1);
  for (const std::string_view format : {"csr", "csr", "csr", "coo", "coo", "csc"}) {
    SparseMatrix a = Band(random, format, 17'000, [&](int64_t line) {
      return line % 997 == 0 ? random.Pick<int64_t>({511, 512, 513, 1500})
                             : random.Pick<int64_t>({0, 1, 2, 4, 5, 7, 24, 25, 32, 33});
    });
    CheckKernel(KernelOf(format), SparseNode(random, "SpMV", a, 0), kThreads);
    const int64_t entries = a.parts[0].shape[0];
    a.parts[0] = random.Uniform({entries}, -1, 1, a.parts[0].type);
    const Node node = SparseNode(random, "SpMV", a, 0);
    const Subject& table = Tables()[0];
    CHECK((Observe(table, node, {}).outputs[0].bytes == Observe(table, node, kThreads).outputs[0].bytes));
    SetIndex(a, random.Between(0, entries - 1), 17'000);
    const Node bad = SparseNode(random, "SpMV", a, 0);
    CheckError(ErrorCode::kInvalidArgument, {"17000"}, [&] { Run(*table.backend, bad, kThreads); });
  }
}

TEST_CASE("SpMV prefetches from a long vector by indices that exist") {
  Random random(1);
  for (const std::string_view format : {"csr", "coo", "csc"}) {
    const bool by_column = format == "csc";
    SparseMatrix a = DrawSparse(random, {.format = format,
                                         .type = kFloat64,
                                         .rows = by_column ? 120'000 : 200,
                                         .columns = by_column ? 200 : 120'000,
                                         .entries = 2100});
    a.parts[SparsePart::kInner] = random.Uniform(a.parts[0].shape, 0, 120'000, kInt32);
    CheckKernel(KernelOf(format), SparseNode(random, "SpMV", a, 0));
  }
}

TEST_CASE("Sparse operators agree with ref over several tasks") {
  Random random(1);
  for (const std::string_view format : {"csr", "coo", "csc", "bsr", "2:4"}) {
    const SparseMatrix a = Large(random, format, 45'000);
    CheckKernel(KernelOf(format), SparseNode(random, "SpMV", a, 0), kThreads);
    CheckKernel(KernelOf(format), SparseNode(random, "SpMM", a, 18), kThreads);
    const SparseMatrix smaller = Large(random, format, 9'000);
    CheckKernel("sparse.sampled", SparseNode(random, "SDDMM", smaller, 5), kThreads);
    Node convert = SparseNode(random, "SparseConvert", smaller, 0);
    for (const char* to : {"coo", "csc"}) {
      convert.attributes.Set("to", to);
      CheckKernel("sparse.convert", convert, kThreads);
    }
  }
}

TEST_CASE("The bits of sparse products do not depend on the threads") {
  for (int seed = 0; seed < 4; ++seed) {
    Random random(seed);
    for (const std::string_view format : {"csr", "coo", "csc", "bsr", "2:4"}) {
      SparseMatrix a = Large(random, format, 140'000);
      a.parts[0] = random.Uniform(a.parts[0].shape, -1, 1, a.parts[0].type);
      const Node node = SparseNode(random, "SpMM", a, seed % 2 == 0 ? 1 : 17);
      const Subject& table = Tables()[seed % 2];
      INFO(table.name << ": " << Describe(node));
      CHECK((Observe(table, node, {}).outputs[0].bytes == Observe(table, node, kThreads).outputs[0].bytes));
    }
  }
}

TEST_CASE("A fault deep in a large matrix is found by whichever task has it") {
  Random random(1);
  for (const std::string_view format : {"csr", "coo", "csc", "bsr"}) {
    const SparseMatrix good = Large(random, format, 70'000);
    for (const size_t part : {1, 2}) {
      for (const int64_t wrong : {-1, INT32_MAX}) {
        SparseMatrix a = good;
        Array& indices = a.parts[part];
        StoreInt(indices.type, indices.bytes.data(), random.Between(0, indices.shape[0] - 1), wrong);
        for (const std::string_view op : {"SpMV", "SpMM", "SDDMM"}) {
          const Node node = SparseNode(random, op, a, 17);
          for (const Variant& variant : {Variant{}, kThreads}) {
            INFO(Describe(node));
            CheckError(ErrorCode::kInvalidArgument, {std::to_string(wrong)},
                       [&] { Run(*Tables()[0].backend, node, variant); });
          }
        }
      }
    }
  }
}

TEST_CASE("SpGEMM sorts rows of every length and spread") {
  Random random(1);
  // Rows are added up first, sorted as products, or go through the bitmap. The last has its columns
  // renumbered.
  const std::pair<int64_t, int64_t> sizes[] = {{30, 600}, {9000, 1200}, {9000, 4000}, {2'000'000'000, 4000}};
  for (const auto& [columns, entries] : sizes) {
    for (int repeat = 0; repeat < 3; ++repeat) {
      SparseDraw draw = WithAnyTypes(random, {.format = "csr", .rows = 90, .columns = 200, .entries = 700});
      const SparseMatrix a = DrawSparse(random, draw);
      draw.rows = a.columns;
      draw.columns = columns;
      draw.entries = entries;
      const SparseMatrix b = DrawSparse(random, draw);
      CheckKernel("sparse.gemm_count", SpGemmCountNode(a, b), kThreads);
      CheckKernel("sparse.gemm", SpGemmNode(a, b), kThreads);
    }
  }
}

/// CSR of f32 with these columns in each row.
SparseMatrix FromRows(const std::vector<Ints>& rows, int64_t columns) {
  Ints inner;
  Ints offsets = {0};
  for (const Ints& row : rows) {
    inner.insert(inner.end(), row.begin(), row.end());
    offsets.push_back(std::ssize(inner));
  }
  return {"csr",
          {Wholes({std::ssize(inner)}), List(inner).As(kInt32), List(offsets).As(kInt32),
           Zeros(kUInt8, {std::ssize(rows), columns, 0})},
          std::ssize(rows),
          columns};
}

Ints Columns(int64_t first, int64_t count, int64_t step = 1) {
  Ints columns;
  while (std::ssize(columns) < count) {
    columns.push_back(first + step * std::ssize(columns));
  }
  return columns;
}

void CheckSpGemm(const SparseMatrix& a, const SparseMatrix& b) {
  CheckKernel("sparse.gemm_count", SpGemmCountNode(a, b));
  Node node = SpGemmNode(a, b);
  CheckKernel("sparse.gemm", node);
  // The first row is said to be one shorter, and then one longer.
  Array& offsets = *node.inputs[SpGemmInput::kOffsets];
  const auto length = static_cast<int64_t>(offsets[1]);
  for (const int64_t wrong : {length - 1, length + 1}) {
    StoreInt(offsets.type, offsets.bytes.data(), 1, wrong);
    CheckError(ErrorCode::kInvalidArgument, {"not those of the product, at row 0"},
               [&] { Run(*Tables()[0].backend, node, {}); });
  }
}

TEST_CASE("SpGEMM takes a row as a stretch only if it is one") {
  const SparseMatrix a = FromRows({{0, 1, 2}, {2, 0}, {0, 3}, {0, 4, 3}, {5}, {}, {1, 1, 5, 6}, {6}}, 7);
  // The last has the ends of a stretch in all but the second and the fifth.
  for (const Ints& last :
       {Ints{3, 4, 5, 6}, Ints{3, 4, 6}, Ints{3, 5, 4, 6}, Ints{3, 4, 4, 6}, Ints{6, 5, 4, 3}}) {
    CheckSpGemm(a, FromRows({Columns(2, 3), Columns(1, 9), Columns(5, 2), Columns(6, 2), {5}, {}, last}, 12));
  }
}

TEST_CASE("SpGEMM takes any number of shifted rows") {
  Random random(1);
  for (const Ints& left : Stencils()) {
    for (const Ints& right : Stencils()) {
      const SparseDraw draw = WithAnyTypes(random, {"csr"});
      const auto edge = [&] { return random.Pick<int64_t>({9, 10, 33, 129, 130, 1000}); };
      const SparseMatrix a = Stencil(random, draw, 400, left, edge());
      SparseMatrix b = Stencil(random, draw, 400, right, edge());
      SetIndex(b, random.Between(0, 300), 399);
      if (left.size() < right.size()) {
        // Its columns are renumbered.
        b.columns = 1'000'000;
        b.parts[SparsePart::kExtent] = Zeros(kUInt8, {b.rows, b.columns, 0});
      }
      CheckKernel("sparse.gemm_count", SpGemmCountNode(a, b));
      CheckKernel("sparse.gemm", SpGemmNode(a, b));
    }
  }
}

TEST_CASE("SpGEMM gives no negative zero, by any method") {
  Random random(1);
  SparseMatrix a = Stencil(random, {"csr"}, 400, {0}, 50);
  SparseMatrix b = Stencil(random, {"csr"}, 400, {-7, 0, 1}, 1000);
  a.parts[0] = random.Uniform(a.parts[0].shape, -2, -1, kFloat32);
  b.parts[0] = Zeros(kFloat32, b.parts[0].shape);
  const Array values = Observe(Tables()[0], SpGemmNode(a, b), {}).outputs[0];
  CHECK(values.shape[0] > 1000);
  CHECK((values.bytes == Zeros(kFloat32, values.shape).bytes));
}

TEST_CASE("SpGEMM names a shifted row whose offset is wrong") {
  Random random(1);
  const SparseMatrix a = Stencil(random, {"csr"}, 400, {-1, 0, 1}, 1000);
  for (const int64_t error : {-1, 1, 100'000}) {
    Node node = SpGemmNode(a, a);
    Array& offsets = *node.inputs[SpGemmInput::kOffsets];
    StoreInt(offsets.type, offsets.bytes.data(), 51, static_cast<int64_t>(offsets[51]) + error);
    CheckError(ErrorCode::kInvalidArgument, {"not those of the product, at row 50"},
               [&] { Run(*Tables()[0].backend, node, {}); });
  }
}

TEST_CASE("SpGEMM sorts any number of products") {
  for (const int64_t count : {2, 7, 8, 9, 16, 17, 24, 25, 40, 49, 100, 200, 511, 512, 513, 1100}) {
    const SparseMatrix b = FromRows({Columns(3 * count, count, -3), Columns(0, count, 2)}, 4 * count);
    CheckSpGemm(FromRows({{0, 1}, {0}}, 2), b);
    CheckSpGemm(FromRows({{0, 1, 0, 1, 1}, {0}}, 2), b);
  }
}

TEST_CASE("SpGEMMCount refuses more entries than its offsets can count") {
  constexpr int64_t kSize = 46'341;
  const Node node =
      SpGemmCountNode(FromRows(std::vector<Ints>(kSize, {0}), 1), FromRows({Columns(0, kSize)}, kSize));
  CheckError(ErrorCode::kInvalidArgument, {"2147488281 entries", "32 bits"},
             [&] { Run(*Tables()[0].backend, node, {}); });
}

TEST_CASE("The scratch of sparse operators follows neither the area nor unused columns") {
  const auto scratch = [](std::string_view op, int64_t columns) {
    Random random(1);
    const SparseMatrix a = DrawSparse(random, {.format = "csr", .rows = 20, .columns = 20, .entries = 50});
    const SparseMatrix b =
        DrawSparse(random, {.format = "csr", .rows = 20, .columns = columns, .entries = 50});
    return Observe(Tables()[0], op == "SpGEMM" ? SpGemmNode(a, b) : SparseNode(random, op, b, 3), {})
        .scratch_bytes;
  };
  CHECK(scratch("SpMM", 1000) == 0);
  CHECK(scratch("SDDMM", 1000) == 0);
  CHECK(scratch("SpGEMM", 100) <= scratch("SpGEMM", 1000));
  CHECK(scratch("SpGEMM", 1000) <= scratch("SpGEMM", INT32_MAX));
  CHECK(scratch("SpGEMM", INT32_MAX) < 16'000);
}

}  // namespace
}  // namespace plait::test
