"""The tensors and sparse matrices of a graph that is being built."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Symbolic, as_array, dtype_of
from ._errors import Error
from ._ports import Dims
from ._sparse import FORMATS, SparseFormat, SparseLayout, is_sparse, layout_of

if TYPE_CHECKING:
    from ._builder import GraphBuilder

Operand: TypeAlias = "Value | ArrayLike"


def _operator(op: str, *, is_reflected: bool = False) -> Callable[["Value", Operand], "Value"]:
    def apply(self: "Value", other: Operand) -> "Value":
        if not isinstance(other, Value):
            other = self._builder.constant(as_array(other, self.dtype))
        return self._builder.op(op, *((other, self) if is_reflected else (self, other)))

    return apply


class Value(Symbolic):
    """A tensor of a graph that is being built. In arithmetic with one, Python's numbers take its type."""

    def __init__(self, builder: "GraphBuilder", native: _native.Value) -> None:
        self._builder = builder
        self._native = native
        element, shape = builder._native.type_of(native)
        self.dtype: np.dtype[Any] = dtype_of(element)
        self.shape: Dims | None = shape

    def __repr__(self) -> str:
        return f"Value(dtype={self.dtype}, shape={self.shape})"

    def __bool__(self) -> bool:
        raise Error("a value has no elements until the graph runs; branch on it with GraphBuilder.if_")

    # To raise in __array__ instead would stop SciPy from leaving `matrix @ value` to the value.
    def __array_function__(self, function: Callable[..., Any], *arguments: object) -> NoReturn:
        raise Error(f"NumPy's {function.__name__} needs elements, and a Value has none; use GraphBuilder.op")

    def __eq__(self, other: Operand) -> "Value":  # type: ignore[override]
        return _operator("Equal")(self, other)

    def __ne__(self, other: Operand) -> "Value":  # type: ignore[override]
        return self._builder.op("Not", self == other)

    def __neg__(self) -> "Value":
        return self._builder.op("Neg", self)

    def __matmul__(self, other: Any) -> "Value":
        if isinstance(other, SparseValue) or is_sparse(other):
            product: Value = self._builder._as_sparse(other).__rmatmul__(self)
            return product
        return _operator("MatMul")(self, other)

    def __rmatmul__(self, other: Any) -> "Value":
        if is_sparse(other):
            product: Value = self._builder._as_sparse(other) @ self
            return product
        return _operator("MatMul", is_reflected=True)(self, other)

    __hash__ = object.__hash__
    __array_ufunc__ = None  # so that `array * value` comes here
    __add__, __radd__ = _operator("Add"), _operator("Add", is_reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", is_reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", is_reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", is_reflected=True)
    __lt__, __gt__ = _operator("Less"), _operator("Less", is_reflected=True)
    __le__, __ge__ = _operator("LessOrEqual"), _operator("LessOrEqual", is_reflected=True)


class SparseValue:
    """A sparse matrix of a graph that is being built. `@` is SpMV, SpMM or SpGEMM, by its operands."""

    def __init__(self, builder: "GraphBuilder", native: _native.SparseValue) -> None:
        self._builder = builder
        self._native = native
        self.parts: tuple[Value, ...] = tuple(builder._wrap(native.parts()))
        """The values, the inner and outer indices, and the extent."""
        values, _, outer, extent = self.parts
        self.values: Value = values
        """A dense tensor, which any operator takes."""
        self.dtype: np.dtype[Any] = values.dtype
        self.shape: Dims = (extent.shape or (None, None))[:2]
        self.layout: SparseLayout = layout_of(FORMATS[native.format()], values.shape, outer.dtype)

    def __repr__(self) -> str:
        return f"SparseValue(dtype={self.dtype}, shape={self.shape}, layout={self.layout})"

    def with_values(self, values: Operand) -> "SparseValue":
        """The same pattern with other values, of the same shape."""
        builder = self._builder
        return SparseValue(
            builder, _native.with_values(builder._native, self._native, builder._unwrap(values))
        )

    @property
    def T(self) -> "SparseValue":
        """CSR becomes CSC, CSC becomes CSR, and COO stays, all at no cost. The others become COO."""
        return SparseValue(self._builder, _native.transpose(self._builder._native, self._native))

    def asformat(self, layout: SparseLayout | SparseFormat) -> "SparseValue":
        """To COO, CSR or CSC. It keeps every stored entry, and sums none. A name keeps the indices' type."""
        raw = (
            layout if isinstance(layout, SparseLayout) else SparseLayout(layout, self.layout.index_dtype)
        )._raw()
        return SparseValue(self._builder, _native.add_conversion(self._builder._native, self._native, raw))

    def toarray(self) -> Value:
        return Value(self._builder, _native.add_expansion(self._builder._native, self._native))

    def __matmul__(self, other: object) -> Any:
        if isinstance(other, SparseValue) or is_sparse(other):
            return self._builder.spgemm(self, other)
        dense = self._as_dense(other)
        is_vector = dense.shape is not None and len(dense.shape) == 1
        return (self._builder.spmv if is_vector else self._builder.spmm)(self, dense)

    def __rmatmul__(self, other: object) -> Any:
        if is_sparse(other):
            return self._builder.spgemm(other, self)
        dense = self._as_dense(other)
        if dense.shape is not None and len(dense.shape) == 1:
            return self.T @ dense
        if dense.shape is not None and len(dense.shape) != 2:
            raise Error(f"a sparse matrix multiplies a vector or a matrix, not the shape {dense.shape}")
        swapped = self._builder.op("Transpose", dense, perm=[1, 0])
        return self._builder.op("Transpose", self.T @ swapped, perm=[1, 0])

    def _as_dense(self, other: object) -> Value:
        return other if isinstance(other, Value) else self._builder.constant(as_array(other, self.dtype))

    __array_ufunc__ = None  # so that `array @ matrix` comes here
