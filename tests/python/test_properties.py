"""Random graphs: cpu with passes, ref without them and onnx.reference must agree, on poisoned memory.

PLAIT_SEEDS sets how many graphs are tried.
"""

import os
from collections import Counter

import numpy as np
import pytest
from oracles import assert_same, poisoned_buffer
from random_graphs import RandomGraph

import plait

SEEDS = range(int(os.environ.get("PLAIT_SEEDS", "400")))
# For shapes that depend on data, of which the plan knows only the first part.
SPARE_BYTES = 1 << 22


def run_poisoned(network, feed):
    handle = network.create_handle()
    required = handle.required_memory({name: value.shape for name, value in feed.items()})
    handle.use_buffer(
        poisoned_buffer(sum(required.bytes.values()) + (SPARE_BYTES if required.data_dependent_node else 0))
    )
    return handle.run(feed)


@pytest.mark.parametrize("seed", SEEDS)
def test_backends_agree_with_the_oracle(seed):
    graph = RandomGraph(seed)
    model = plait.Model(graph.model().SerializeToString())
    tuned = run_poisoned(plait.load(model), graph.feed)
    plain = run_poisoned(plait.load(model, ["ref"], disabled_passes=["all"]), graph.feed)
    # Rounding in the largest value on the way survives in any that follows.
    rounding = 4e-6 * max(1, *(np.abs(tensor.value).max(initial=0) for tensor in graph.pool))
    for output in graph.outputs:
        assert_same(plain[output.name], output.value, 1e-4, rounding, f"ref, {output.name}")
        assert_same(tuned[output.name], output.value, 1e-4, rounding, f"cpu, {output.name}")
        assert_same(tuned[output.name], plain[output.name], 1e-4, rounding, f"cpu and ref, {output.name}")


def test_the_graphs_reach_fusions_near_misses_and_edges():
    seen = Counter()
    for seed in range(200):
        graph = RandomGraph(seed)
        seen.update(workload.op for workload in plait.load(graph.model().SerializeToString()).workloads)
        seen["empty"] += any(output.value.size == 0 for output in graph.outputs)
        seen["repeated"] += len({output.name for output in graph.outputs}) < len(graph.outputs)
    fused = ["LayerNorm", "Gelu", "Swish", "HardSwish", "MatMul+Bias", "Conv+Bias+Relu"]
    missed = ["Pow", "Erf", "Sigmoid", "HardSigmoid"]
    assert [kind for kind in (*fused, *missed, "If", "empty", "repeated") if not seen[kind]] == []
