#!/usr/bin/env python3
"""Stores small nets of the current format, with their inputs and outputs, in a new folder.

Run it once for each format version. The folders are never changed afterwards.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from onnx.helper import make_node as node

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "conformance"))
import support

random = np.random.default_rng(1)


def weights(*shape):
    return random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("f")


def convolutions():
    """Every epilogue, with a squeeze-and-excite block, pools and a channel gather."""
    same = {"pads": [1] * 4}
    nodes = [
        node("Conv", ["x", "w0"], ["a0"], **same),
        node("HardSwish", ["a0"], ["a"]),
        node("Conv", ["a", "w1"], ["b0"], group=12, **same),
        node("Sigmoid", ["b0"], ["b1"]),
        node("Mul", ["b0", "b1"], ["b"]),
        node("GlobalAveragePool", ["b"], ["c0"]),
        node("Conv", ["c0", "w2"], ["c1"]),
        node("Sigmoid", ["c1"], ["c2"]),
        node("Mul", ["b", "c2"], ["c"]),
        node("Conv", ["c", "w3"], ["d0"], group=2),
        node("Add", ["d0", "a"], ["d"]),
        node("MaxPool", ["d"], ["e0"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Gather", ["e0", "order"], ["e"], axis=1),
        node("Conv", ["e", "w4"], ["f0"]),
        node("LeakyRelu", ["f0"], ["f1"], alpha=0.1),
        node("Pad", ["f1", "pads"], ["f2"], mode="reflect"),
        node("Conv", ["f2", "w5"], ["f3"]),
        node("Relu", ["f3"], ["f"]),
        node("Flatten", ["f"], ["g0"]),
        node("Gemm", ["g0", "w6"], ["g"], transB=1),
        node("Softmax", ["g"], ["y"]),
    ]
    shapes = [(12, 3, 3, 3), (12, 1, 3, 3), (12, 12, 1, 1), (12, 6, 1, 1), (10, 12, 1, 1)]
    shapes += [(4, 10, 3, 3), (10, 64)]
    constants = {f"w{i}": weights(*shape) for i, shape in enumerate(shapes)}
    constants |= {"order": random.permutation(12), "pads": np.array([0, 0, 1, 1] * 2)}
    return nodes, [1, 3, 8, 8], ["y"], constants


def attention():
    nodes = [
        node("LayerNormalization", ["x", "gain"], ["a"]),
        node("MatMul", ["a", "w"], ["b"]),
        node("Transpose", ["b"], ["c"], perm=[0, 2, 1]),
        node("MatMul", ["a", "c"], ["d"]),
        node("Softmax", ["d"], ["e"]),
        node("MatMul", ["e", "b"], ["y"]),
    ]
    return nodes, [1, 6, 8], ["y"], {"gain": weights(8), "w": weights(8, 8)}


def tails():
    nodes = [
        node("Conv", ["x", "w"], ["a"]),
        node("Resize", ["a", "", "scales"], ["resized"], mode="linear"),
        node("AveragePool", ["a"], ["pooled"], kernel_shape=[3, 3], pads=[1] * 4),
        node("ReduceMax", ["a"], ["most"], axes=[1]),
        node("Transpose", ["x"], ["grid"], perm=[0, 2, 3, 1]),
        node("GridSample", ["a", "grid"], ["sampled"]),
        node("Reshape", ["a", "flat"], ["b"]),
        node("TopK", ["b", "three"], ["top", "where"]),
        node("Gather", ["table", "where"], ["gathered"]),
        node("ScatterElements", ["b", "where", "gathered"], ["scattered"]),
        node("Reshape", ["a", "as_boxes"], ["boxes"]),
        node("Reshape", ["most", "as_scores"], ["scores"]),
        node("NonMaxSuppression", ["boxes", "scores", "three", "overlap"], ["kept"]),
    ]
    constants = {"w": weights(4, 2, 1, 1), "scales": np.array([1, 1, 2, 2], "f")}
    constants |= {"flat": np.array([-1]), "three": np.array([3]), "table": weights(64)}
    constants |= {"as_boxes": np.array([1, 16, 4]), "as_scores": np.array([1, 1, 16])}
    constants |= {"overlap": np.array([0.3], "f")}
    return nodes, [1, 2, 4, 4], ["resized", "pooled", "sampled", "scattered", "kept"], constants


def detector():
    """A table of centres, sizes and two classes' scores for 16 anchors."""
    nodes = [
        node("Conv", ["x", "w0"], ["a0"], strides=[2, 2]),
        node("Sigmoid", ["a0"], ["a1"]),
        node("Mul", ["a1", "side"], ["a"]),
        node("Conv", ["x", "w1"], ["b0"], strides=[2, 2]),
        node("Sigmoid", ["b0"], ["b"]),
        node("Concat", ["a", "b"], ["c"], axis=1),
        node("Reshape", ["c", "shape"], ["y"]),
    ]
    constants = {"w0": weights(4, 3, 2, 2), "w1": weights(2, 3, 2, 2), "side": np.float32(8)}
    return nodes, [1, 3, 8, 8], ["y"], constants | {"shape": np.array([1, 6, 16])}


NETS = {
    "convolutions_8": (convolutions, {"numParamBits": 8}),
    "convolutions_16": (convolutions, {"numParamBits": 16}),
    "convolutions_32": (convolutions, {"numParamBits": 32}),
    "integer_ports": (convolutions, {"numParamBits": 8, "outElementType": 1}),
    "moving_ranges": (convolutions, {"numParamBits": 8, "quantizationStyle": 1}),
    "batches": (convolutions, {"numParamBits": 8, "numBatches": 2}),
    "budget": (convolutions, {"numParamBits": 8, "maxArenaKB": 12}),
    "device": (convolutions, {"numParamBits": 8, "perfSimConfig": "TDA4VM"}),
    "attention": (attention, {"numParamBits": 8}),
    "attention_16": (attention, {"numParamBits": 16}),
    "tails": (tails, {"numParamBits": 8}),
    "detector": (detector, {"numParamBits": 8, "metaArchType": 8, "keepTopK": 5}),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    for name, (make, options) in NETS.items():
        nodes, shape, outputs, constants = make()
        x = random.uniform(-2, 2, [4, *shape[1:]]).astype("f")
        with tempfile.TemporaryDirectory() as work:
            support.save_model(Path(work, "m.onnx"), nodes, {"x": shape}, outputs, constants)
            np.save(Path(work, "x.npy"), x)
            support.import_net("m.onnx", "net.bin", inData="x.npy", cwd=work, **options)
            (net := folder / f"{name}.bin").write_bytes(Path(work, "net.bin").read_bytes())
        np.savez_compressed(net.with_suffix(".npz"), x, *support.run(net, x, isa="reference"))
