"""The graphs of the Python samples, around small models whose answers can be worked out by hand."""

import os
from pathlib import Path

import numpy as np
import pytest
from camera_pipeline import pipeline
from oracles import assert_same, parse
from sentence_embeddings import with_pooling

import plait

f32 = np.float32


def test_pooling_leaves_the_padding_out():
    table = np.random.default_rng(0).normal(size=(10, 6)).astype(f32)
    encoder = plait.GraphBuilder()
    ids, _, types = (
        encoder.input(name, np.int64, [None, None])
        for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    encoder.output("last_hidden_state", encoder.op("Gather", table, ids + types))
    handle = plait.load(with_pooling(encoder.build())).create_handle()
    inputs = {
        "input_ids": [[1, 2, 3], [4, 9, 9], [9, 9, 9]],
        "attention_mask": [[1, 1, 1], [1, 0, 0], [0, 0, 0]],
    }
    means = np.stack([table[1:4].mean(0), table[4]])
    expected = np.concatenate([means / np.linalg.norm(means, axis=1, keepdims=True), np.zeros((1, 6), f32)])
    assert_same(handle.run(inputs)["embeddings"], expected)


def tile_detector():
    """Finds each of 8 by 8 tiles, and scores it by its brightest channel."""
    graph = plait.GraphBuilder()
    picture = graph.input("picture", f32, [1, 3, 8, 8])
    score = graph.op("Reshape", graph.op("ReduceMax", picture, [1]), [1, 64, 1])
    graph.output("scores", graph.op("Concat", 1 - score, score, axis=2))
    graph.output("boxes", f32([[[x, y, x + 1, y + 1] for y in range(8) for x in range(8)]]) / 8)
    return graph.build()


# Names the strongest channel. Like many real ones, it cannot take an empty batch.
COLOUR_CLASSIFIER = parse("""g (float[N, 3, 4, 4] x) => (float[] y) <int64[2] flat = {0, -1}> {
    mean = GlobalAveragePool(x)  y = Reshape(mean, flat)
}""").SerializeToString()


def test_the_camera_pipeline_classifies_from_0_to_32_crops_on_one_handle():
    handle = plait.load(pipeline(tile_detector(), plait.Model(COLOUR_CLASSIFIER))).create_handle()
    for lit, (height, width) in (
        (0, (8, 8)),
        (1, (6, 10)),
        (40, (12, 6)),
        (0, (6, 6)),
        (32, (6, 6)),
        (5, (10, 10)),
    ):
        tiles = np.zeros((64, 3), np.uint8)
        tiles[np.arange(lit), np.arange(lit) % 3] = 255 - np.arange(lit)
        frame = tiles.reshape(8, 8, 3).repeat(height, 0).repeat(width, 1)
        kept = np.arange(min(lit, 32))
        corners = np.stack([kept % 8, kept // 8, kept % 8 + 1, kept // 8 + 1], 1) * [
            width,
            height,
            width,
            height,
        ]
        found = handle.run({"frame": frame, "threshold": 0.5})
        assert_same(list(found.values()), [f32(corners), f32(1 - kept / 128), kept % 3])


@pytest.mark.skipif("PLAIT_MODELS" not in os.environ, reason="skipped: PLAIT_MODELS is not set")
def test_the_camera_pipeline_takes_published_models():
    models = [
        plait.Model(Path(os.environ["PLAIT_MODELS"]) / name)
        for name in ("ultraface_rfb320.onnx", "ppocr_cls.onnx")
    ]
    handle = plait.load(pipeline(*models)).create_handle()
    frame = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
    assert [len(handle.run({"frame": frame, "threshold": least})["classes"]) for least in (0.9, 0)] == [0, 32]
