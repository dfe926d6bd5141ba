"""One graph from a uint8 camera frame of any size, through a detector, to the classes of 0 to 32 crops.

    pip install . pillow
    python samples/camera_pipeline.py DETECTOR.onnx CLASSIFIER.onnx photo.jpg

The detector is of UltraFace's kind: from [1, 3, height, width] to `scores` [1, candidates, 2], whose second
column is the object's, and `boxes` [1, candidates, 4], as corners from 0 to 1. The classifier is of
ImageNet's kind, with a batch of any size.
"""

import argparse

import numpy as np

import plait
from plait import GraphBuilder, Model, Value

MOST_CROPS = 32
MOST_OVERLAP = 0.3
CROP_SIDE = 224
DETECTOR_MEAN, DETECTOR_SCALE = 127, 1 / 128
IMAGENET_MEAN, IMAGENET_DEVIATION = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]


def channels_first(graph: GraphBuilder, pictures: Value) -> Value:
    """This costs nothing: it cancels with the transpose that the model's first convolution begins with."""
    return graph.op("Transpose", pictures, perm=[0, 3, 1, 2])


def picture_size(model: Model) -> list[int]:
    return [size or CROP_SIDE for size in (model.inputs[0].shape or (None,) * 4)[2:]]


def detect(graph: GraphBuilder, detector: Model, pixels: Value, threshold: Value) -> tuple[Value, Value]:
    """The boxes and their scores, best first. How many there are depends on the frame."""
    small = graph.op("Resize", pixels, None, picture_size(detector), [1, 2], mode="linear")
    picture = channels_first(graph, (small - DETECTOR_MEAN) * DETECTOR_SCALE)
    found = graph.inline(detector, {detector.inputs[0].name: picture}, ["boxes", "scores"])
    scores = graph.op("Reshape", graph.op("Gather", found["scores"], 1, axis=2), [1, 1, -1])
    # The best boxes, and then -1 up to the count.
    ranked = graph.op("NonMaxSuppression", found["boxes"], scores, [MOST_CROPS], MOST_OVERLAP, threshold)
    ranked = graph.op("Reshape", ranked, [-1])
    count = graph.op("ReduceSum", graph.op("Cast", ranked >= 0, to=np.int64))
    kept = graph.op("Slice", ranked, [0], count, [0])
    boxes = graph.op("Gather", graph.op("Squeeze", found["boxes"], [0]), kept)
    return graph.op("Clip", boxes, alpha=0, beta=1), graph.op(
        "Gather", graph.op("Reshape", scores, [-1]), kept
    )


def classify(graph: GraphBuilder, classifier: Model, pixels: Value, boxes: Value) -> Value:
    """The best class of each box."""
    count = graph.op("Gather", graph.op("Shape", boxes), [0])

    def run_classifier() -> list[Value]:
        height, width = picture_size(classifier)
        frames = graph.op("Expand", 0, count)
        crops = graph.op("RoiPool", pixels, boxes, frames, height=height, width=width, half_pixel=1)
        batch = channels_first(graph, (crops - IMAGENET_MEAN) / IMAGENET_DEVIATION)
        [scores, *_] = graph.inline(classifier, {classifier.inputs[0].name: batch}).values()
        return [graph.op("Squeeze", graph.node("TopK", scores, [1])[1], [1])]

    # Many classifiers flatten with a size of -1, which means nothing for an empty batch.
    return graph.if_(count > 0, run_classifier, lambda: [np.zeros(0, np.int64)])[0]


def pipeline(detector: Model, classifier: Model) -> Model:
    """From `frame`, RGB [height, width, 3], and `threshold` to `boxes` in pixels, `scores` and `classes`."""
    graph = GraphBuilder("camera pipeline")
    frame = graph.input("frame", np.uint8, [None, None, 3])
    pixels = graph.op("Unsqueeze", graph.op("Cast", frame, to=np.float32), [0])
    boxes, scores = detect(graph, detector, pixels, graph.input("threshold", np.float32, []))
    boxes *= graph.op("Cast", graph.op("Gather", graph.op("Shape", frame), [1, 0, 1, 0]), to=np.float32)
    graph.output("boxes", boxes)
    graph.output("scores", scores)
    graph.output("classes", classify(graph, classifier, pixels, boxes))
    return graph.build()


def main() -> None:
    from PIL import Image

    parser = argparse.ArgumentParser(description="Prints each box that is found, with its score and class.")
    parser.add_argument("detector")
    parser.add_argument("classifier")
    parser.add_argument("pictures", nargs="+")
    parser.add_argument("--threshold", type=float, default=0.7, help="the least score of a box")
    arguments = parser.parse_args()

    network = plait.load(pipeline(Model(arguments.detector), Model(arguments.classifier)))
    with network.create_handle() as handle:
        for path in arguments.pictures:
            frame = np.asarray(Image.open(path).convert("RGB"))
            found = handle.run({"frame": frame, "threshold": arguments.threshold})
            print(f"{path}: {len(found['boxes'])} found")
            for box, score, label in zip(found["boxes"], found["scores"], found["classes"], strict=True):
                print(f"  {box.round().astype(int)}  score {score:.2f}  class {label}")


if __name__ == "__main__":
    main()
