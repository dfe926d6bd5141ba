"""Batch inference on columns of arrays, as Ray Data gives them."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from ._arguments import as_name, expect
from ._arrays import Array
from ._errors import Error, ErrorCode
from ._model import Source
from ._ports import Port, kind_of, tensor_count
from ._runtime import LoadOptions, load
from ._signature import quote


class BatchInference:
    """For `Dataset.map_batches`: adds a network's outputs to each batch, as columns.

    Each of Ray's actors makes one, and so loads the model once. A batch's result depends on that batch alone,
    so Ray may run it again when a worker dies. Any number of threads may call it.
    """

    def __init__(
        self,
        source: Source,
        backends: Sequence[str] = ("cpu",),
        threads: int = 1,
        *,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | None = None,
        **options: Unpack[LoadOptions],
    ) -> None:
        """Takes the arguments of `plait.load`. A `Model` travels to the actors, but a path is opened there.

        `inputs` maps inputs to the columns that feed them, where the names differ. `outputs` maps the outputs
        that are wanted to new columns: by default all, under their own names.
        """
        expect(inputs, Mapping | None, "inputs must be a dict from names of inputs to names of columns")
        expect(outputs, Mapping | None, "outputs must be a dict from names of outputs to names of columns")
        self._network = network = load(source, backends, threads, **options)
        if outputs is None:
            outputs = {port.name: port.name for port in network.outputs}
        self._outputs = {name: as_name(column) for name, column in outputs.items()}
        self._inputs = {port.name: port.name for port in network.inputs}
        self._inputs |= {name: as_name(column) for name, column in (inputs or {}).items()}
        for name in self._inputs:
            _require_tensor("input", network._signature.find_input(name)[0])
        for name in self._outputs:
            _require_tensor("output", network._signature.find_output(name)[0])
        if len(set(self._outputs.values())) < len(self._outputs):
            raise Error(f"each output needs a column of its own, but they have {quote(outputs.values())}")

    def __call__(self, batch: Mapping[str, Array]) -> dict[str, Any]:
        expect(batch, Mapping, 'a batch must be a dict of arrays, as with batch_format="numpy"')
        for column in self._outputs.values():
            if column in batch:
                raise Error(f'there is a column "{column}" already; name another with outputs=')
        results = self._network.run({name: self._column(batch, name) for name in self._inputs})
        rows = len(next(iter(batch.values()), ()))
        for name in self._outputs:
            if results[name].shape[:1] != (rows,):
                raise Error(
                    f'output "{name}" has the shape {results[name].shape}, '
                    f"so it has no row for each of the batch's {rows}"
                )
        return {**batch, **{column: results[name] for name, column in self._outputs.items()}}

    def _column(self, batch: Mapping[str, Array], name: str) -> Array:
        column = self._inputs[name]
        if column not in batch:
            raise Error(f'there is no column "{column}" for input "{name}"; the columns are {quote(batch)}')
        if isinstance(batch[column], np.ndarray) and batch[column].dtype.hasobject:
            raise Error(f'column "{column}" must hold numbers, or arrays of one shape, to be input "{name}"')
        return batch[column]


def _require_tensor(kind: str, port: Port) -> None:
    if tensor_count(port) > 1:
        raise Error(f'{kind} "{port.name}" is {kind_of(port)}, which no column holds', ErrorCode.UNSUPPORTED)
