"""Hugging Face models, as PyTorch's two exporters write them. Each is exported once, into the cache."""

import dataclasses
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from cache import models_folder
from cases import Tensors

EXPORTERS = ("torchscript", "dynamo")

# PyTorch and transformers are imported where they are used: they take seconds to load, and most runs find
# everything in the cache.


@dataclasses.dataclass(frozen=True)
class Export:
    name: str
    source: str
    architecture: str
    """The class in transformers."""
    forward: Callable[..., tuple[Any, ...]]
    """From the network and the inputs, in order, to the outputs."""
    axes: dict[str, dict[int, str]]
    """For each input, the names of its dynamic axes."""
    calls: Callable[[np.random.Generator], list[Tensors]]
    """Inputs of several shapes. The first is also the exporters' example."""


def tokens(random: np.random.Generator, batch: int, length: int) -> Any:
    return random.integers(100, 30000, (batch, length))


def padded_mask(batch: int, length: int) -> Any:
    mask = np.ones((batch, length), np.int64)
    mask[1:, -1] = 0
    return mask


def noise(random: np.random.Generator, *shape: int) -> Any:
    return random.standard_normal(shape, np.float32)


GPT2_CACHE = [f"past.{layer}.{part}" for layer in range(6) for part in ("key", "value")]


def gpt2_step(network: Any, ids: Any, mask: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
    from transformers import DynamicCache

    cache = DynamicCache()
    for layer in range(len(past) // 2):
        cache.update(past[2 * layer], past[2 * layer + 1], layer)
    result = network(ids, attention_mask=mask, position_ids=positions, past_key_values=cache, use_cache=True)
    return result.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def gpt2_calls(random: np.random.Generator) -> list[Tensors]:
    return [
        {
            "input_ids": tokens(random, batch, new),
            "attention_mask": np.ones((batch, past + new), np.int64),
            "position_ids": np.tile(np.arange(past, past + new), (batch, 1)),
            **{name: noise(random, batch, 12, past, 64) for name in GPT2_CACHE},
        }
        for batch, past, new in ((2, 5, 3), (1, 0, 9), (1, 9, 1), (3, 40, 1))
    ]


def t5_calls(random: np.random.Generator) -> list[Tensors]:
    return [
        {
            "input_ids": tokens(random, batch, length),
            "attention_mask": padded_mask(batch, length),
            "decoder_input_ids": tokens(random, batch, decoded),
        }
        for batch, length, decoded in ((2, 9, 4), (1, 150, 1), (3, 20, 12))
    ]


def whisper_decode(network: Any, ids: Any, encoded: Any) -> tuple[Any, ...]:
    # Without a mask, transformers looks for packed sequences, in a way that TorchScript cannot export.
    result = network(
        decoder_input_ids=ids, decoder_attention_mask=ids >= 0, encoder_outputs=(encoded,), use_cache=False
    )
    return (result.logits,)


def detr_forward(network: Any, pixels: Any) -> tuple[Any, ...]:
    result = network(pixels)
    return result.logits, result.pred_boxes


BATCH = {0: "batch"}

EXPORTS = [
    Export(
        "distilgpt2",
        "distilbert/distilgpt2",
        "GPT2LMHeadModel",
        gpt2_step,
        {
            "input_ids": {**BATCH, 1: "new"},
            "attention_mask": {**BATCH, 1: "total"},
            "position_ids": {**BATCH, 1: "new"},
            **{name: {**BATCH, 2: "past"} for name in GPT2_CACHE},
        },
        gpt2_calls,
    ),
    Export(
        "vit",
        "google/vit-base-patch16-224",
        "ViTForImageClassification",
        lambda network, pixels: (network(pixels).logits,),
        {"pixel_values": BATCH},
        lambda random: [{"pixel_values": noise(random, batch, 3, 224, 224)} for batch in (2, 1)],
    ),
    Export(
        "whisper_encoder",
        "openai/whisper-tiny",
        "WhisperForConditionalGeneration",
        lambda network, features: (network.model.encoder(features).last_hidden_state,),
        {"input_features": BATCH},
        lambda random: [{"input_features": noise(random, batch, 80, 3000)} for batch in (2, 1)],
    ),
    Export(
        "whisper_decoder",
        "openai/whisper-tiny",
        "WhisperForConditionalGeneration",
        whisper_decode,
        {"input_ids": {**BATCH, 1: "length"}, "encoded": BATCH},
        lambda random: [
            {"input_ids": tokens(random, batch, length), "encoded": noise(random, batch, 1500, 384)}
            for batch, length in ((2, 4), (1, 1), (1, 30))
        ],
    ),
    Export(
        "t5",
        "google-t5/t5-small",
        "T5ForConditionalGeneration",
        lambda network, ids, mask, decoded: (
            network(ids, attention_mask=mask, decoder_input_ids=decoded, use_cache=False).logits,
        ),
        {
            "input_ids": {**BATCH, 1: "length"},
            "attention_mask": {**BATCH, 1: "length"},
            "decoder_input_ids": {**BATCH, 1: "decoded"},
        },
        t5_calls,
    ),
    Export(
        "detr",
        "facebook/detr-resnet-50",
        "DetrForObjectDetection",
        detr_forward,
        {"pixel_values": {**BATCH, 2: "height", 3: "width"}},
        lambda random: [
            {"pixel_values": noise(random, *shape)} for shape in ((2, 3, 256, 320), (1, 3, 427, 300))
        ],
    ),
]


def calls_of(export: Export) -> list[Tensors]:
    return export.calls(np.random.default_rng(0))


def exported(export: Export, exporter: str) -> Path:
    """The ONNX file. Its folder appears whole or not at all."""
    folder = models_folder() / f"{export.name}.{exporter}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            unfinished = Path(scratch) / "export"
            unfinished.mkdir()
            write(export, exporter, unfinished / "model.onnx")
            unfinished.replace(folder)
    return folder / "model.onnx"


def write(export: Export, exporter: str, path: Path) -> None:
    import torch
    import transformers

    class Wrapper(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.network = getattr(transformers, export.architecture).from_pretrained(export.source)

        def forward(self, *inputs: Any) -> tuple[Any, ...]:
            return export.forward(self.network, *inputs)

    example = calls_of(export)[0]
    options: dict[str, Any] = {"dynamo": False, "dynamic_axes": export.axes, "opset_version": 17}
    if exporter == "dynamo":
        shapes = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in export.axes.values())
        options = {"dynamo": True, "dynamic_shapes": (shapes,), "verbose": False}
    arguments = tuple(torch.from_numpy(array) for array in example.values())
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(Wrapper().eval(), arguments, path, input_names=list(example), **options)
