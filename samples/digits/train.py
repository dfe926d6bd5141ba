"""Trains the demo's model, and writes it and a few held-out inputs beside this script.

Needs numpy, scikit-learn, torch and onnx. README.md credits the data.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from torch import nn

FOLDER = Path(__file__).parent
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
MOST_INK = 16
# The last part of the file is held out whole. Neighbouring samples resemble each other, so a random split
# would flatter the model.
HELD_OUT = 360
SHOWN = 8
EPOCHS = 60
BATCH = 64


def make_network() -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]

    return nn.Sequential(
        *block(1, 32),
        *block(32, 32),
        nn.MaxPool2d(2),
        *block(32, 48),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(48 * 2 * 2, len(NAMES)),
    )


def jitter(images: torch.Tensor) -> torch.Tensor:
    """Moves, stretches and slants each image a little."""
    transforms = torch.eye(2, 3) + 0.08 * torch.randn(len(images), 2, 3)
    grid = nn.functional.affine_grid(transforms, list(images.shape), align_corners=False)
    return nn.functional.grid_sample(images, grid, align_corners=False)


def train(network: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            inputs = jitter(images[batch]) if torch.rand(()) < 0.5 else images[batch]
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(inputs), labels[batch]).backward()
            optimizer.step()
        schedule.step()
    network.eval()


def export(network: nn.Module, path: Path) -> None:
    torch.onnx.export(
        nn.Sequential(network, nn.Softmax(dim=1)).eval(),
        (torch.zeros(1, 1, 8, 8),),
        path,
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"labels": "\n".join(NAMES)})
    onnx.save(model, path)


def draw(images: NDArray[np.float32], labels: NDArray[np.int64]) -> str:
    """The images side by side as text, over their true labels."""
    shades = " .:+#"
    levels = np.rint(images[:, 0] * (len(shades) - 1)).astype(int)
    rows = [["".join(shades[level] for level in image[row]) for image in levels] for row in range(8)]
    rows.append([NAMES[label].center(8) for label in labels])
    return "".join(("  " + " ".join(row)).rstrip() + "\n" for row in rows)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    images = (digits.images[:, None] / MOST_INK).astype(np.float32)
    labels = digits.target.astype(np.int64)

    network = make_network()
    train(network, torch.from_numpy(images[:-HELD_OUT]), torch.from_numpy(labels[:-HELD_OUT]))
    export(network, FOLDER / "digits.onnx")

    images, labels = images[-HELD_OUT:], labels[-HELD_OUT:]
    right = int((network(torch.from_numpy(images)).argmax(dim=1).numpy() == labels).sum())
    print(f"{right} of {HELD_OUT} held-out digits are right ({right / HELD_OUT:.1%})")
    np.save(FOLDER / "held_out.npy", images[:SHOWN])
    (FOLDER / "held_out.txt").write_text(draw(images[:SHOWN], labels[:SHOWN]))


if __name__ == "__main__":
    main()
