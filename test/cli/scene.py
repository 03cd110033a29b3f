"""Tiny models and data for the tests of the command line. Everything is written to the working
directory, which conftest.py makes a new one for each test."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
from onnx.helper import make_node
from PIL import Image
from support import save_model, tidlc

HEIGHT, WIDTH = 8, 12
MEAN, SCALE = [123.5, 110.25, 98.0], [0.017, 0.02, 0.015]
NORMALIZE = {"inDataNorm": 1, "inMean": MEAN, "inScale": SCALE}


def mirror(path="mirror.onnx", shape=(1, 3, HEIGHT, WIDTH)):
    """A model whose output is its input: what the net sees."""
    return save_model(path, [make_node("Identity", ["x"], ["y"])], {"x": shape}, ["y"])


def convolutions(path="model.onnx", shape=(1, 3, HEIGHT, WIDTH), first=()):
    """x -> Conv "one" -> a -> Relu -> b -> Conv "two" -> y, after the nodes `first`."""
    rng = np.random.default_rng(1)
    sizes = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (4, 8, 3, 3)}
    constants = {name: rng.normal(0, 0.2, size).astype("f") for name, size in sizes.items()}
    nodes = [
        *first,
        make_node(
            "Conv", [first[-1].output[0] if first else "x", "w1", "b1"], ["a"], "one", pads=[1] * 4
        ),
        make_node("Relu", ["a"], ["b"]),
        make_node("Conv", ["b", "w2"], ["y"], "two", pads=[1] * 4),
    ]
    return save_model(path, nodes, {"x": shape}, ["y"], constants)


def pair(path="pair.onnx", channels=(3, 3)):
    """Two inputs, left and right, and two outputs: left doubled and right negated."""
    nodes = [
        make_node("Conv", ["left", "two"], ["twice"]),
        make_node("Conv", ["right", "minus_one"], ["minus"]),
    ]
    left, right = (np.eye(c, dtype="f")[..., None, None] for c in channels)
    shapes = {name: (1, c, HEIGHT, WIDTH) for name, c in zip(["left", "right"], channels)}
    return save_model(
        path, nodes, shapes, ["twice", "minus"], {"two": 2 * left, "minus_one": -right}
    )


def reference(model, x):
    session = onnxruntime.InferenceSession(model)
    return np.concatenate([session.run(None, {"x": item[None].astype("f")})[0] for item in x])


def photo(path, width=WIDTH, height=HEIGHT, seed=0):
    """Writes smooth colours, and returns them as [H, W, 3]."""
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), "B")
    image = Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path)
    return np.asarray(image)


def photos(count, folder="images"):
    """Writes folder/K.png, and returns them as [N, 3, H, W]."""
    return np.concatenate([planar(photo(f"{folder}/{k}.png", seed=k)) for k in range(count)])


def planar(pixels):
    return pixels.transpose(2, 0, 1)[None]


def normalized(x):
    return (x - np.reshape(MEAN, (3, 1, 1))) * np.reshape(SCALE, (3, 1, 1))


def net(source, *args, path="net.bin", **options):
    """Imports, and returns the net's path."""
    tidlc("import", source, *args, outputNetFile=path, **options)
    return Path(path)


def float_net(source, *args, **options):
    return net(source, *args, numParamBits=32, **options)


def summary(source, *args, **options):
    return json.loads(
        tidlc("import", source, *args, "--json", outputNetFile="net.bin", **options).stdout
    )


def says(message, *parts):
    for part in parts:
        assert str(part) in message
