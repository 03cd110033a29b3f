"""Small and large models that the kernels were not tuned on, with seeded random weights."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Builder:
    def __init__(self, shape: list[int]) -> None:
        self.shape = shape
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.channels = {"x": shape[1]}
        self.random = np.random.default_rng(0)

    def constant(self, values: np.ndarray) -> str:
        self.constants.append(
            numpy_helper.from_array(values.astype("f"), f"k{len(self.constants)}")
        )
        return self.constants[-1].name

    def node(self, kind: str, inputs: list[str], channels: int = 0, **attributes: object) -> str:
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        self.channels[name] = channels or self.channels[inputs[0]]
        return name

    def conv(self, x: str, out: int, size: int = 1, stride: int = 1, groups: int = 1) -> str:
        shape = out, self.channels[x] // groups, size, size
        w = self.constant(self.random.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape))
        inputs = [x, w, self.constant(self.random.normal(0, 0.1, out))]
        return self.node(
            "Conv", inputs, out, pads=[size // 2] * 4, strides=[stride] * 2, group=groups
        )

    def relu(self, x: str) -> str:
        return self.node("Relu", [x])

    def separable(self, x: str, out: int, stride: int = 1, size: int = 3) -> str:
        x = self.relu(self.conv(x, self.channels[x], size, stride, self.channels[x]))
        return self.relu(self.conv(x, out))

    def up(self, x: str, out: int, size: int) -> str:
        shape = self.channels[x], out, size, size
        w = self.constant(self.random.normal(0, (8 / shape[0] / size**2) ** 0.5, shape))
        return self.node("ConvTranspose", [x, w], out, strides=[2, 2], pads=[size // 2 - 1] * 4)

    def resize(self, x: str, factor: int) -> str:
        scales = self.constant(np.array([1, 1, factor, factor]))
        return self.node("Resize", [x, "", scales], mode="linear")

    def save(self, y: str, path: Path) -> None:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.shape)
        result = helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, path.stem, [x], [result], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.save(onnx.shape_inference.infer_shapes(model), path)


def classifier(path: Path, batch: int, side: int, widths: list[int]) -> None:
    b = Builder([batch, 3, side, side])
    x = b.relu(b.conv("x", widths[0], 3, 2))
    for width in widths[1:]:
        x = b.separable(b.separable(x, width, 2), width)
    b.save(b.conv(b.node("GlobalAveragePool", [x]), 10), path)


def segmenter(path: Path) -> None:
    b = Builder([1, 3, 1080, 1920])
    fine = b.separable(b.relu(b.conv("x", 12, 3, 2)), 28, 2)
    coarse = b.separable(b.separable(fine, 56, 2), 28, size=7)
    x = b.separable(b.node("Add", [b.resize(coarse, 2), fine]), 28)
    b.save(b.resize(b.conv(x, 2), 4), path)


def decoder(path: Path) -> None:
    b = Builder([1, 96, 20, 28])
    x = b.relu(b.up(b.relu(b.up("x", 48, 4)), 20, 2))
    b.save(b.node("Tanh", [b.up(x, 3, 4)]), path)


def grouped(path: Path) -> None:
    b = Builder([1, 1, 150, 200])
    x = b.relu(b.conv("x", 48, 5, 2))
    for groups, stride in (12, 1), (6, 2), (2, 2):
        y = b.relu(b.conv(b.relu(b.conv(x, 96)), 96, 3, stride, groups))
        x = b.node("AveragePool", [b.conv(y, 48)], kernel_shape=[3, 3], pads=[1] * 4)
    b.save(x, path)


MAKERS = {
    "tiny_32x32": lambda path: classifier(path, 1, 32, [12, 20, 36]),
    "batch_8": lambda path: classifier(path, 8, 112, [20, 44, 88, 176]),
    "segmenter_1080p": segmenter,
    "transposed_convolutions": decoder,
    "grouped_and_pooled": grouped,
}
