"""Models that ONNX Runtime's quantizer has made, against ONNX Runtime."""

import logging
import os

import numpy as np
import onnx
import pytest
from onnx_graphs import Graph, agreement, compute, random_model, reference, saved
from onnxruntime import quantization as q
from support import dump, import_net, refusal, run

SEEDS = int(os.environ.get("TIDLC_SEEDS", "1"))
U8, S8, U16, S16 = q.QuantType.QUInt8, q.QuantType.QInt8, q.QuantType.QUInt16, q.QuantType.QInt16
FORMS = {
    "qdq_u8": (q.QuantFormat.QDQ, U8, S8, False),
    "qdq_s8_per_channel": (q.QuantFormat.QDQ, S8, S8, True),
    "qdq_u8_weights": (q.QuantFormat.QDQ, U8, U8, False),
    "qdq_u16": (q.QuantFormat.QDQ, U16, S8, True),
    "qdq_s16": (q.QuantFormat.QDQ, S16, S16, False),
    "qlinear_u8": (q.QuantFormat.QOperator, U8, U8, False),
    "qlinear_per_channel": (q.QuantFormat.QOperator, U8, S8, True),
    "qlinear_s8": (q.QuantFormat.QOperator, S8, S8, False),
}
logging.getLogger().setLevel(logging.ERROR)


class Frames(q.CalibrationDataReader):
    def __init__(self, frames):
        self.frames = iter(frames)

    def get_next(self):
        return next(({"x": x} for x in self.frames), None)


def quantized(folder, model, frames, form):
    """The quantizer wants typed outputs."""
    layout, activations, weights, per_channel = FORMS[form]
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    q.quantize_static(
        saved(folder, model),
        path := folder / "quantized.onnx",
        Frames(frames),
        quant_format=layout,
        activation_type=activations,
        weight_type=weights,
        per_channel=per_channel,
    )
    return path


def small_network(rng):
    g = Graph(x=[1, 3, 16, 16])

    def conv(x, *shape, **attributes):
        weights = rng.standard_normal(shape) / np.prod(shape[1:]) ** 0.5
        return g.Conv(x, weights, rng.normal(0, 0.2, shape[0]), **attributes)

    a = g.MaxPool(g.Relu(conv("x", 8, 3, 3, 3, pads=[1] * 4)), kernel_shape=[2, 2], strides=[2, 2])
    b = g.Clip(conv(a, 8, 1, 3, 3, pads=[1] * 4, group=8), 0.0, 6.0)
    b = g.Add(a, conv(b, 8, 8, 1, 1))
    b = g.Mul(b, g.Sigmoid(conv(g.GlobalAveragePool(b), 8, 8, 1, 1)))
    c = g.Concat(g.LeakyRelu(b), conv(a, 4, 8, 1, 1), axis=1)
    c = g.Resize(g.AveragePool(c, kernel_shape=[2, 2], strides=[2, 2]), None, [1.0, 1, 2, 2])
    c = g.Reshape(conv(c, 4, 12, 3, 3, strides=[2, 2]), [1, -1])
    d = g.Gemm(c, rng.normal(0, 0.3, (16, 36)), rng.standard_normal(16), transB=1)
    return g.model(g.MatMul(d, rng.normal(0, 0.3, (16, 50))))


@pytest.mark.parametrize("form", FORMS)
def test_network_keeps_its_integers(tmp_path, rng, form):
    """Runtimes break ties differently, so each is measured against the float model."""
    frames = rng.standard_normal((4, 1, 3, 16, 16), np.float32)
    model = small_network(rng)
    path = quantized(tmp_path, model, frames, form)
    net = import_net(path, tmp_path / "fixed.bin")
    want = [np.concatenate([reference(path, x)[0] for x in frames])]
    exact = [np.concatenate([reference(model, x)[0] for x in frames])]
    assert agreement(exact, run(net, frames[:, 0])) > agreement(exact, want) - 1.5
    layers = [layer for layer in dump(net)["layers"] if layer["weight_bits"]]
    bits = {(layer["input_bits"], layer["weight_bits"]) for layer in layers}
    assert bits == {(16, 16) if form.endswith("16") else (8, 8)}
    assert len(layers) == 8


@pytest.mark.parametrize("seed", range(32 * SEEDS))
def test_random_chain(tmp_path, seed):
    """Differences of one step grow from layer to layer, but stay near the quantization error."""
    operators = "conv conv conv pool global_pool activation arithmetic product gemm softmax"
    operators += " conv_transpose transpose reshape slice split_and_join pad resize batch_norm"
    model, x = random_model(seed, operators.split(), 4)
    form = list(FORMS)[seed % len(FORMS)]
    try:
        path = quantized(tmp_path, model, [x], form)
        want = reference(path, x)
    except Exception as error:  # noqa: BLE001
        pytest.skip(f"ONNX Runtime cannot quantize and run this graph: {error}")
    floor = min(agreement(want, reference(model, x)), 40)
    assert agreement(want, compute(tmp_path, path, x)) > floor, "in float"
    left_in_float = {"Einsum"} | (set() if "qdq" in form else {"ConvTranspose", "Gemm", "MatMul"})
    if not left_in_float & {node.op_type for node in onnx.load(path).graph.node}:
        assert agreement(want, compute(tmp_path, path, x, numParamBits=None)) > floor - 3


@pytest.mark.parametrize("kind", [np.uint8, np.int8])
def test_convolution_is_within_one_step(tmp_path, rng, kind):
    info, g = np.iinfo(kind), Graph(dtype=kind, x=[1, 24, 9, 9])
    weights = rng.integers(-127, 128, (20, 24, 3, 3), np.int8)
    bias = rng.integers(-9999, 9999, 20, np.int32)
    grid = (rng.uniform(0.001, 0.002, 20), np.zeros(20, np.int8))
    y = g.QLinearConv("x", 0.05, kind(100), weights, *grid, 0.1, kind(90), bias, pads=[1] * 4)
    x = rng.integers(info.min, info.max + 1, (1, 24, 9, 9), kind)
    got = compute(tmp_path, g.model(y), x, numParamBits=None)[0]
    difference = np.abs(got - reference(g.model(y), x)[0])
    assert difference.max() <= 1 and difference.mean() < 0.1 and got.std() > 20


def test_dynamic_quantization(tmp_path, rng):
    model = small_network(rng)
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    q.quantize_dynamic(saved(tmp_path, model), path := tmp_path / "dynamic.onnx", weight_type=U8)
    x = rng.standard_normal((1, 3, 16, 16), np.float32)
    assert agreement(reference(path, x), compute(tmp_path, path, x)) > 60
    np.save(data := tmp_path / "frames.npy", x)
    got = compute(tmp_path, path, x, numParamBits=8, inData=data)
    assert agreement(reference(path, x), got) > 20


def test_scale_computed_at_run_time_is_refused(tmp_path):
    g = Graph(x=[1, 4])
    model = g.model(g.QuantizeLinear("x", g.ReduceMax("x", keepdims=0), name="moving"))
    assert '"moving" (QuantizeLinear): its scale' in refusal(saved(tmp_path, model))
