"""Draws shapes, trains the demo's network on them, and writes shapes.onnx and images/.

Needs torch, onnx, numpy and Pillow. It takes about a minute on one core.
"""

import math
import random
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn

HERE = Path(__file__).parent
CLASSES = ["circle", "square", "triangle", "star", "cross", "ring"]
SIDE, DRAWN_SIDE = 32, 64
MEAN, DEVIATION = 128.0, 64.0
TRAINING, HELD_OUT, CALIBRATION = 9000, 1200, 24
EPOCHS, BATCH = 8, 64


def outline(name: str) -> list[tuple[float, float]]:
    """Corners, as angles and distances from the centre."""
    if name == "cross":
        arm = [(-0.28, 1.0), (0.28, 1.0), (math.pi / 4, 0.39)]
        return [(angle + k * math.pi / 2, far) for k in range(4) for angle, far in arm]
    corners = {"square": 4, "triangle": 3, "star": 10}.get(name, 40)
    dented = name == "star"
    return [(k * math.tau / corners, 0.42 if dented and k % 2 else 1.0) for k in range(corners)]


def draw(name: str, rng: random.Random) -> Image.Image:
    """One shape of any colour, size, place and angle, among some clutter."""

    def colour() -> tuple[int, int, int]:
        return rng.randrange(256), rng.randrange(256), rng.randrange(256)

    paper = ink = colour()
    while math.dist(paper, ink) < 120:
        ink = colour()
    side = 2 * DRAWN_SIDE
    image = Image.new("RGB", (side, side), paper)
    pen = ImageDraw.Draw(image)
    for _ in range(3):
        pen.line([rng.uniform(0, side) for _ in range(4)], colour(), 2)
    radius, turn = rng.uniform(0.28, 0.45) * side, rng.uniform(0, math.tau)
    x, y = (rng.uniform(radius, side - radius) for _ in range(2))
    for size, fill in [(radius, ink), (0.6 * radius, paper)][: 1 + (name == "ring")]:
        corners = [(angle + turn, far * size) for angle, far in outline(name)]
        pen.polygon([(x + r * math.cos(a), y + r * math.sin(a)) for a, r in corners], fill)
    return image.reduce(2)


def examples(count: int, rng: random.Random) -> tuple[torch.Tensor, torch.Tensor]:
    labels = [i % len(CLASSES) for i in range(count)]
    images = [draw(CLASSES[k], rng).resize((SIDE, SIDE), Image.Resampling.BILINEAR) for k in labels]
    pixels = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)
    return (pixels - MEAN) / DEVIATION, torch.tensor(labels)


def block(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


def network() -> nn.Module:
    return nn.Sequential(
        block(3, 16, 3),
        block(16, 32, 3, stride=2),
        block(32, 32, 3, stride=2),
        block(32, 32, 3, groups=32),
        block(32, 64, 1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, len(CLASSES)),
    )


def train(model: nn.Module, x: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    steps = EPOCHS * math.ceil(len(x) / BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[batch]), labels[batch]).backward()
            optimizer.step()
            schedule.step()
    model.eval()


def write_images(folder: Path, count: int, rng: random.Random) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for i in range(count):
        name = CLASSES[i % len(CLASSES)]
        draw(name, rng).save(folder / f"{name}_{i // len(CLASSES)}.jpg", quality=90)


def main() -> None:
    rng = random.Random(0)
    torch.manual_seed(0)
    model = network()
    train(model, *examples(TRAINING, rng))
    x, labels = examples(HELD_OUT, rng)
    print(f"{(model(x).argmax(1) == labels).float().mean():.1%} right on {HELD_OUT} new images")
    torch.onnx.export(
        nn.Sequential(model, nn.Softmax(1)).eval(),
        (x[:1],),
        HERE / "shapes.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        opset_version=17,
        dynamo=False,
    )
    write_images(HERE / "images/calibration", CALIBRATION, rng)
    write_images(HERE / "images/new", len(CLASSES), rng)
    (HERE / "labels.txt").write_text("\n".join(CLASSES) + "\n")


if __name__ == "__main__":
    main()
