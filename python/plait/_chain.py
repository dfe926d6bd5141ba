"""Runs that feed each other."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

from . import _native
from ._arguments import as_name, expect
from ._engine import engine_of
from ._errors import Error
from ._network import Network
from ._ports import Port, kind_of
from ._signature import Inputs, RawArgument, RawSource, RawStepOutput, group_allocations, sources_of

RawSteps = Sequence[tuple[_native.Network, Sequence[RawArgument]]]


class Step:
    """One run in a chain. `step["name"]` stands for an output, as a later step's input or as a result."""

    def __init__(self, network: Network, inputs: Inputs) -> None:
        """The inputs are those of `Network.execute`, or outputs of earlier steps."""
        expect(network, Network, "a step runs a plait.Network")
        self.network = network
        self.inputs = dict(inputs) if isinstance(inputs, Mapping) else inputs

    def __getitem__(self, name: str) -> "StepOutput":
        self.network._signature.find_output(name)
        return StepOutput(self, name)


@dataclasses.dataclass(frozen=True)
class StepOutput:
    step: Step
    name: str


class Chain:
    """Steps and results, as the extension module takes them."""

    def __init__(
        self,
        runtime: _native.Runtime,
        steps: Sequence[Step],
        results: Mapping[str, StepOutput] | None,
        release_inputs: bool,
    ) -> None:
        expect(steps, Sequence, "a chain must be a list of plait.Step")
        expect(results, Mapping | None, 'the results must be a dict such as {"name": step["output"]}')
        expect(release_inputs, bool, "release_inputs must be True or False")
        positions: dict[Step, int] = {}
        for position, step in enumerate(steps):
            expect(step, Step, f"step {position} must be a plait.Step")
            if engine_of(step.network._native) is not engine_of(runtime):
                raise Error(f"step {position}: its network was never loaded by this runtime")
            if positions.setdefault(step, position) != position:
                raise Error(
                    f"step {position} is step {positions[step]} again; make a plait.Step for each run"
                )
        if not steps:
            raise Error("the chain has no steps")
        if results is None:
            results = {port.name: steps[-1][port.name] for port in steps[-1].network.outputs}
        elif not results:
            raise Error("the chain has no results; None stands for the outputs of the last step")

        self.origins = [step.network._origin for step in steps]
        self.steps: RawSteps = [(step.network._native, _arguments(step, positions)) for step in steps]
        self.results: list[RawStepOutput] = []
        ports: list[tuple[str, Port]] = []
        for name, output in results.items():
            port, tensors = _find(output, positions, f'result "{as_name(name)}"')
            self.results += tensors
            ports.append((name, port))
        # A request keeps this function, and through it none of the inputs.
        self.group = functools.partial(group_allocations, runtime, ports)


def _find(output: StepOutput, positions: Mapping[Step, int], what: str) -> tuple[Port, list[RawStepOutput]]:
    expect(output, StepOutput, f'{what} must be an output of a step, such as step["name"]')
    if output.step not in positions:
        raise Error(f'{what} is output "{output.name}" of a step that is not in the chain')
    port, tensors = output.step.network._signature.find_output(output.name)
    # To the engine, the first tensor of a sparse output stands for all four.
    return port, [(positions[output.step], tensor) for tensor in (tensors[:1] if port.sparse else tensors)]


def _arguments(step: Step, positions: Mapping[Step, int]) -> list[RawArgument]:
    def convert(port: Port, value: object) -> Sequence[RawSource]:
        if not isinstance(value, StepOutput):
            return sources_of(port, value)
        source, tensors = _find(value, positions, f'input "{port.name}"')
        if kind_of(source) != kind_of(port):
            raise Error(
                f'input "{port.name}" is {kind_of(port)}, but output "{source.name}" is {kind_of(source)}'
            )
        return tensors

    try:
        return step.network._signature.arguments(engine_of(step.network._native), step.inputs, convert)
    except Error as error:
        raise Error(f"step {positions[step]}: {error}", error.code) from None
