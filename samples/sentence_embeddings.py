"""MiniLM with mean pooling and normalisation in its graph, which gives a unit vector for each sentence.

pip install . huggingface_hub tokenizers
python samples/sentence_embeddings.py "A cat sits on the mat." "A kitten is on a rug." "Stocks fell today."
"""

import argparse

import numpy as np

import plait

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
LONGEST = 256


def with_pooling(encoder: plait.Model) -> plait.Model:
    """From `input_ids` and `attention_mask` to `embeddings`."""
    graph = plait.GraphBuilder("sentence embeddings")
    ids = graph.input("input_ids", np.int64, [None, None])
    mask = graph.input("attention_mask", np.int64, [None, None])
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}
    tokens = graph.inline(encoder, inputs, ["last_hidden_state"])["last_hidden_state"]

    weights = graph.op("Unsqueeze", graph.op("Cast", mask, to=np.float32), [1])
    count = graph.op("Max", graph.op("ReduceSum", weights, [2]), 1.0)
    mean = graph.op("Squeeze", weights @ tokens / count, [1])
    length = graph.op("Sqrt", graph.op("ReduceSum", mean * mean, [1]))
    graph.output("embeddings", mean / graph.op("Max", length, 1e-12))
    return graph.build()


def main() -> None:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description="Prints how like the first sentence each one is.")
    parser.add_argument("sentences", nargs="+")
    parser.add_argument("--save", metavar="FILE", help="also write the whole graph as a .plait file")
    arguments = parser.parse_args()

    model = with_pooling(plait.Model(hf_hub_download(REPOSITORY, "onnx/model.onnx")))
    if arguments.save:
        plait.convert(model, arguments.save)

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(LONGEST)
    batch = tokenizer.encode_batch(arguments.sentences)
    inputs = {
        "input_ids": [row.ids for row in batch],
        "attention_mask": [row.attention_mask for row in batch],
    }
    with plait.load(model).create_handle() as handle:
        embeddings = handle.run(inputs)["embeddings"]
    for sentence, similarity in zip(arguments.sentences, embeddings @ embeddings[0], strict=True):
        print(f"{similarity:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
