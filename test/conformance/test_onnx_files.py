"""The forms that an ONNX file can take, and the operators that random graphs leave out."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx_graphs import Graph, agreement, compute, reference, saved
from support import dump, refusal

SHAPE = [2, 4, 6, 8]


def matches(folder, model, x, **options):
    want = [y.astype("f") for y in reference(model, x)]
    return agreement(want, compute(folder, model, x, **options)) > 90


def convolution(rng, shape=SHAPE, dtype=np.float32):
    g = Graph(dtype=dtype, x=shape)
    weights = rng.standard_normal((40, 4, 3, 3)).astype(dtype)
    return g.model(g.Relu(g.Conv("x", weights, name="conv")))


@pytest.mark.parametrize("opset", range(6, onnx.defs.onnx_opset_version() + 1))
def test_every_operator_set(tmp_path, rng, opset):
    """Operators whose attributes became inputs, or whose defaults changed."""
    g = Graph(opset, x=SHAPE)

    def add(operator, since, x, **values):
        if opset >= since:
            return getattr(g, operator)(x, *values.values())
        return getattr(g, operator)(x, **values)

    y = add("Clip", 11, "x", min=-0.5, max=1.0)
    y = add("Pad", 11, y, pads=[0, 0, 1, 0, 0, 0, 0, 2])
    y = add("Slice", 10, y, starts=[1], ends=[99], axes=[1])
    y = add("ReduceSum", 13, add("ReduceMean", 18, y, axes=[0]), axes=[0])
    y = g.Softmax(add("Unsqueeze", 13, add("Squeeze", 13, y, axes=[0]), axes=[2]))
    x = rng.standard_normal(SHAPE, np.float32)
    want = np.pad(x.clip(-0.5, 1), [(0, 0), (0, 0), (1, 0), (0, 2)])[:, 1:].mean(0)[:, :, None]
    want = np.exp(want) / np.exp(want).sum((1, 2, 3) if opset < 13 else -1, keepdims=True)
    assert agreement([want], compute(tmp_path, g.model(y), x)) > 90


def test_symbolic_sizes(tmp_path, rng):
    model = convolution(rng, ["batch", 4, "height", "width"])
    message = refusal(saved(tmp_path, model), numParamBits=32, inWidth=7)
    assert 'input "x"' in message and "set inHeight" in message
    assert matches(tmp_path, model, rng.standard_normal((1, 4, 5, 7), "f"), inWidth=7, inHeight=5)


def test_float16(tmp_path, rng):
    model, x = convolution(rng, dtype=np.float16), rng.standard_normal(SHAPE).astype(np.float16)
    assert agreement(reference(model, x), compute(tmp_path, model, x.astype("f"))) > 60


def test_external_weights(tmp_path, rng):
    model, x = convolution(rng), rng.standard_normal(SHAPE, "f")
    want, weights = reference(model, x), tmp_path / "weights"
    onnx.save(model, path := tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    assert agreement(want, compute(tmp_path, path, x)) > 90
    weights.write_bytes(weights.read_bytes()[:-4])
    assert 'past the end of "weights"' in refusal(path, numParamBits=32)
    weights.unlink()
    assert str(weights) in refusal(path, numParamBits=32)


def test_external_weights_stay_in_the_folder(tmp_path, rng):
    (folder := tmp_path / "inner").mkdir()
    onnx.save(model := convolution(rng), tmp_path / "m.onnx", save_as_external_data=True)
    entry = next(e for e in model.graph.initializer[0].external_data if e.key == "location")
    entry.value = "../" + entry.value
    assert "outside the model's folder" in refusal(saved(folder, model), numParamBits=32)


def test_functions_and_branches(tmp_path, rng):
    body = helper.make_node("LeakyRelu", ["a"], ["b"])
    body.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
    g = Graph(x=SHAPE)
    sets = [helper.make_opsetid("", g.opset)]
    g.functions.append(helper.make_function("own", "Leak", ["a"], ["b"], [body], sets, ["alpha"]))
    y = g.Leak(g.Leak("x", alpha=0.5, domain="own"), alpha=-2.0, domain="own")
    yes, no = Graph(), Graph()
    branches = {"then_branch": yes.graph(yes.Tanh(y)), "else_branch": no.graph(no.Neg(y))}
    known = g.If(g.Equal(g.Size("x"), 1), **branches)
    computed = g.If(g.Greater(g.ReduceMax("x", keepdims=0), 0.0), **branches)
    assert matches(tmp_path, g.model(known, computed), rng.standard_normal(SHAPE, "f"))


def test_all_unsupported_nodes_are_listed_unless_cut(tmp_path, rng):
    g = Graph(x=SHAPE)
    y = g.Relu("x")
    model = g.model(g.Det(y, name="first"), g.Tanh(y, name="second", steepness=2))
    message = refusal(saved(tmp_path, model), numParamBits=32)
    assert '"first" (Det)' in message and '"second" (Tanh): its attribute "steepness"' in message
    x = rng.standard_normal(SHAPE, "f")
    np.testing.assert_array_equal(compute(tmp_path, model, x, outDataNamesList=y)[0], x.clip(0))


@pytest.mark.parametrize("fault", ["missing", "short", "misshapen"])
def test_bad_weights(tmp_path, rng, fault):
    model = convolution(rng)
    weights = model.graph.initializer[0]
    if fault == "missing":
        weights.name = "other"
    elif fault == "short":
        weights.raw_data = weights.raw_data[:-4]
    else:
        weights.dims[:2] = [32, 5]
    assert '"conv"' in refusal(saved(tmp_path, model), numParamBits=32)


def test_truncated_file(tmp_path, rng):
    whole, path = convolution(rng).SerializeToString(), tmp_path / "cut.onnx"
    for length in 0, 1, 40, len(whole) // 2, len(whole) - 1:
        path.write_bytes(whole[:length])
        assert str(path) in refusal(path, numParamBits=32)


def test_large_integers_are_not_rounded(tmp_path):
    g = Graph(x=SHAPE)
    model = g.model(g.Add(g.ArgMax("x"), 2**24 + 1, name="offset"))
    assert '"offset" (Add)' in refusal(saved(tmp_path, model), numParamBits=32)


def deformed(g, rng):
    offsets = g.Conv("x", rng.normal(0, 0.3, (36, 4, 3, 3)), pads=[1] * 4)
    mask = g.Sigmoid(g.Conv("x", rng.standard_normal((18, 4, 1, 1))))
    weights, bias = rng.standard_normal((6, 2, 3, 3)), rng.standard_normal(6)
    return g.DeformConv("x", weights, offsets, bias, mask, pads=[1] * 4, group=2, offset_group=2)


def attention(g, rng):
    mask = rng.random((6, 6)) < 0.7
    mask[2] = False
    keys = g.Slice(g.Tanh("x"), [0], [2], [1])
    return g.Attention("x", keys, g.Neg(keys), mask, is_causal=1, softcap=3.0)


def warped(g, rng):
    theta = g.Reshape(g.Slice(g.Flatten(g.Tanh("x")), [0], [6], [1]), [2, 2, 3])
    return g.GridSample("x", g.AffineGrid(theta, SHAPE, align_corners=int(rng.integers(2))))


def sequences(g, _):
    parts = [
        g.SequenceAt(g.SplitToSequence("x", [1, 3, 2], axis=2), -1),
        g.SequenceAt(g.SplitToSequence("x", 4, axis=-2), 1),
    ]
    both = g.ConcatFromSequence(g.SequenceConstruct(parts[0], g.Neg(parts[1])), axis=1, new_axis=1)
    return g.SequenceAt(g.SplitToSequence(both, axis=2, keepdims=0), 2)


OTHERS = {
    "Sequences": sequences,
    "DeformConv": deformed,
    "Attention": attention,
    "AffineGrid": warped,
    "CenterCropPad": lambda g, _: g.CenterCropPad("x", [3, 11], axes=[2, 3]),
    "EyeLike": lambda g, _: g.Add(g.EyeLike(g.Flatten("x", axis=2), k=1), g.Flatten("x", axis=2)),
    "GeGLU": lambda g, _: g.GeGLU("x", g.Neg("x"), approximate="tanh"),
    "SwiGLU": lambda g, _: g.SwiGLU("x", g.Neg("x"), alpha=2.0),
    "Gemm": lambda g, rng: g.Gemm("x", rng.standard_normal((6, 5)), transA=1),
    "Hardmax": lambda g, _: g.Hardmax("x", axis=1),
    "IsInf": lambda g, _: g.IsInf(g.Div("x", g.Round("x")), detect_negative=0),
    "Log1p": lambda g, _: g.Log1p(g.Expm1("x")),
    "Mean": lambda g, _: g.Mul(*g.LayerNormalization("x", np.ones(8), outputs=3)[1:]),
    "MVN": lambda g, _: g.MeanVarianceNormalization("x", axes=[1, 3], epsilon=0.5),
    "RMSNormalization": lambda g, rng: g.RMSNormalization("x", rng.standard_normal(8)),
    "Shrink": lambda g, _: g.Shrink("x", bias=0.3, lambd=0.8),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", OTHERS)
def test_operator_against_the_standard(tmp_path, rng, name):
    g, x = Graph(29, x=SHAPE), rng.standard_normal(SHAPE, "f")
    model = g.model(OTHERS[name](g, rng))
    want = [y.astype("f") for y in ReferenceEvaluator(model).run(None, {"x": x})]
    assert agreement(want, compute(tmp_path, model, x)) > 90
    np.save(data := tmp_path / "frames.npy", x)
    assert agreement(want, compute(tmp_path, model, x, numParamBits=8, inData=data)) > 20


@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_has_a_fixed_row_count(tmp_path, rng, centred):
    g, x = Graph(x=[2, 40, 7]), rng.random((2, 40, 7), "f")
    boxes, scores = g.Split("x", [4, 3], axis=2, outputs=2)
    scores = g.Transpose(scores, perm=[0, 2, 1])
    model = g.model(g.NonMaxSuppression(boxes, scores, [9], [0.2], [0.8], center_point_box=centred))
    want, got = reference(model, x)[0], compute(tmp_path, model, x)[0]
    assert got.shape == (54, 3) and 0 < len(want) < 54
    np.testing.assert_array_equal(got, [*want, *[[-1] * 3] * (54 - len(want))])


def test_long_chain(tmp_path, rng):
    g, y = Graph(x=[1, 8, 4, 4]), "x"
    for _ in range(5000):
        y = g.Tanh(g.Add(y, g.Relu(g.Conv(y, rng.normal(0, 0.1, (8, 8, 1, 1))))))
    model, x = g.model(y), rng.standard_normal((1, 8, 4, 4), "f")
    assert np.isfinite(compute(tmp_path, model, x)[0]).all()
    assert sum(layer["type"] == "Conv" for layer in dump(tmp_path / "net.bin")["layers"]) == 5000
