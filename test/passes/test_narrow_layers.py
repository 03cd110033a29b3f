"""Convolutions with few outputs compute several pixels at once; the result must not show it."""

import numpy as np
import pytest
from onnx_graphs import Graph, agreement, compute, reference
from support import tidlc


@pytest.mark.parametrize("seed", range(24))
def test_narrow_convolutions(seed, tmp_path):
    rng = np.random.default_rng(seed)
    channels, kernel, stride = rng.integers(1, 9, 3), rng.integers(1, 4, 2), rng.integers(1, 3, 2)
    g = Graph(x=(shape := [1, int(channels[0]), 6, 24]))
    weights = rng.normal(size=(channels[1], channels[0], *kernel))
    y = g.Conv("x", weights, strides=stride.tolist(), auto_pad="SAME_UPPER")
    y = g.PRelu(y, rng.uniform(size=(channels[1], 1, 1)))
    y = g.Add(y, g.Conv(y, rng.normal(size=(channels[1], channels[1], 1, 1))))
    model = g.model(g.Conv(y, rng.normal(size=(channels[2], channels[1], 1, 1))))
    np.save(frames := tmp_path / "frames.npy", x := rng.normal(size=shape).astype("f"))
    bits = 8 if seed % 3 else 16
    got = compute(tmp_path, model, x, numParamBits=bits, numFeatureBits=bits, inData=frames)
    assert agreement(reference(model, x), got) > (24 if bits == 8 else 55)
    tidlc("export", tmp_path / "net.bin", format="onnx", output=tmp_path / "exported.onnx")
    assert agreement(got, reference(tmp_path / "exported.onnx", x)) > 30
