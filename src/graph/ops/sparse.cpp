#include "graph/ops/sparse.hpp"

#include "core/element.hpp"
#include "graph/infer_context.hpp"
#include "graph/ops/families.hpp"

namespace plait {
namespace {

using enum SparseFormat;
using Part = SparsePart;

Dims PartDims(const ValueType& part, size_t rank, std::string_view name) {
  Require(!part.dims || part.dims->size() == rank, "the {} of the sparse matrix must have rank {}, not be {}",
          name, rank, ToString(part));
  return part.dims.value_or(UnknownDims(rank));
}

/// How many blocks of `block` make `size`.
Dim BlocksOf(Dim size, Dim block, std::string_view what, SymbolTable& symbols) {
  if (!block.IsKnown()) {
    return Dim::Dynamic();
  }
  Require(block.Size() > 0 && (!size.IsKnown() || size.Size() % block.Size() == 0),
          "the {} {} of the sparse matrix are no whole number of blocks of {}", size.Size(), what,
          block.Size());
  return symbols.Affine(size, 1, 0, block.Size());
}

Dim OffsetsOf(Dim lines, SymbolTable& symbols) {
  return symbols.Affine(lines, 1, 1);
}

void CheckTwoOfFour(const Dims& values, const ValueType& inner, const ValueType& outer,
                    const SparseSizes& sizes, SymbolTable& symbols) {
  Require(inner.element == DataType::kUInt8, "the places of a 2:4 matrix must be u8, not {}",
          ToString(inner.element));
  Require(outer.element == DataType::kInt32, "the outer indices of a 2:4 matrix must be i32[0], not {}",
          ToString(outer));
  const Dims places = PartDims(inner, 2, "places");
  const Dim groups = BlocksOf(sizes.columns, kGroupColumns, "columns", symbols);
  Unify(values[0], sizes.rows, "the rows of the values and of the 2:4 matrix");
  Unify(places[0], sizes.rows, "the rows of the places and of the 2:4 matrix");
  Unify(values[1], symbols.Affine(groups, kGroupEntries, 0), "the values in a row and half its columns");
  Unify(places[1], symbols.Affine(groups, kGroupEntries, kPlacesPerByte - 1, kPlacesPerByte),
        "the bytes of places in a row and those that its columns need");
  Unify(PartDims(outer, 1, "outer indices")[0], 0, "the outer indices of a 2:4 matrix and 0");
}

SparseSizes CheckMatrix(const InferContext& context, SparseFormat format, size_t first = 0) {
  const auto type = [&](size_t part) { return context.Inputs()[first + part].type; };
  return CheckSparseTypes(format,
                          {type(Part::kValues), type(Part::kInner), type(Part::kOuter), type(Part::kExtent)},
                          context.Symbols());
}

/// A product with a dense operand of this rank.
template <size_t kRank>
void InferProduct(InferContext& context) {
  const SparseSizes a = CheckMatrix(context, FormatOf(context.Attrs()));
  context.RequireSameElements({Part::kValues, kDenseOperand});
  Dims dims = context.DimsOfRank(kDenseOperand, kRank);
  Unify(a.columns, dims[0], "the inner sizes");
  dims[0] = a.rows;
  context.Output().dims = std::move(dims);
}

void InferSddmm(InferContext& context) {
  const SparseSizes pattern = CheckMatrix(context, FormatOf(context.Attrs()));
  context.RequireSameElements({Part::kValues, kDenseOperand, kDenseOperand + 1});
  const Dims a = context.DimsOfRank(kDenseOperand, 2);
  const Dims b = context.DimsOfRank(kDenseOperand + 1, 2);
  Unify(a[0], pattern.rows, "the rows of a and those of the sparse matrix");
  Unify(b[0], pattern.columns, "the rows of b and the columns of the sparse matrix");
  Unify(a[1], b[1], "the inner sizes");
  context.Output() = *context.Inputs()[Part::kValues].type;
}

/// Returns the extent of the product.
Dims CheckFactors(const InferContext& context) {
  using In = SpGemmInput;
  const SparseSizes a = CheckMatrix(context, kCsr, In::kA);
  const SparseSizes b = CheckMatrix(context, kCsr, In::kB);
  context.RequireSameElements({In::kA + Part::kValues, In::kB + Part::kValues});
  context.RequireSameElements({In::kA + Part::kInner, In::kB + Part::kInner});
  Unify(a.columns, b.rows, "the inner sizes");
  return {a.rows, b.columns, 0};
}

void InferSpGemmCount(InferContext& context) {
  const Dims extent = CheckFactors(context);
  context.Output(0) = {context.Element(Part::kInner), Dims{OffsetsOf(extent[0], context.Symbols())}};
  context.Output(1) = ValueType::Of(DataType::kInt64, {SpGemmSize::kCount});
  context.Output(2) = {DataType::kUInt8, extent};
}

void InferSpGemm(InferContext& context) {
  using In = SpGemmInput;
  const Dims extent = CheckFactors(context);
  context.RequireSameElements({Part::kInner, In::kOffsets});
  Unify(context.DimsOfRank(In::kOffsets, 1)[0], OffsetsOf(extent[0], context.Symbols()),
        "the offsets of the result and those that its rows need");
  context.RequireElement(In::kSizes, DataType::kInt64);
  Unify(context.DimsOfRank(In::kSizes, 1)[0], SpGemmSize::kCount, "the sizes and their number");
  const std::optional<Dims> sizes = context.List(In::kSizes);
  const Dims entries = {sizes ? (*sizes)[SpGemmSize::kEntries] : Dim::Dynamic()};
  context.Output(0).dims = entries;
  context.Output(1) = {context.Element(Part::kInner), entries};
}

void InferConvert(InferContext& context) {
  const SparseSizes a = CheckMatrix(context, FormatOf(context.Attrs()));
  const SparseFormat to = FormatOf(context.Attrs(), "to");
  const DataType index = context.Attrs().Int("index_bits") == 64 ? DataType::kInt64 : DataType::kInt32;
  Require(static_cast<int64_t>(BitsOf(index)) == context.Attrs().Int("index_bits"),
          "index_bits must be 32 or 64, not {}", context.Attrs().Int("index_bits"));
  for (const Dim size : {a.rows, a.columns, a.entries}) {
    Require(index == DataType::kInt64 || size.Size() <= INT32_MAX, "indices of 32 bits cannot count to {}",
            size.Size());
  }
  const Dim outer = to == kCoo ? a.entries : OffsetsOf(to == kCsr ? a.rows : a.columns, context.Symbols());
  context.Output(Part::kValues).dims = {a.entries};
  context.Output(Part::kInner) = {index, Dims{a.entries}};
  context.Output(Part::kOuter) = {index, Dims{outer}};
}

void InferToDense(InferContext& context) {
  const SparseSizes a = CheckMatrix(context, FormatOf(context.Attrs()));
  context.Output().dims = {a.rows, a.columns};
}

constexpr AttributeDef kFormat{"format", AttributeType::kString, 0, kSparseFormatNames};
constexpr AttributeDef kAnyFormat[] = {kFormat};
constexpr AttributeDef kUnstructured[] = {{"format", AttributeType::kString, 0, "coo|csr|csc|bsr"}};
constexpr AttributeDef kStructured[] = {{"format", AttributeType::kString, 0, "2:4"}};
constexpr AttributeDef kConvertAttributes[] = {
    kFormat, {"to", AttributeType::kString, 0, "csr|coo|csc"}, {"index_bits", AttributeType::kInt, 32}};

constexpr OpDef OnMatrix(std::string_view name, size_t more_inputs, std::span<const AttributeDef> attributes,
                         void (*infer)(InferContext&), size_t outputs = 1) {
  return {.name = name,
          .required_inputs = Part::kCount + more_inputs,
          .max_inputs = Part::kCount + more_inputs,
          .outputs = outputs,
          .attributes = attributes,
          .infer = infer,
          .traits = kManyTerms};
}

constexpr OpDef kOps[] = {
    OnMatrix("SpMV", 1, kAnyFormat, InferProduct<1>),
    OnMatrix("SpMM", 1, kUnstructured, InferProduct<2>),
    OnMatrix("SpMM24", 1, kStructured, InferProduct<2>),
    OnMatrix("SDDMM", 2, kAnyFormat, InferSddmm),
    OnMatrix("SparseConvert", 0, kConvertAttributes, InferConvert, 3),
    OnMatrix("SparseToDense", 0, kAnyFormat, InferToDense),
    OnMatrix("SpGEMMCount", Part::kCount, {}, InferSpGemmCount, 3),
    {.name = "SpGEMM",
     .required_inputs = SpGemmInput::kSizes + 1,
     .max_inputs = SpGemmInput::kSizes + 1,
     .outputs = 2,
     .infer = InferSpGemm,
     .traits = kManyTerms,
     .shape_inputs = {SpGemmInput::kSizes}},
};

}  // namespace

SparseFormat FormatOf(const Attributes& attributes, std::string_view name) {
  return static_cast<SparseFormat>(FindChoice(kSparseFormatNames, attributes.String(name)).value());
}

SparseSizes CheckSparseTypes(SparseFormat format, const std::array<const ValueType*, Part::kCount>& parts,
                             SymbolTable& symbols) {
  const auto& [values, inner, outer, extent] = parts;
  Require(values->element != DataType::kBool && BitsOf(values->element) >= 8,
          "the values of a sparse matrix must be numbers of 8 bits or more, not {}",
          ToString(values->element));
  const Dims size = PartDims(*extent, 3, "extent");
  Require(extent->element == DataType::kUInt8 && size[2].Size() <= 0,
          "the extent of a sparse matrix must be u8[rows,columns,0], not {}", ToString(*extent));
  const Dims stored = PartDims(*values, format == kBsr ? 3 : format == kTwoOfFour ? 2 : 1, "values");
  const SparseSizes sizes{size[0], size[1], Product(stored)};
  if (format == kTwoOfFour) {
    CheckTwoOfFour(stored, *inner, *outer, sizes, symbols);
    return sizes;
  }
  Require(inner->element == outer->element &&
              (inner->element == DataType::kInt32 || inner->element == DataType::kInt64),
          "the indices of a sparse matrix must be all i32 or all i64, not {} and {}",
          ToString(inner->element), ToString(outer->element));
  const Dim entries =
      Unify(stored[0], PartDims(*inner, 1, "inner indices")[0], "the numbers of values and of their indices");
  const Dim outer_size = PartDims(*outer, 1, "outer indices")[0];
  if (format == kCoo) {
    Unify(entries, outer_size, "the numbers of values and of their rows");
    return sizes;
  }
  Dim lines = format == kCsc ? sizes.columns : sizes.rows;
  if (format == kBsr) {
    lines = BlocksOf(sizes.rows, stored[1], "rows", symbols);
    BlocksOf(sizes.columns, stored[2], "columns", symbols);
  }
  Unify(outer_size, OffsetsOf(lines, symbols),
        "the number of offsets and what the sparse matrix's size needs");
  return sizes;
}

void CheckProductFits(int64_t entries, DataType index) {
  Require(index == DataType::kInt64 || entries <= INT32_MAX,
          "the product has {} entries, which indices of 32 bits cannot count", entries);
}

void FailProductRow(int64_t row) {
  Fail(ErrorCode::kInvalidArgument, "the offsets or sizes are not those of the product, at row {}", row);
}

void CheckProductSizes(const PlannedTensor& sizes, int64_t entries, int64_t products) {
  const auto* given = sizes.As<const int64_t>();
  Require(given[SpGemmSize::kEntries] == entries && given[SpGemmSize::kProducts] == products,
          "the sizes {} and {} are not those of the product, which has {} entries from {} products",
          given[SpGemmSize::kEntries], given[SpGemmSize::kProducts], entries, products);
}

std::span<const OpDef> SparseOps() {
  return kOps;
}

}  // namespace plait
