"""Speech to text with Whisper's encoder and decoder in one chain. The encoded audio never comes to Python.

    pip install . transformers
    bench/run exported whisper_encoder.dynamo whisper_decoder.dynamo    # exports openai/whisper-tiny
    python samples/two_model_chain.py ~/.cache/plait/models/whisper_{en,de}coder.dynamo/model.onnx speech.wav

The recording is mono, of 16 bits and at 16 kHz. Its first 30 seconds count.
"""

import argparse

import numpy as np
from audio_streams import RATE, read_wave
from numpy.typing import NDArray

import plait

REPOSITORY = "openai/whisper-tiny"
MOST_TOKENS = 224


def transcribe(
    runtime: plait.Runtime,
    encoder: plait.Network,
    decoder: plait.Network,
    features: NDArray[np.float32],
    prompt: list[int],
    end: int,
) -> list[int]:
    """The likeliest token after the prompt, again and again, up to `end`."""
    [encoded], [logits] = encoder.outputs, decoder.outputs
    encode = plait.Step(encoder, {"input_features": features})
    decode = plait.Step(decoder, {"input_ids": [prompt], "encoded": encode[encoded.name]})
    outputs = runtime.run_chain(
        [encode, decode], {"audio": encode[encoded.name], logits.name: decode[logits.name]}
    )

    tokens: list[int] = []
    with outputs["audio"] as audio:  # It stays on the backend for the later tokens.
        while (token := int(outputs[logits.name].read()[0, -1].argmax())) != end and len(
            tokens
        ) < MOST_TOKENS:
            tokens.append(token)
            outputs = decoder.execute({"input_ids": [prompt + tokens], "encoded": audio})
    return tokens


def main() -> None:
    from transformers import WhisperProcessor

    parser = argparse.ArgumentParser(description="Prints what is said in a recording.")
    parser.add_argument("encoder")
    parser.add_argument("decoder")
    parser.add_argument("recording")
    parser.add_argument("--language", default="en")
    arguments = parser.parse_args()

    processor = WhisperProcessor.from_pretrained(REPOSITORY, language=arguments.language, task="transcribe")
    features = processor(
        read_wave(arguments.recording), sampling_rate=RATE, return_tensors="np"
    ).input_features
    tokenizer, runtime = processor.tokenizer, plait.Runtime()
    encoder, decoder = (runtime.load(path, threads=0) for path in (arguments.encoder, arguments.decoder))
    tokens = transcribe(runtime, encoder, decoder, features, tokenizer.prefix_tokens, tokenizer.eos_token_id)
    print(tokenizer.decode(tokens, clean_up_tokenization_spaces=False).strip())


if __name__ == "__main__":
    main()
