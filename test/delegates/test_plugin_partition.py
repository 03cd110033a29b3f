"""Which nodes the plug-ins take, and that the rest of the model still works."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from hosts import FRAMES, Lite, Onnx, Report
from onnx import TensorProto, helper
from onnx.helper import make_node as node
from support import corpus_folders, save_model, sqnr
from tflite_models import Graph, RandomGraph, operator_name, operator_tour, packed, quantized

pytestmark = pytest.mark.unsanitized  # the hosts cannot load instrumented libraries
FLOAT = {"tensor_bits": 32, "debug_level": 1}


def write_lite(model, folder):
    (path := folder / "model.tflite").write_bytes(packed(model))
    return path


def write_onnx(folder, nodes, inputs, outputs, constants=None):
    """With the types and shapes that ONNX infers for the outputs."""
    path = save_model(folder / "model.onnx", nodes, inputs, outputs, constants)
    model = onnx.load(path)
    for output in model.graph.output:
        output.ClearField("type")
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


def assert_same(ours, stock, *inputs):
    for got, want in zip(ours.run(*inputs), stock.run(*inputs), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def random_dag(seed, count=14):
    """Nodes as (ours, two earlier tensors), and the fewest subgraphs: the most stretches of ours
    on any path."""
    rng = np.random.default_rng(seed)
    nodes, stretches = [], [(0, False)]
    for i in range(count):
        ours, sources = rng.random() < 0.6, rng.integers(max(0, i - 4), i + 1, 2).tolist()
        nodes.append((ours, sources))
        counts = [n + (ours and not was) for n, was in (stretches[s] for s in sources)]
        stretches.append((max(counts), ours))
    return nodes, max(n for n, _ in stretches)


@pytest.mark.parametrize("seed", range(15))
def test_fewest_subgraphs_in_both_hosts(seed, tmp_path, capfd, rng):
    nodes, fewest = random_dag(seed)
    g = Graph()
    tensors = [g.input(x := rng.normal(size=(2, 5)).astype("f"))]
    for ours, sources in nodes:
        kind = "Add" if ours else "Sub"
        tensors.append(g.op(kind.upper(), [tensors[s] for s in sources], kind))
    path = write_lite(g.model, tmp_path)
    delegated = Lite(path, FLOAT | {"deny_list": 41})
    assert Report(capfd).subgraphs == fewest
    assert_same(delegated, Lite(path), x)

    made = [
        node("Add" if ours else "Sub", [f"t{s}" for s in sources], [f"t{i + 1}"])
        for i, (ours, sources) in enumerate(nodes)
    ]
    path = write_onnx(tmp_path, made, {"t0": x.shape}, [f"t{i}" for i in g.graph.outputs])
    provided = Onnx(path, FLOAT | {"deny_list": "Sub"}, optimize=False)
    assert Report(capfd).subgraphs == fewest
    assert_same(provided, Onnx(path), x)


def chain(folder):
    kinds = ["Abs", "Sin", "Neg", "Exp", "Tanh", "Sin", "Cos", "Relu"]
    nodes = [node(kind, [f"t{i}"], [f"t{i + 1}"], f"n{i}") for i, kind in enumerate(kinds)]
    return write_onnx(folder, nodes, {"t0": [1, 6]}, ["t8"])


@pytest.mark.parametrize(
    ("options", "subgraphs", "left"),
    [
        ({"deny_list:layer_type": "Sin, Cos"}, 3, "n1 n5 n6"),
        ({"deny_list:layer_name": "n3,t8"}, 2, "n3 n7"),
        ({"allow_list:layer_name": "n2,n3"}, 1, "n0 n1 n4 n5 n6 n7"),
        ({"allow_list:layer_type": "Sin", "allow_list:layer_name": "n6"}, 2, "n0 n2 n3 n4 n7"),
        ({"deny_list": "Sin", "max_num_subgraphs": 2}, 2, "n0 n1 n5"),
        ({"advanced_options:max_num_subgraph_nodes": 3}, 3, ""),
        ({"advanced_options:max_num_subgraph_nodes": 3, "max_num_subgraphs": 2}, 2, "n6 n7"),
    ],
)
def test_lists_and_limits(options, subgraphs, left, tmp_path, capfd, rng):
    ours = Onnx(path := chain(tmp_path), FLOAT | options)
    report = Report(capfd)
    assert report.subgraphs == subgraphs
    assert [line.split('"')[1] for line in report.left] == left.split()
    assert_same(ours, Onnx(path), rng.normal(size=(1, 6)).astype("f"))


def test_every_tflite_operator_keeps_its_options(tmp_path, capfd):
    tour = operator_tour()
    ours = Lite(path := write_lite(tour.model, tmp_path), FLOAT)
    report = Report(capfd)
    assert report.subgraphs == 1
    assert [line for line in report.left if "ZEROS_LIKE" not in line] == []  # a constant output
    assert_same(ours, Lite(path), *tour.inputs)


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8", "int16"])
@pytest.mark.parametrize("seed", range(5))
def test_random_tflite_graph_cut_anywhere(seed, dtype, tmp_path):
    source = RandomGraph(seed, dtype)
    model = source.model if dtype == "float32" else quantized(source, dtype)
    options = {"tensor_bits": 32} if dtype == "float32" else {}
    want = Lite(path := write_lite(model, tmp_path)).run(*source.inputs)
    for kind in {"", *(operator_name(model, op) for op in model.subgraphs[0].operators)}:
        got = Lite(path, options | {"deny_list": kind}).run(*source.inputs)
        least = 80 if dtype == "float32" else 20
        assert min(sqnr(a, b) for a, b in zip(want, got, strict=True)) > least, kind


def test_unsupported_node_is_left_with_its_reason(tmp_path, capfd, rng):
    g = Graph()
    x = g.input(rng.normal(size=(1, 4)).astype("f"))
    g.op("EXP", [g.op("ATAN2", [g.op("ABS", [x]), x])])
    path = write_lite(g.model, tmp_path)
    assert_same(Lite(path, FLOAT), Lite(path), x.value)
    assert Report(capfd).left == ['host: "t2" (ATAN2): the operator ATAN2 is not supported']
    Lite(path, {"tensor_bits": 32})
    assert "warning: 2 of 3 nodes run in 2 subgraphs" in capfd.readouterr().err


@pytest.mark.parametrize("denied", ["", "Shape", "Concat", "Relu", "Sin", "Reshape"])
def test_computed_shapes_follow_the_batch(denied, tmp_path, rng):
    nodes = [
        node("Relu", ["x"], ["a"]),
        node("Shape", ["a"], ["batch"], end=1),
        node("Concat", ["batch", "rest"], ["shape"], axis=0),
        node("Sin", ["a"], ["b"]),
        node("Reshape", ["b", "shape"], ["c"]),
        node("Softmax", ["c"], ["y"]),
    ]
    path = write_onnx(tmp_path, nodes, {"x": ["n", 2, 3]}, ["y", "shape"], {"rest": [-1]})
    ours = Onnx(path, FLOAT | {"deny_list": denied}, optimize=False)
    for batch in (2, 5):
        assert_same(ours, Onnx(path), rng.normal(size=(batch, 2, 3)).astype("f"))


def test_results_of_varying_size_stay_with_the_host(tmp_path, capfd, rng):
    nodes = [
        node("Sigmoid", ["logits"], ["scores"]),
        node("NonMaxSuppression", ["boxes", "scores", "most", "overlap", "least"], ["rows"]),
        node("Cast", ["rows"], ["y"], to=TensorProto.FLOAT),
    ]
    constants = {"most": [9], "overlap": np.float32([0.5]), "least": np.float32([0.5])}
    path = write_onnx(tmp_path, nodes, {"logits": [1, 1, 9], "boxes": [1, 9, 4]}, ["y"], constants)
    ours = Onnx(path, FLOAT)
    assert len(Report(capfd).left) == 2
    for _ in range(3):
        inputs = [rng.normal(size=shape).astype("f") for shape in [(1, 1, 9), (1, 9, 4)]]
        assert_same(ours, Onnx(path), *inputs)


def test_large_integers_and_doubles_stay_exact(tmp_path):
    nodes = [node("Add", ["x", "x"], ["y"]), node("Cast", ["y"], ["z"], to=TensorProto.DOUBLE)]
    model = onnx.load(write_onnx(tmp_path, nodes, {"x": [2]}, ["z"]))
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.INT64
    del model.graph.value_info[:]
    onnx.save(model, path := tmp_path / "model.onnx")
    assert Onnx(path, FLOAT).run(np.array([2**40 + 1, 3]))[0].tolist() == [2**41 + 2, 6]


def test_branches_stay_with_the_host(tmp_path, capfd):
    def branch(kind):
        result = helper.make_tensor_value_info(kind, TensorProto.FLOAT, [3])
        return helper.make_graph([node(kind, ["a"], [kind])], kind, [], [result])

    nodes = [
        node("Exp", ["x"], ["a"]),
        node("ReduceSum", ["x"], ["sum"], keepdims=0),
        node("Less", ["sum", "zero"], ["negative"]),
        node("If", ["negative"], ["b"], then_branch=branch("Sin"), else_branch=branch("Cos")),
        node("Abs", ["b"], ["y"]),
    ]
    path = write_onnx(tmp_path, nodes, {"x": [3]}, ["y"], {"zero": np.float32(0)})
    ours = Onnx(path, FLOAT)
    assert Report(capfd).left == ['host: "b" (If): it is a branch or a loop']
    for sign in (1, -1):
        assert_same(ours, Onnx(path), sign * np.float32([1, 2, 3]))


def test_overriding_an_initializer_is_refused(tmp_path):
    x = np.float32([1, 2])
    model = onnx.load(
        path := write_onnx(tmp_path, [node("Mul", ["x", "w"], ["y"])], {"x": [2]}, ["y"], {"w": x})
    )
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [2]))
    onnx.save(model, path)
    ours = Onnx(path, FLOAT)
    assert ours.run(x)[0].tolist() == [1, 4]
    with pytest.raises(Exception, match="overrides an initializer"):
        ours.host.run(None, {"x": x, "w": x + 1})


def test_every_half_float_passes_through(tmp_path):
    nodes = [node("Mul", ["x", "k"], ["y"])]
    path = save_model(tmp_path / "model.onnx", nodes, {"x": [63488]}, ["y"], {"k": np.float16(1.3)})
    model = onnx.load(path)
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.elem_type = TensorProto.FLOAT16
    onnx.save(model, path)
    x = np.arange(1 << 16, dtype="H").view("e")
    x = x[np.isfinite(x)]
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(Onnx(path, FLOAT).run(x)[0], x * np.float16(1.3))


@pytest.mark.parametrize("denied", ["", "Conv", "QuantizeLinear", "DequantizeLinear"])
def test_qdq_model_needs_no_compile_phase(denied, tmp_path, rng):
    def pair(name):
        grid = ["step", "zero"]
        quantize = node("QuantizeLinear", [name, *grid], [f"{name}q"])
        return quantize, node("DequantizeLinear", [f"{name}q", *grid], [f"{name}d"])

    weights = node("DequantizeLinear", ["w", "unit"], ["wd"])
    nodes = [*pair("x"), weights, node("Conv", ["xd", "wd"], ["c"]), *pair("c")]
    nodes += [node("Add", ["cd", "xd"], ["s"]), *pair("s")]
    constants = {"step": np.float32(0.04), "zero": np.uint8(120), "unit": np.float32(0.004)}
    constants["w"] = rng.integers(-127, 128, (4, 4, 1, 1)).astype("b")
    path = write_onnx(tmp_path, nodes, {"x": [1, 4, 5, 5]}, ["sd"], constants)
    x = rng.normal(size=(1, 4, 5, 5)).astype("f")
    (got,), (want,) = Onnx(path, {"deny_list": denied}).run(x), Onnx(path, optimize=False).run(x)
    assert np.abs(got - want).max() < 0.041


def test_inputs_of_unlike_shapes_calibrate(tmp_path, rng):
    nodes = [
        node("MatMul", ["x", "w"], ["a"]),
        node("Add", ["a", "row"], ["b"]),
        node("Mul", ["b", "gain"], ["y"]),
    ]
    shapes = {"x": [3, 8], "row": [8], "gain": []}
    path = write_onnx(tmp_path, nodes, shapes, ["y"], {"w": rng.normal(size=(8, 8)).astype("f")})
    ours = Onnx(path, {"compile": 1, FRAMES: 8, "artifacts_folder": tmp_path / "artifacts"})
    frames = [[np.array(rng.uniform(1, 2, s), "f") for s in shapes.values()] for _ in range(8)]
    for frame in frames:
        ours.run(*frame)
    assert 20 < sqnr(Onnx(path).run(*frames[0])[0], ours.run(*frames[0])[0]) < 100


def test_threads_share_a_session(tmp_path, rng):
    ours, stock = Onnx(path := chain(tmp_path), FLOAT | {"deny_list": "Sin"}, threads=2), Onnx(path)
    with ThreadPoolExecutor(4) as threads:
        frames = rng.normal(size=(100, 1, 6)).astype("f")
        list(threads.map(lambda x: assert_same(ours, stock, x), frames))


@pytest.mark.parametrize("folder", corpus_folders("models/tflite_ssd_*"))
def test_detection_options_override_the_operator(folder):
    options = {"object_detection:keep_top_k": 3, "deny_list": "LOGISTIC"}
    boxes, _, _, count = Lite(*folder.glob("*.tflite"), options).run(
        np.load(folder / "input_0.npy")
    )
    assert (boxes.shape, count.tolist()) == ((1, 3, 4), [3])
