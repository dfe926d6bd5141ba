"""Matches the caller's dicts with the tensors that a network takes and gives."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._allocation import Allocation, Element, RawElement, as_element, formats_in, require_own
from ._arguments import as_name, expect
from ._arrays import RawResult, RawTensor, as_buffer, element_number
from ._dlpack import BorrowedTensor, Streams
from ._engine import Engine, engine_of
from ._errors import Error, ErrorCode
from ._ports import Port, kind_of, pack, tensor_count, unpack
from ._sparse import PART_COUNT, SparseMatrix

Inputs: TypeAlias = Mapping[str, Any] | Allocation | Element
# The positions of a step, and of a tensor among its network's outputs.
RawStepOutput = tuple[int, int]
RawSource = RawElement | RawTensor | RawStepOutput
RawArgument = tuple[int | None, RawSource]
# A port, and the positions of its tensors among all of the network's inputs or outputs.
Placed = tuple[Port, range]


def quote(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names) or "none"


def pack_input(port: Port, value: object, streams: Streams | None) -> list[RawTensor]:
    try:
        return pack(port, value, streams)
    except Error as error:
        raise Error(f'input "{port.name}": {error}', error.code) from None


def _buffers_of(port: Port, given: object, streams: Streams) -> list[tuple[object, BorrowedTensor]]:
    if port.sparse and isinstance(given, tuple | list) and len(given) == PART_COUNT - 1:
        parts = [(buffer, _pack_output(port, buffer, streams)) for buffer in given]
        # The extent has no elements, but a run stays queued only if it too lies on the device.
        values, (_, _, memory) = parts[0]
        return [*parts, (values, (element_number(np.uint8), (0,), memory))]
    if tensor_count(port) > 1:
        way = "give (values, inner, outer), or call run()" if port.sparse else "call run()"
        raise Error(f'output "{port.name}" is {kind_of(port)}, which no buffer can hold; {way}')
    return [(given, _pack_output(port, given, streams))]


def _pack_output(port: Port, buffer: object, streams: Streams) -> BorrowedTensor:
    try:
        return as_buffer(buffer, streams)
    except Error as error:
        raise Error(f'the buffer of output "{port.name}": {error}', error.code) from None


def sources_of(port: Port, value: object, streams: Streams | None = None) -> Sequence[RawSource]:
    """As an allocation, a sequence, an optional or a sparse matrix is a tuple of its tensors."""
    if not isinstance(value, Allocation | Element):
        return pack_input(port, value, streams or {})
    count, format = tensor_count(port), formats_in(value).get(())
    if format and not (port.sparse and port.sparse.format == format):
        raise Error(f'input "{port.name}" is {kind_of(port)}, but the allocation is a {format} matrix')
    if port.sparse and isinstance(value, Allocation) and not value.is_tuple:
        raise Error(f'input "{port.name}" is {kind_of(port)}, but the allocation is a dense tensor')
    return [as_element(value)] if count == 1 else [as_element(value, index) for index in range(count)]


def group_allocations(
    runtime: _native.Runtime, ports: Iterable[tuple[str, Port]], results: Iterable[_native.Allocation]
) -> dict[str, Allocation]:
    grouped, rest, make_tuple = {}, iter(results), engine_of(runtime).make_tuple
    for name, port in ports:
        parts = list(itertools.islice(rest, tensor_count(port)))
        whole = parts[0] if len(parts) == 1 else make_tuple(runtime, [(part, ()) for part in parts])
        grouped[name] = Allocation(whole, {(): port.sparse.format} if port.sparse else None)
    return grouped


def _place(ports: Sequence[Port]) -> list[Placed]:
    ends = itertools.accumulate(map(tensor_count, ports))
    return [(port, range(end - tensor_count(port), end)) for port, end in zip(ports, ends, strict=True)]


def _find(ports: Sequence[Placed], name: str, kind: str) -> Placed:
    for placed in ports:
        if placed[0].name == as_name(name):
            return placed
    raise Error(f'there is no {kind} named "{name}"; the {kind}s are {quote(port.name for port, _ in ports)}')


def _is_plain(port: Port) -> bool:
    """Whether it is one tensor, of a type that is NumPy's own."""
    return tensor_count(port) == 1 and port.dtype.isbuiltin == 1


def _plain_ports(*sides: Sequence[Placed]) -> _native.PlainPorts | None:
    if not all(_is_plain(port) for side in sides for port, _ in side):
        return None
    return _native.PlainPorts(
        *([(port.name, element_number(port.dtype), port.dtype) for port, _ in side] for side in sides)
    )


def _in_place(kind: str, placed: Placed, array: object) -> tuple[int, NDArray[Any]]:
    """The position of a port, and its array, which is refused where a run would need a copy."""
    port, positions = placed
    if not _is_plain(port):
        what = kind_of(port) if tensor_count(port) > 1 else f"of {port.dtype}"
        raise Error(f'{kind} "{port.name}" is {what}, which cannot be bound', ErrorCode.UNSUPPORTED)
    if not isinstance(array, np.ndarray) or array.dtype != port.dtype:
        given = array.dtype if isinstance(array, np.ndarray) else f"a {type(array).__name__}"
        raise Error(f'{kind} "{port.name}" must be a NumPy array of {port.dtype}, not {given}')
    if not (array.flags.c_contiguous and array.flags.aligned):
        raise Error(f'the array of {kind} "{port.name}" must be dense, row-major and aligned')
    if kind == "output" and not array.flags.writeable:
        raise Error(f'the array of output "{port.name}" is read-only')
    return positions[0], array


class Signature:
    """The ports that are not bound to state. It never changes."""

    def __init__(
        self,
        inputs: list[Placed],
        outputs: list[Placed],
        bound: Iterable[str] = (),
        state: Sequence[Placed] = (),
    ) -> None:
        self._inputs = inputs
        self._outputs = outputs
        self._input_names = {port.name for port, _ in inputs}
        self._state = state
        self._bound = {*bound, *(port.name for port, _ in state)}
        self.plain = _plain_ports(inputs, outputs)

    @classmethod
    def of(cls, inputs: Sequence[Port], outputs: Sequence[Port], state: Sequence[Port]) -> Self:
        """The model's own state is placed after the inputs."""
        placed = _place([*inputs, *state])
        return cls(placed[: len(inputs)], _place(outputs), state=placed[len(inputs) :])

    def without(self, bindings: Mapping[str, str]) -> "Signature":
        outputs = [self.find_output(name) for name in bindings.values()]
        return Signature(
            [placed for placed in self._inputs if placed[0].name not in bindings],
            [placed for placed in self._outputs if placed not in outputs],
            bindings,
            self._state,
        )

    def find_input(self, name: str) -> Placed:
        return _find(self._inputs, name, "input")

    def find_state(self, name: str) -> Placed:
        """An input, or a tensor of the model's own state."""
        return _find([*self._inputs, *self._state], name, "input")

    def find_output(self, name: str) -> Placed:
        return _find(self._outputs, name, "output")

    def _check_names(self, inputs: Mapping[str, Any]) -> None:
        if not isinstance(inputs, dict | Mapping):
            raise Error(f"the inputs must be a dict, not a {type(inputs).__name__}; {self._list_inputs()}")
        for name in inputs:
            if name in self._bound:
                raise Error(f'input "{name}" is bound to the handle\'s state')
            if name not in self._input_names:
                raise Error(f'there is no input named "{name}"; {self._list_inputs()}')
        for port, _ in self._inputs:
            if port.name not in inputs and not port.is_optional:
                raise Error(f'input "{port.name}" is missing; {self._list_inputs()}')

    def _list_inputs(self) -> str:
        return f"the inputs are {quote(port.name for port, _ in self._inputs)}"

    def tensors(self, inputs: Mapping[str, Any], streams: Streams) -> list[RawTensor]:
        self._check_names(inputs)
        return [
            tensor for port, _ in self._inputs for tensor in pack_input(port, inputs.get(port.name), streams)
        ]

    def sources(self, inputs: Mapping[str, Any]) -> list[object]:
        """What the caller gave for each of `tensors`."""
        given: list[object] = []
        for port, positions in self._inputs:
            value = inputs.get(port.name)
            if isinstance(value, SparseMatrix):
                given += [value.values, value.inner, value.outer, None]
            else:
                given += [value] * len(positions)
        return given

    def _check_buffer_names(self, outputs: Mapping[str, Any]) -> None:
        expect(outputs, Mapping, "the outputs must be a dict from their names to buffers")
        for name in outputs:
            self.find_output(name)
        for port, _ in self._outputs:
            if port.name not in outputs:
                raise Error(f'output "{port.name}" has no buffer')

    def bind(
        self, handle: _native.Handle, inputs: Mapping[str, Any], outputs: Mapping[str, Any]
    ) -> _native.BoundRun:
        self._check_names(inputs)
        self._check_buffer_names(outputs)
        return engine_of(handle).BoundRun(
            handle,
            [_in_place("input", placed, inputs.get(placed[0].name)) for placed in self._inputs],
            [_in_place("output", placed, outputs[placed[0].name]) for placed in self._outputs],
        )

    def buffers(self, outputs: Mapping[str, Any], streams: Streams) -> list[tuple[object, BorrowedTensor]]:
        """As given and as taken, in the network's order."""
        self._check_buffer_names(outputs)
        return [pair for port, _ in self._outputs for pair in _buffers_of(port, outputs[port.name], streams)]

    def shapes(self, tensors: Iterable[tuple[int, ...] | None]) -> dict[str, Any]:
        """Of the outputs, from those of their tensors. A sparse matrix has (rows, columns, entries)."""
        found: dict[str, tuple[int | None, ...] | None] = {}
        rest = iter(tensors)
        for port, positions in self._outputs:
            first, *others = itertools.islice(rest, len(positions))
            if port.sparse and others[-1] is not None:
                found[port.name] = (*others[-1][:2], None if first is None else math.prod(first))
            else:
                found[port.name] = None if port.is_sequence or port.sparse else first
        return found

    def arguments(
        self,
        engine: Engine,
        inputs: Inputs,
        convert: Callable[[Port, object], Sequence[RawSource]] = sources_of,
    ) -> list[RawArgument]:
        if isinstance(inputs, Allocation | Element):
            if () not in formats_in(inputs):
                require_own(engine, inputs)
                return [(None, as_element(inputs))]
            inputs = {port.name: inputs for port, _ in self._inputs[:1]}
        self._check_names(inputs)
        for name, value in inputs.items():
            require_own(engine, value, name)
        # A step's sparse output is one source, for all the positions of its input.
        return [
            argument
            for port, positions in self._inputs
            for argument in zip(positions, convert(port, inputs.get(port.name)), strict=False)
        ]

    def arrays(self, results: Iterable[RawResult]) -> dict[str, Any]:
        rest = iter(results)
        return {port.name: unpack(port, rest) for port, _ in self._outputs}

    def allocations(
        self, runtime: _native.Runtime, results: Iterable[_native.Allocation]
    ) -> dict[str, Allocation]:
        return group_allocations(runtime, ((port.name, port) for port, _ in self._outputs), results)
