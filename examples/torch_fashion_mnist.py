"""Trains a small PyTorch CNN on Fashion-MNIST with two workers, and tests the weights back in PyTorch.

    python examples/torch_fashion_mnist.py [FOLDER]

FOLDER holds the data set's four .gz files. By default it is where Debian's dataset-fashion-mnist puts them.
"""

import gzip
import sys
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

import bivy


def read(folder: Path, part: str) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    images = gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 1, 28, 28).copy()
    return pixels, np.frombuffer(labels, np.uint8, offset=8).astype(np.int64)


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(self.block(1, 16), self.block(16, 32), nn.Flatten())
        self.head = nn.Sequential(nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10))

    @staticmethod
    def block(inputs: int, outputs: int) -> nn.Module:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return nn.Sequential(convolution, nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU())

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(image / 255))


def main() -> None:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist")
    images, classes = read(folder, "train")
    torch.manual_seed(0)
    net = Net()

    model = bivy.from_torch(net, inputs={"image": images[:8]}, target=classes[:8], loss=nn.CrossEntropyLoss())
    data = {"image": images, "class": classes}
    run = bivy.train(data, label="class", model=model, workers=2, epochs=3, batch=128, lr=0.003, schedule="cosine")
    run.load_into(net)

    test_images, test_classes = read(folder, "t10k")
    with torch.no_grad():
        guesses = torch.cat([net.eval()(part).argmax(1) for part in torch.from_numpy(test_images).split(500)])
    print(f"test accuracy: {np.mean(guesses.numpy() == test_classes):.4f}")


if __name__ == "__main__":
    main()
