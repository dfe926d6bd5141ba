"""Measures a handle's working memory against the model's live tensors, and what Free() gives back.

The peak of live bytes comes from the ONNX file alone: its nodes run in file order, and each tensor lives from
the node that makes it to the last that reads it. Weights, and all that depends on them alone, are left out.
A handle's memory does not hold the graph's inputs and outputs, so the target is set against the peak without
them, which is the smaller.
"""

import argparse
import sys
from pathlib import Path

import driver
import onnx
from cases import Tensors, large_cases, select
from peer import Peer

WORKING_TARGET = 1.25
MIB = 1 << 20
RESIDENT_TARGET = 2 * MIB
THREADS = 16


def tensor_sizes(model: onnx.ModelProto, inputs: Tensors) -> dict[str, int]:
    """The bytes of each tensor that depends on the inputs, from a run with every one of them as an output."""
    varying = set(inputs)
    for node in model.graph.node:
        if varying.intersection(node.input):
            varying.update(filter(None, node.output))
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    del probe.graph.output[:]
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in varying.difference(inputs))
    tensors = Peer(probe.SerializeToString(), optimized=False).call(inputs) | inputs
    return {name: array.nbytes for name, array in tensors.items()}


def peak_live_bytes(graph: onnx.GraphProto, sizes: dict[str, int]) -> int:
    first = {name: step for step, node in enumerate(graph.node) for name in node.output}
    last = {name: step for step, node in enumerate(graph.node) for name in (*node.input, *node.output)}
    last |= {output.name: len(graph.node) for output in graph.output}
    return max(
        sum(size for name, size in sizes.items() if first.get(name, 0) <= step <= last.get(name, 0))
        for step in range(len(graph.node))
    )


def peaks(path: Path, inputs: Tensors) -> tuple[int, int]:
    """Without the graph's inputs and outputs, and with them."""
    model = onnx.load(path)
    sizes = tensor_sizes(model, inputs)
    ports = {*inputs, *(output.name for output in model.graph.output)}
    inner = {name: size for name, size in sizes.items() if name not in ports}
    return peak_live_bytes(model.graph, inner), peak_live_bytes(model.graph, sizes)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", help="parts of the names of the models to run; all by default")
    cases = select(large_cases(), parser.parse_args().models)
    print(
        f"MiB; the ratio may be {WORKING_TARGET}, and the resident size may grow by {RESIDENT_TARGET // MIB}"
    )
    headings = ["working", "live peak", "with i/o", "ratio", "plan"]
    headings += ["1 freed", f"{THREADS} held", f"{THREADS} freed", "growth"]
    print(f"{'model':10}" + "".join(f"{heading:>10}" for heading in headings))
    missed = False
    for case in cases:
        inner_peak, whole_peak = peaks(case.model, case.calls[0])
        with driver.load(case.model) as network:
            used = network.memory(case.calls[0], THREADS)
        ratio = used["working"] / inner_peak
        growth = used["all_freed"] - used["one_freed"]
        holds = ratio <= WORKING_TARGET and growth <= RESIDENT_TARGET
        missed |= not holds
        planned = [size / MIB for size in (used["working"], inner_peak, whole_peak)]
        resident = [size / MIB for size in (used["one_freed"], used["all_held"], used["all_freed"], growth)]
        row = "".join(f"{figure:10.2f}" for figure in (*planned, ratio, used["plan"] / MIB, *resident))
        print(f"{case.name:10}{row}", "" if holds else " MISSED", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
