#include "backends/cases.hpp"

namespace plait::test {
namespace {

using enum DataType;
using Ints = std::vector<int64_t>;

struct Matrix {
  const char* format;
  Array values;
  Array inner;
  Array outer;
  int64_t rows;
  int64_t columns;
};

Array Indices(DataType type, const Ints& indices) {
  return Integers(type, {std::ssize(indices)}, indices);
}

Array Extent(int64_t rows, int64_t columns) {
  return Zeros(kUInt8, {rows, columns, 0});
}

Node On(std::string_view op, const Matrix& a, const std::vector<Array>& more = {}) {
  Node node{op, {a.values, a.inner, a.outer, Extent(a.rows, a.columns)}};
  node.inputs.insert(node.inputs.end(), more.begin(), more.end());
  if (!op.starts_with("SpGEMM")) {
    node.attributes.Set("format", a.format);
  }
  return node;
}

Node Convert(const Matrix& a, const char* to, DataType index) {
  Node node = On("SparseConvert", a);
  node.attributes.Set("to", to);
  node.attributes.Set("index_bits", static_cast<int64_t>(BitsOf(index)));
  return node;
}

Node CountProduct(const Matrix& a, const Matrix& b) {
  return On("SpGEMMCount", a, {b.values, b.inner, b.outer, Extent(b.rows, b.columns)});
}

Node Product(const Matrix& a, const Matrix& b, const Ints& offsets, const Ints& sizes) {
  Node node = CountProduct(a, b);
  node.op = "SpGEMM";
  node.inputs.emplace_back(Indices(a.inner.type, offsets));
  node.inputs.emplace_back(List(sizes));
  return node;
}

std::string_view SpMmOf(const Matrix& a) {
  return a.format == std::string_view("2:4") ? "SpMM24" : "SpMM";
}

/// Matrices and cases with one type of indices.
class Table {
 public:
  explicit Table(DataType index) : index_(index) {}

  std::vector<Case> Cases() const {
    return Together({Products(), Conversions(), SparseProducts(), NoEntries()});
  }

  std::vector<ErrorCase> Errors() const {
    std::vector<ErrorCase> cases = ProductErrors();
    for (const auto& [a, message] : BadMatrices()) {
      const Array b = Count({a.columns, 2});
      for (const Node& node : {On("SpMV", a, {Count({a.columns})}), On(SpMmOf(a), a, {b}),
                               On("SDDMM", a, {Count({a.rows, 2}), b}), On("SparseToDense", a),
                               Convert(a, "csc", index_), Convert(a, "coo", index_)}) {
        cases.push_back({node, message});
      }
      if (a.format == std::string_view("csr")) {
        // Nothing reads the rows of the second factor, which are at fault all the same.
        cases.push_back({CountProduct(Make("csr", {}, {}, {0, 0}, 1, a.rows), a), message});
        cases.push_back({CountProduct(a, Factor()), message});
        cases.push_back({Product(a, Factor(), {0, 1, 1, 2}, {2, 2}), message});
      }
    }
    return cases;
  }

 private:
  Array List(const Ints& indices) const { return Indices(index_, indices); }

  Matrix Make(const char* format, const std::vector<double>& values, const Ints& inner, const Ints& outer,
              int64_t rows = 3, int64_t columns = 4) const {
    return {format, Row(values), List(inner), List(outer), rows, columns};
  }

  // These three are {{2, 0, 0, 4}, {0, 0, 0, 0}, {0, 5, 4, 0}}, out of order and with the first 4 as 1 + 3.
  Matrix Csr() const { return Make("csr", {1, 2, 3, 4, 5}, {3, 0, 3, 2, 1}, {0, 3, 3, 5}); }
  Matrix Coo() const { return Make("coo", {4, 1, 5, 2, 3}, {2, 3, 1, 0, 3}, {2, 0, 2, 0, 0}); }
  Matrix Csc() const { return Make("csc", {2, 5, 4, 1, 3}, {0, 2, 2, 0, 0}, {0, 1, 2, 3, 5}); }

  /// {{5, 6, 1, 2}, {7, 8, 3, 4}} above two empty rows.
  Matrix Bsr(const Ints& inner = {1, 0}, const Ints& outer = {0, 2, 2}) const {
    return {"bsr", Count({2, 2, 2}, 1), List(inner), List(outer), 4, 4};
  }

  /// {{1, 2, 0, 0}, {0, 3, 0, 4}}. The bits after a row's last place mean nothing.
  static Matrix TwoOfFour(double second_row = 0b11111101) {
    return {"2:4", Count({2, 2}, 1), Of(kUInt8, {2, 1}, {0b0100, second_row}), Indices(kInt32, {}), 2, 4};
  }

  /// {{0, 0, 1}, {4, 0, 0}, {0, 0, 0}, {2, 0, 3}}
  Matrix Factor() const { return Make("csr", {1, 4, 3, 2}, {2, 0, 2, 0}, {0, 1, 2, 2, 4}, 4, 3); }

  std::vector<Case> Products() const {
    const Array x = Row({1, 2, 3, 4});
    const Array b = Count({4, 2});
    const Array left = F32({3, 2}, {1, 0, 9, 9, 1, 1});
    std::vector<Case> cases = {
        {On("SDDMM", Csr(), {left, b}), {Row({6, 0, 18, 36, 25})}},
        {On("SDDMM", Coo(), {left, b}), {Row({36, 6, 25, 0, 18})}},
        {On("SDDMM", Csc(), {left, b}), {Row({0, 25, 36, 6, 18})}},
        {On("SDDMM", Csr(), {Count({3, 0}), Count({4, 0})}), {Row({0, 0, 0, 0, 0})}},
        {On("SpMV", Bsr(), {x}), {Row({28, 48, 0, 0})}},
        {On("SpMM", Bsr(), {b}), {F32({4, 2}, {28, 42, 52, 74, 0, 0, 0, 0})}},
        {On("SDDMM", Bsr(), {F32({4, 1}, {1, 2, 9, 9}), Count({4, 1}, 1)}),
         {F32({2, 2, 2}, {3, 8, 18, 32, 5, 12, 14, 32})}},
        {On("SparseToDense", Bsr()), {F32({4, 4}, {5, 6, 1, 2, 7, 8, 3, 4, 0, 0, 0, 0, 0, 0, 0, 0})}},
        {On("SpMV", TwoOfFour(), {x}), {Row({5, 22})}},
        {On("SpMM24", TwoOfFour(), {b}), {F32({2, 2}, {4, 7, 30, 37})}},
        {On("SDDMM", TwoOfFour(), {Count({2, 1}, 1), Count({4, 1}, 1)}), {F32({2, 2}, {1, 4, 12, 32})}},
        {On("SparseToDense", TwoOfFour()), {F32({2, 4}, {1, 2, 0, 0, 0, 3, 0, 4})}},
    };
    for (const Matrix& a : {Csr(), Coo(), Csc()}) {
      cases.push_back({On("SpMV", a, {x}), {Row({18, 0, 22})}});
      cases.push_back({On("SpMM", a, {b}), {F32({3, 2}, {24, 30, 0, 0, 26, 35})}});
      cases.push_back({On("SparseToDense", a), {F32({3, 4}, {2, 0, 0, 4, 0, 0, 0, 0, 0, 5, 4, 0})}});
    }
    // Only stored entries meet an infinity, stored zeros among them.
    const Matrix zero = Make("csr", {0, 2, 3}, {0, 0, 1}, {0, 1, 2, 3}, 3, 2);
    cases.push_back({On("SpMV", zero, {Row({kInf, 1})}), {Row({kNaN, kInf, 3})}});
    cases.push_back(
        {On("SpMM", zero, {F32({2, 2}, {kInf, 1, 1, 1})}), {F32({3, 2}, {kNaN, 0, kInf, 2, 3, 3})}});
    cases.push_back({On("SpMV", TwoOfFour(), {Row({1, 1, kInf, 1})}), {Row({3, 7})}});
    cases.push_back({On("SpMM24", TwoOfFour(), {F32({4, 2}, {1, kInf, 1, 1, kNaN, kNaN, 1, 1})}),
                     {F32({2, 2}, {3, kInf, 7, 7})}});
    return cases;
  }

  std::vector<Case> Conversions() const {
    const DataType other = index_ == kInt32 ? kInt64 : kInt32;
    const auto to = [&](const Matrix& a, const char* format, const std::vector<double>& values,
                        const Ints& inner, const Ints& outer) {
      return Case{Convert(a, format, other), {Row(values), Indices(other, inner), Indices(other, outer)}};
    };
    return {
        to(Csr(), "csr", {1, 2, 3, 4, 5}, {3, 0, 3, 2, 1}, {0, 3, 3, 5}),
        to(Csr(), "coo", {1, 2, 3, 4, 5}, {3, 0, 3, 2, 1}, {0, 0, 0, 2, 2}),
        to(Csr(), "csc", {2, 5, 4, 1, 3}, {0, 2, 2, 0, 0}, {0, 1, 2, 3, 5}),
        to(Coo(), "csr", {1, 2, 3, 4, 5}, {3, 0, 3, 2, 1}, {0, 3, 3, 5}),
        to(Csc(), "csr", {2, 1, 3, 5, 4}, {0, 3, 3, 1, 2}, {0, 3, 3, 5}),
        to(Csc(), "coo", {2, 5, 4, 1, 3}, {0, 1, 2, 3, 3}, {0, 2, 2, 0, 0}),
        to(Bsr(), "csr", {1, 2, 5, 6, 3, 4, 7, 8}, {2, 3, 0, 1, 2, 3, 0, 1}, {0, 4, 8, 8, 8}),
        to(Bsr(), "coo", {1, 2, 3, 4, 5, 6, 7, 8}, {2, 3, 2, 3, 0, 1, 0, 1}, {0, 0, 1, 1, 0, 0, 1, 1}),
        to(TwoOfFour(), "csc", {1, 2, 3, 4}, {0, 0, 1, 1}, {0, 1, 3, 3, 4}),
        to(Make("coo", {}, {}, {}), "csr", {}, {}, {0, 0, 0, 0}),
        to(Make("csc", {}, {}, {0, 0, 0}, 0, 2), "csr", {}, {}, {0}),
    };
  }

  std::vector<Case> SparseProducts() const {
    // Nothing may take time or memory for each of these columns.
    const int64_t last = index_ == kInt32 ? INT32_MAX - 1 : int64_t{1} << 40;
    const Matrix wide = Make("csr", {2, 3, 5}, {last, 7, last}, {0, 2, 3}, 2, last + 1);
    const Matrix pair = Make("csr", {1, 2}, {1, 0}, {0, 2}, 1, 2);
    const Matrix cancels = Make("csr", {0, 3, 0}, {1, 0, 1}, {0, 2, 3}, 2, 2);
    return {
        {CountProduct(Csr(), Factor()), {List({0, 2, 2, 3}), test::List({3, 6}), Extent(3, 3)}},
        {Product(Csr(), Factor(), {0, 2, 2, 3}, {3, 6}), {Row({8, 14, 20}), List({0, 2, 0})}},
        {CountProduct(pair, wide), {List({0, 2}), test::List({2, 3}), Extent(1, last + 1)}},
        {Product(pair, wide, {0, 2}, {2, 3}), {Row({6, 9}), List({7, last})}},
        {Product(pair, cancels, {0, 2}, {2, 3}), {Row({6, 0}), List({0, 1})}},
    };
  }

  std::vector<Case> NoEntries() const {
    std::vector<Case> cases = {
        {CountProduct(Make("csr", {}, {}, {0, 0, 0, 0}), Factor()),
         {List({0, 0, 0, 0}), test::List({0, 0}), Extent(3, 3)}},
        {CountProduct(Make("csr", {}, {}, {0}, 0), Factor()), {List({0}), test::List({0, 0}), Extent(0, 3)}},
    };
    for (const Matrix& a :
         {Make("csr", {}, {}, {0, 0, 0}, 2, 3), Make("coo", {}, {}, {}, 2, 3), Make("csc", {}, {}, {0}, 2, 0),
          Make("csr", {}, {}, {0, 0, 0}, 2, 0), Matrix{"bsr", Count({0, 2, 1}), List({}), List({0, 0}), 2, 3},
          Matrix{"2:4", Count({2, 0}), Zeros(kUInt8, {2, 0}), Indices(kInt32, {}), 2, 0}}) {
      cases.push_back({On("SpMV", a, {Count({a.columns})}), {Row({0, 0})}});
      cases.push_back({On(SpMmOf(a), a, {Count({a.columns, 3})}), {Zeros(kFloat32, {2, 3})}});
    }
    return cases;
  }

  std::vector<std::pair<Matrix, std::string_view>> BadMatrices() const {
    const std::vector<double> three = {1, 2, 3};
    // As 32 bits, the wide one would be in range.
    const int64_t huge = index_ == kInt32 ? INT32_MAX : (int64_t{1} << 32) + 1;
    const int64_t lowest = index_ == kInt32 ? INT32_MIN : INT64_MIN;
    return {
        {Make("csr", three, {0, 1, 2}, {0, 2, 1, 3}), "the offsets of row 1 go backwards"},
        {Make("csr", three, {0, 1, 2}, {0, lowest, 1, 3}), "the offsets of row 0 go backwards"},
        {Make("csr", three, {0, 1, 2}, {1, 2, 2, 3}), "row 0 starts at offset 1"},
        {Make("csr", three, {0, 1, 2}, {0, 1, huge, 3}), "row 1 ends at offset"},
        {Make("csr", three, {0, 1, 2}, {0, 1, 2, 2}), "row 2, the last, ends at offset 2"},
        {Make("csr", three, {0, 1, 4}, {0, 1, 1, 3}), "row 2 has an entry in column 4"},
        {Make("csr", three, {0, -1, 2}, {0, 1, 2, 3}), "row 1 has an entry in column -1"},
        {Make("csr", three, {huge, 1, 2}, {0, 1, 2, 3}), "row 0 has an entry in column"},
        {Make("coo", three, {0, 1, 2}, {0, 3, 1}), "entry 1 is in row 3"},
        {Make("coo", three, {0, 1, 2}, {0, 1, -1}), "entry 2 is in row -1"},
        {Make("coo", three, {0, 4, 2}, {0, 2, 1}), "row 2 has an entry in column 4"},
        {Make("csc", three, {0, 1, 2}, {0, 2, 1, 3, 3}), "the offsets of column 1 go backwards"},
        {Make("csc", three, {0, 1, 3}, {0, 1, 2, 2, 3}), "column 3 has an entry in row 3"},
        {Bsr({0, 2}, {0, 1, 2}), "block row 1 has an entry in block column 2"},
        {Bsr({0, 1}, {0, 2, 1}), "the offsets of block row 1 go backwards"},
        {TwoOfFour(0b0101), "row 1 breaks the 2:4 pattern"},
        {TwoOfFour(0b0011), "row 1 breaks the 2:4 pattern"},
    };
  }

  std::vector<ErrorCase> ProductErrors() const {
    const auto given = [&](const Ints& offsets, const Ints& sizes) {
      return Product(Csr(), Factor(), offsets, sizes);
    };
    return {
        {given({0, 1, 1, 2}, {2, 6}), "not those of the product"},
        {given({0, 2, 3, 3}, {3, 6}), "not those of the product"},
        {given({0, 2, 2, 4}, {4, 6}), "not those of the product"},
        {given({-1, 1, 1, 2}, {3, 6}), "not those of the product"},
        {given({0, 2, 2, 3}, {1, 6}), "not those of the product"},
        {given({0, 2, 2, 3}, {4, 6}), "not those of the product"},
        {given({0, 2, 2, 3}, {3, 5}), "not those of the product"},
    };
  }

  DataType index_;
};

}  // namespace

std::vector<Case> SparseCases() {
  std::vector<Case> cases = Together({Table(kInt32).Cases(), Table(kInt64).Cases()});
  for (Case& known : cases) {
    known.types = Types::kFloats;
  }
  // Each duplicate is multiplied apart, since their sum would overflow.
  const Matrix huge{"coo", Row({0x1p127, 0x1p127}), List({0, 0}), List({0, 0}), 1, 1};
  cases.push_back({On("SpMM", huge, {F32({1, 2}, {0.25, 0})}), {F32({1, 2}, {0x1p126, 0})}});
  // Integers are exact beyond a double's digits, and wrap.
  const auto sum = [](DataType type, int64_t first, int64_t expected) {
    const Matrix a{"coo", Integers(type, {2}, {first, 3}), List({0, 0}), List({0, 0}), 1, 1};
    return Case{On("SpMV", a, {Integers(type, {1}, {2})}), {Integers(type, {1}, {expected})}};
  };
  cases.push_back(sum(kInt64, (int64_t{1} << 60) + 1, (int64_t{1} << 61) + 8));
  cases.push_back(sum(kInt8, 100, -50));
  cases.push_back(sum(kUInt16, 40000, 14470));
  return cases;
}

std::vector<ErrorCase> SparseErrorCases() {
  return Together<ErrorCase>({Table(kInt32).Errors(), Table(kInt64).Errors()});
}

}  // namespace plait::test
