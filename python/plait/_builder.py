"""Building models from the operators of docs/operators.md."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arguments import as_name, as_names, as_sizes, expect, is_int64
from ._arrays import as_array, cast, dtype_of, element_number, to_raw
from ._errors import Error, ErrorCode
from ._limits import Limits, as_limits
from ._model import Model, Source, as_model
from ._ports import Port, RawPort, group_ports, kind_of, packed_names
from ._sparse import FORMATS, PART_COUNT, SparseFormat, SparseLayout, as_matrix, is_sparse
from ._values import Operand, SparseValue, Value


def _attribute(op: str, name: str, value: Any) -> int | float | str | list[int]:
    if name == "to" and op != "SparseConvert":
        # A bare number is refused, since plait and ONNX number the types differently.
        return element_number(value)
    if is_int64(value) or isinstance(value, np.bool_):
        return int(value)
    if isinstance(value, float | np.floating):
        return float(value)
    if isinstance(value, str):
        return value
    items = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(items, Sequence) and all(is_int64(item) for item in items):
        return [int(item) for item in items]
    raise Error(
        f'attribute "{name}" must be a 64-bit integer, a float, a string or a list of integers, not {value!r}'
    )


def _refuse_packed(names: Iterable[str], packed: set[str]) -> None:
    for name in names:
        if name in packed:
            raise Error(
                f'"{name}" is a sequence or an optional, or a part of one; inline needs plain tensors',
                ErrorCode.UNSUPPORTED,
            )


def _matrices(tensors: Sequence[RawPort]) -> dict[str, tuple[Port, list[str]]]:
    """The sparse ports, each with the names of its parts."""
    names = [tensor[0] for tensor in tensors]
    sparse = (port for port in group_ports(tensors) if port.sparse)
    return {port.name: (port, names[names.index(port.name) :][:PART_COUNT]) for port in sparse}


class GraphBuilder:
    """Checks each node as it is added; a call that raises adds nothing. For one thread at a time.

    Wherever a value is expected, an array stands for a constant, and so does a matrix of scipy.sparse or a
    `SparseMatrix` for a sparse one. Python's integers are int64 and its floats float32.
    """

    def __init__(self, name: str = "graph", *, limits: Limits | None = None) -> None:
        self._native = _native.GraphBuilder(as_name(name), as_limits(limits))
        self._name = name

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str | None] | None) -> Value:
        """None is a size that is not fixed, or as the whole shape a rank that is not.

        A string, such as "batch", is the same as None: sizes of one name need not be equal.
        """
        sizes = None if shape is None else as_sizes(name, shape)
        return Value(self, self._native.input(as_name(name), element_number(dtype), sizes))

    def sparse_input(
        self,
        name: str,
        dtype: DTypeLike,
        shape: Sequence[int | str | None] = (None, None),
        layout: SparseLayout | SparseFormat = "csr",
    ) -> SparseValue:
        """Its pattern and its number of entries may change from run to run."""
        sizes = as_sizes(name, shape)
        if len(sizes) != 2:
            raise Error(f'the shape of "{name}" must be (rows, columns), not {shape!r}')
        element, raw = element_number(dtype), SparseLayout._of(layout)._raw()
        return SparseValue(
            self, _native.sparse_input(self._native, as_name(name), element, sizes[0], sizes[1], raw)
        )

    def output(self, name: str, value: "Operand | SparseValue") -> None:
        if isinstance(value, SparseValue) or is_sparse(value):
            _native.sparse_output(self._native, as_name(name), self._as_sparse(value)._native)
        else:
            self._native.output(as_name(name), self._unwrap(value))

    def set_quantization(self, name: str, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int = 0) -> None:
        """Says what the integers of an input or an output stand for. It changes no result.

        `scale` and `zero_point` are numbers, or lists with one for each position along `axis`.
        """
        scales = cast(as_array(scale, np.dtype(np.float32)), np.dtype(np.float32)).reshape(-1)
        zero_points = cast(as_array(zero_point, np.dtype(np.int64)), np.dtype(np.int64)).reshape(-1)
        if not is_int64(axis):
            raise Error(f"the axis must be an integer, not {axis!r}")
        repeated = zero_points.repeat(len(scales)) if len(zero_points) == 1 else zero_points
        self._native.set_quantization(as_name(name), scales.tolist(), repeated.tolist(), int(axis))

    def state(self, name: str, initial: Operand) -> Value:
        """Something that each handle keeps from run to run, and that is at first the constant `initial`.

        Returns what it holds when a run starts.
        """
        return Value(self, self._native.state(as_name(name), self._unwrap(initial)))

    def update_state(self, name: str, value: Operand) -> None:
        """What the state of this name holds after the run, in the same type and shape."""
        self._native.update_state(as_name(name), self._unwrap(value))

    def set_metadata(self, key: str, text: str) -> None:
        expect(text, str, "metadata must be a string")
        self._native.set_metadata(as_name(key), text)

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """Copies the elements, as `dtype` if that is given. Floats may round; integers must fit exactly."""
        wanted = None if dtype is None else dtype_of(element_number(dtype))
        array = as_array(value, wanted)
        return Value(self, self._native.constant(to_raw(array if wanted is None else cast(array, wanted))))

    def sparse_constant(self, matrix: object) -> SparseValue:
        """Checks a matrix of scipy.sparse or a `SparseMatrix`, and copies it as it is."""
        return SparseValue(self, _native.sparse_constant(self._native, as_matrix(matrix)._raw()))

    def spmv(self, a: object, x: Operand, *, name: str = "") -> Value:
        """A sparse matrix times a vector."""
        return Value(
            self, _native.spmv(self._native, self._as_sparse(a)._native, self._unwrap(x), as_name(name))
        )

    def spmm(self, a: object, b: Operand, *, name: str = "") -> Value:
        """A sparse matrix times a dense one."""
        return Value(
            self, _native.spmm(self._native, self._as_sparse(a)._native, self._unwrap(b), as_name(name))
        )

    def spgemm(self, a: object, b: object, *, name: str = "") -> SparseValue:
        """The product of two sparse matrices as sorted CSR, with 64-bit indices if either has them."""
        left, right = self._as_sparse(a)._native, self._as_sparse(b)._native
        return SparseValue(self, _native.spgemm(self._native, left, right, as_name(name)))

    def sddmm(self, s: object, a: Operand, b: Operand, *, name: str = "") -> SparseValue:
        """Each entry (i, j) of the sparse matrix `s` times the dot product of `a[i]` and `b[j]`."""
        pattern, left, right = self._as_sparse(s)._native, self._unwrap(a), self._unwrap(b)
        return SparseValue(self, _native.sddmm(self._native, pattern, left, right, as_name(name)))

    def op(self, op: str, /, *inputs: "Operand | None", name: str = "", **attributes: Any) -> Value:
        """Adds a node and returns its first output. None is an optional input that is left out.

        `name` stands for the node in messages, and for that output in `Model.tensors`.
        """
        return self.node(op, *inputs, name=name, **attributes)[0]

    def node(self, op: str, /, *inputs: "Operand | None", name: str = "", **attributes: Any) -> list[Value]:
        """Adds a node and returns all its outputs."""
        op, name = as_name(op), as_name(name)
        operands = [_native.Value() if value is None else self._unwrap(value) for value in inputs]
        settings = {key: _attribute(op, key, value) for key, value in attributes.items()}
        return self._wrap(self._native.node(op, operands, settings, name))

    def if_(
        self,
        condition: Operand,
        then_branch: Callable[[], Sequence[Operand]],
        else_branch: Callable[[], Sequence[Operand]],
        *,
        name: str = "",
    ) -> list[Value]:
        """Each branch is called once, builds on this builder, and returns a list of its results."""
        if not (callable(then_branch) and callable(else_branch)):
            raise Error("each branch must be a function that returns a list of values")
        results = self._native.if_(
            self._unwrap(condition),
            lambda: self._unwrap_all(then_branch()),
            lambda: self._unwrap_all(else_branch()),
            as_name(name),
        )
        return self._wrap(results)

    def loop(
        self,
        condition: Operand,
        initial: Sequence[Operand],
        body: Callable[..., Sequence[Operand]],
        *,
        name: str = "",
    ) -> list[Value]:
        """Repeats `body` while the condition holds, and returns the last carried values.

        `body` is called once, with the carried values. It returns the next condition, then their next state.
        """
        if not callable(body):
            raise Error("the body must be a function that returns a list of values")
        results = self._native.loop(
            self._unwrap(condition),
            self._unwrap_all(initial),
            lambda carried: self._unwrap_all(body(*self._wrap(carried))),
            as_name(name),
        )
        return self._wrap(results)

    def inline(
        self,
        model: Source,
        inputs: Mapping[str, "Operand | SparseValue"],
        outputs: Sequence[str] | None = None,
    ) -> dict[str, Any]:
        """Adds the nodes of another model, and returns the tensors that `outputs` names, or else its outputs.

        Names on either side may be of `Model.tensors` too, which cuts a part out of the model. None may be
        of a sequence or an optional.
        """
        expect(inputs, Mapping, "inputs must be a dict from names to values")
        native = as_model(model)._native
        names = [] if outputs is None else as_names(outputs, "outputs")
        returned = names or [port.name for port in group_ports(native.outputs())]
        _refuse_packed([*inputs, *returned], packed_names(native.inputs()) | packed_names(native.outputs()))
        taken, made = _matrices(native.inputs()), _matrices(native.outputs())
        given: dict[str, _native.Value] = {}
        for name, value in inputs.items():
            if as_name(name) in taken:
                port, parts = taken[name]
                given |= dict(zip(parts, self._in_layout_of(port, value)._native.parts(), strict=True))
            else:
                given[name] = self._unwrap(value)
        tensors = [part for name in names for part in (made[name][1] if name in made else [name])]
        results = iter(self._native.inline(native, given, tensors))
        return {name: self._take(made[name][0] if name in made else None, results) for name in returned}

    def _in_layout_of(self, port: Port, value: object) -> SparseValue:
        try:
            return self._as_sparse(value).asformat(port.sparse or SparseLayout())
        except Error as error:
            raise Error(f'input "{port.name}" is {kind_of(port)}: {error}', error.code) from None

    def _take(self, port: Port | None, results: Iterator[_native.Value]) -> Value | SparseValue:
        if port is None or port.sparse is None:
            return Value(self, next(results))
        parts = itertools.islice(results, PART_COUNT)
        return SparseValue(self, _native.SparseValue(FORMATS.index(port.sparse.format), *parts))

    def build(self) -> Model:
        """Verifies the graph and returns it. The builder is left empty."""
        return Model._wrap(self._native.build(), self._name)

    def _wrap(self, values: Sequence[_native.Value]) -> list[Value]:
        return [Value(self, value) for value in values]

    def _as_sparse(self, matrix: object) -> SparseValue:
        return matrix if isinstance(matrix, SparseValue) else self.sparse_constant(matrix)

    def _unwrap(self, value: "Operand | SparseValue") -> _native.Value:
        if isinstance(value, SparseValue):
            raise Error("a dense value was expected, not a sparse matrix; take its values, or its toarray()")
        if isinstance(value, dict):
            raise Error(f"one value was expected, not a dict; choose one of {list(value)}")
        return (value if isinstance(value, Value) else self.constant(value))._native

    def _unwrap_all(self, values: Sequence[Operand]) -> list[_native.Value]:
        if not isinstance(values, list | tuple):
            raise Error(f"a list of values was expected, not a {type(values).__name__}")
        return [self._unwrap(value) for value in values]
