"""Greedy text generation with distilgpt2. Its key-value cache is state in the handle.

    pip install . huggingface_hub tokenizers
    bench/run exported distilgpt2.dynamo    # exports distilbert/distilgpt2
    python samples/generate_text.py ~/.cache/plait/models/distilgpt2.dynamo/model.onnx "The river runs"

The model takes `input_ids`, `attention_mask`, `position_ids` and then the cache, as tensors of
[batch, heads, past, size]. It gives the logits and then the longer cache, in the same order.
"""

import argparse
import itertools
from collections.abc import Iterator

import numpy as np

import plait

REPOSITORY = "distilbert/distilgpt2"
CONTEXT = 1024


def generate(network: plait.Network, prompt: list[int]) -> Iterator[int]:
    """The likeliest token after the prompt, again and again."""
    cache, (logits, *longer) = network.inputs[3:], network.outputs
    with network.create_handle() as handle:
        handle.bind_state(
            {past.name: present.name for past, present in zip(cache, longer, strict=True)},
            shapes={past.name: (1, past.shape[1], 0, past.shape[3]) for past in cache if past.shape},
        )
        new, seen = prompt, 0
        while True:
            inputs = {
                "input_ids": [new],
                "attention_mask": np.ones((1, seen + len(new)), np.int64),
                "position_ids": [range(seen, seen + len(new))],
            }
            token = int(handle.run(inputs)[logits.name][0, -1].argmax())
            yield token
            new, seen = [token], seen + len(new)


def main() -> None:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description="Continues a text.")
    parser.add_argument("model")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add")
    arguments = parser.parse_args()

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    prompt = tokenizer.encode(arguments.prompt).ids
    if not 0 < len(prompt) <= len(prompt) + arguments.tokens <= CONTEXT:
        parser.error(f"the prompt must have a token, and the whole text at most {CONTEXT}")
    tokens = itertools.islice(generate(plait.load(arguments.model, threads=0), prompt), arguments.tokens)
    print(tokenizer.decode([*prompt, *tokens]))


if __name__ == "__main__":
    main()
