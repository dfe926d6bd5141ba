"""Runtimes, which load networks and count their memory."""

import dataclasses
import functools
import sys
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypedDict, Unpack, get_args

from . import _native
from ._allocation import Allocation, Element, as_element, formats_in, require_own
from ._arguments import (
    Path,
    Shapes,
    as_count,
    as_name,
    as_named_sizes,
    as_names,
    as_optional_seconds,
    as_path,
    as_seconds,
    as_signature,
    expect,
    expect_function,
)
from ._arrays import Bytes, RawTensor, as_array, from_bytes, to_raw
from ._chain import Chain, Step, StepOutput
from ._dispatcher import Dispatcher
from ._engine import engine_of
from ._errors import Error
from ._limits import Limits, as_limits
from ._model import Model, Source, as_model, require_path
from ._network import Network
from ._options import RunOptions, WaitOptions, as_options
from ._sparse import as_matrix, is_sparse, tensors_of
from ._target import Target, check_target, start_engine

# In the order of plait::Precision.
Precision = Literal["f32", "tf32", "f16", "bf16"]
# In the order of plait::SparseWeights.
SparseWeights = Literal["auto", "never", "always"]


def _choice_number(choice: str, choices: object, what: str) -> int:
    names = get_args(choices)
    if not isinstance(choice, str) or choice not in names:
        raise Error(f"{what} must be one of {', '.join(names)}, not {choice!r}")
    return names.index(choice)


def pass_names() -> list[str]:
    """The passes, in the order in which they run."""
    return _native.pass_names()


def usable_cpus() -> int:
    """The processors in this thread's affinity mask, or fewer if the process's control group has a quota."""
    return _native.usable_cpus()


@dataclasses.dataclass(frozen=True)
class Device:
    """A backend that a network could ask for, or one that was looked for and cannot be used."""

    backend: str
    description: str
    memory_bytes: int
    """Of its own."""
    trouble: str | None
    """Why it cannot be used."""


@dataclasses.dataclass(frozen=True)
class MemoryStatistics:
    """What the host's memory or one device's holds. The fields are read one by one while work goes on."""

    budget: int | None
    used_bytes: int
    """The next six, and what calls have been granted but not yet taken."""
    weight_bytes: int
    loading_bytes: int
    working_bytes: int
    plan_bytes: int
    state_bytes: int
    allocation_bytes: int
    peak_bytes: int
    """The most that `used_bytes` has been."""
    pinned_bytes: int
    """Of the allocations that calls are using now."""
    waiting: int
    """Calls in line for this memory now. The next five count from when the runtime was created."""
    waits: int
    refusals: int
    reclaims: int
    swaps_out: int
    swaps_in: int
    driver_bytes: int
    """All else that is in use on a device, by any program. No budget counts it, or the next."""
    staging_bytes: int
    """The page-locked host memory that allocated handles hold for their copies to and from a device."""


class Runtime:
    """Loads networks, and keeps their memory within budgets. `plait.load` uses `default_runtime()`."""

    def __init__(
        self,
        *,
        target: str | Target | None = None,
        isa: str = "",
        diagnostics: Callable[[str], None] | None = None,
        budgets: Mapping[str, int] | None = None,
        memory_timeout: float = 60,
        idle_handle_lifetime: float = 1,
        cache_folder: Path | None = None,
        plugin_folders: Sequence[Path] = (),
        plugin_options: Mapping[str, str] | None = None,
    ) -> None:
        """`isa` limits cpu's instructions.

        It is "avx512vbmi", "avx512vnni", "avx512", "avxvnni", "avx2", "neondot" or "portable".
        `diagnostics` is told of backends passed over, of fallbacks, and of the graphs of `print_after`.
        `budgets` has the most bytes for each backend, and a call waits `memory_timeout` seconds for room in
        them. A handle that a network borrowed is kept for `idle_handle_lifetime` seconds. Either may be inf.
        cuda keeps its kernels in `cache_folder`, and finds those of `plait precompile` there. Plug-ins are
        looked for in `plugin_folders` and then in the package, and take options such as "cuda.toolkit".

        With a `target`, the runtime lives on a worker of its own in that Ray cluster, and those folders are
        the worker's. The worker ends with the last of the runtime's objects, or with this process.
        """
        check_target(target)
        expect(isa, str, "isa must be a string")
        expect_function(diagnostics, "diagnostics")
        expect(budgets, Mapping | None, "budgets must be a dict from names of backends to bytes")
        expect(plugin_folders, list | tuple, "plugin_folders must be a list of paths")
        expect(plugin_options, Mapping | None, "plugin_options must be a dict from names to strings")
        for key, value in (plugin_options or {}).items():
            expect(value, str, f'option "{as_name(key)}" must be a string')
        # The garbage collector cannot see a cycle through the extension module, which therefore gets
        # a weak reference. Not every callable can have one, but a partial can.
        self._report = None if diagnostics is None else functools.partial(diagnostics)
        settings = (
            isa,
            self._report and weakref.proxy(self._report),
            {
                as_name(name): as_count(size, f'the budget of "{name}"')
                for name, size in (budgets or {}).items()
            },
            as_seconds(memory_timeout, "memory_timeout"),
            as_seconds(idle_handle_lifetime, "idle_handle_lifetime"),
            None if cache_folder is None else as_path(cache_folder),
            [as_path(folder) for folder in plugin_folders],
            dict(plugin_options or {}),
        )
        self._remote = None if target is None else start_engine(target)
        self._native: _native.Runtime = (self._remote or _native).Runtime(*settings)
        self._engine = engine_of(self._native)
        # For `run_async`. A task waits for each request, so a bound on the queue would save little.
        self._dispatcher = Dispatcher(self._native, threads=0, queue_capacity=sys.maxsize)

    def devices(self) -> list[Device]:
        """Every backend, with the devices of each plug-in. This loads the plug-ins and their drivers."""
        return [Device(*fields) for fields in self._native.devices()]

    def load(
        self,
        source: Source,
        backends: Sequence[str] = ("cpu",),
        threads: int = 1,
        *,
        allow_fallback: bool = True,
        precision: Precision = "f32",
        sparse_weights: SparseWeights = "auto",
        cache_weights: bool = False,
        signature: str | None = None,
        limits: Limits | None = None,
        fixed_shapes: Shapes | None = None,
        max_shapes: Shapes | None = None,
        disabled_passes: Sequence[str] = (),
        print_after: Sequence[str] = (),
        memory_timeout: float | None = None,
    ) -> Network:
        """Loads a .plait, ONNX or TFLite model from a path, from bytes or from a `Model`.

        Each node goes to the first of `backends` that takes it, or else to "ref" if `allow_fallback`.
        `threads` share the work of each run: at most `usable_cpus()`, and 0 for that many.
        `precision` is what products of f32 may round their operands to; they still add up in f32.
        `sparse_weights` says which layers skip their zero weights; "auto" is those where that is faster.
        `cache_weights` maps a .plait file's packed weights from the runtime's `cache_folder`, once made.
        `signature` picks one of a TFLite model's entry points, by default the first.
        `limits` are the most that the model may ask for.
        `fixed_shapes` and `max_shapes` fix and bound input sizes; None leaves a size as it is.
        `disabled_passes` and `print_after` take names from `pass_names`, or "all".
        """
        expect(allow_fallback, bool, "allow_fallback must be True or False")
        expect(cache_weights, bool, "cache_weights must be True or False")
        options = self._engine.LoadOptions(
            as_names(backends, "backends"),
            allow_fallback,
            as_named_sizes(fixed_shapes),
            as_named_sizes(max_shapes),
            as_names(disabled_passes, "disabled_passes"),
            as_names(print_after, "print_after"),
            as_count(threads, "threads"),
            as_optional_seconds(memory_timeout, "memory_timeout"),
            _choice_number(precision, Precision, "precision"),
            _choice_number(sparse_weights, SparseWeights, "sparse_weights"),
            cache_weights,
            as_signature(signature),
            as_limits(limits),
        )
        if self._remote:
            model = as_model(source, signature, limits)
            native = self._remote.load(self._native, model, options, bool(signature), as_limits(limits))
        elif isinstance(source, Model):
            native = self._native.load(source._native, options)
        elif isinstance(source, Bytes):
            native = self._native.load_bytes(from_bytes(source), options)
        else:
            native = self._native.load_file(require_path(source), options)
        return Network(native, self._native, self._dispatcher)

    def allocate(self, array: object, backend: str = "cpu", **options: Unpack[WaitOptions]) -> Allocation:
        """Copies an array into a backend's memory. Python's integers are int64, and its floats float32.

        A sparse matrix is checked, keeps its layout, and becomes a tuple of its parts.
        """
        name, settings = as_name(backend), as_options(self._native, options)

        def copy(tensor: RawTensor) -> _native.Allocation:
            return self._engine.allocate(self._native, tensor, name, settings)

        if not is_sparse(array):
            return Allocation(copy(to_raw(as_array(array))))
        matrix = as_matrix(array)
        raw = matrix._raw()
        _native.check_sparse(raw)
        parts = [(copy(tensor), ()) for tensor in tensors_of(raw)]
        return Allocation(self._engine.make_tuple(self._native, parts), {(): matrix.format})

    def make_tuple(self, elements: Sequence[Allocation | Element]) -> Allocation:
        """It shares their tensors, and is released apart from them."""
        expect(elements, Sequence, "the elements must be a list of allocations")
        for element in elements:
            require_own(self._engine, element)
        native = self._engine.make_tuple(self._native, [as_element(element) for element in elements])
        inside = enumerate(map(formats_in, elements))
        return Allocation(native, {(index, *path): of[path] for index, of in inside for path in of})

    def run_chain(
        self,
        steps: Sequence[Step],
        results: Mapping[str, StepOutput] | None = None,
        *,
        release_inputs: bool = False,
        **options: Unpack[RunOptions],
    ) -> dict[str, Allocation]:
        """Checks all the steps, and runs them in order. What they pass on stays on its backend.

        `results` gives names to the outputs that are wanted: by default, all of the last step's.
        `release_inputs` is as for `Network.execute`.
        """
        chain = Chain(self._native, steps, results, release_inputs)
        settings = as_options(self._native, options, *chain.origins)
        return chain.group(
            self._engine.run_chain(self._native, chain.steps, chain.results, release_inputs, settings)
        )

    def memory_statistics(self) -> dict[str, MemoryStatistics]:
        """For "cpu", which stands for the host, and for each backend with memory of its own."""
        return {backend: MemoryStatistics(*fields) for backend, *fields in self._native.memory_statistics()}

    def trim(self) -> int:
        """Frees the working memory and the plans of every idle handle. Returns how many bytes that was."""
        return self._native.trim()


class LoadOptions(TypedDict, total=False):
    allow_fallback: bool
    precision: Precision
    sparse_weights: SparseWeights
    cache_weights: bool
    signature: str | None
    limits: Limits | None
    fixed_shapes: Shapes | None
    max_shapes: Shapes | None
    disabled_passes: Sequence[str]
    print_after: Sequence[str]
    memory_timeout: float | None


# With setdefault, threads that come first together still get the same one.
_default: dict[None, Runtime] = {}
_default_remote: dict[str | Target, Runtime] = {}
_default_remote_lock = threading.Lock()


def default_runtime(target: str | Target | None = None) -> Runtime:
    """The one that `load` uses. It has no budget. That of a target is replaced once its worker is lost."""
    if target is None:
        return _default.get(None) or _default.setdefault(None, Runtime())
    check_target(target)
    with _default_remote_lock:
        runtime = _default_remote.get(target)
        if runtime is None or (runtime._remote and runtime._remote.is_lost):
            runtime = _default_remote[target] = Runtime(target=target)
        return runtime


def devices() -> list[Device]:
    """Those of `default_runtime()`."""
    return default_runtime().devices()


def load(
    source: Source,
    backends: Sequence[str] = ("cpu",),
    threads: int = 1,
    *,
    target: str | Target | None = None,
    **options: Unpack[LoadOptions],
) -> Network:
    """Loads a .plait, ONNX or TFLite model from a path, from bytes or from a `Model`. See `Runtime.load`."""
    return default_runtime(target).load(source, backends, threads, **options)
