"""The corpus through stock LiteRT and ONNX Runtime."""

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from hosts import Report, open_model
from support import corpus_folders, load_outputs, sqnr
from tflite_models import operator_name

pytestmark = pytest.mark.unsanitized  # the hosts cannot load instrumented libraries
MODELS = [
    *corpus_folders("models/onnx_*"),
    *corpus_folders("models/tflite_*"),
    *corpus_folders("../cases/transposed_resnet"),
]


def model_in(folder):
    (model,) = [*folder.glob("*.onnx"), *folder.glob("*.tflite")]
    return model


def options_for(folder):
    return {"debug_level": 1} | ({} if folder.name.endswith("int8") else {"tensor_bits": 32})


def assert_golden(folder, got):
    want = load_outputs(folder)
    assert [y.shape for y in got] == [y.shape for y in want]
    if "ssd" in folder.name:  # boxes of nearly the same score may change places
        want, got = (np.column_stack([y[0][0], y[1][0], y[2][0]]) for y in (want, got))
        sure = want[want[:, -1] > 0.55]
        assert len(sure)
        assert max(np.abs(got - row).max(axis=1).min() for row in sure) < 0.05
        return
    # TFLite's own kernels can be 15 dB apart on a quantized model.
    least = 14 if folder.name.endswith("int8") else 40 if "squeezenet_fp16" in folder.name else 70
    assert min(sqnr(a, b) for a, b in zip(want, got, strict=True)) >= least


def operator_types(model):
    if model.suffix == ".onnx":
        return {node.op_type for node in onnx.load(model).graph.node}
    parsed = schema.ModelT.InitFromPackedBuf(model.read_bytes())
    return {operator_name(parsed, operator) for operator in parsed.subgraphs[0].operators}


@pytest.mark.parametrize("folder", MODELS)
def test_is_one_subgraph_and_matches(folder, capfd):
    x = np.load(folder / "input_0.npy")
    ours = open_model(model_in(folder), options_for(folder))
    report = Report(capfd)
    assert (report.subgraphs, report.left) == (1, [])
    got = ours.run(x)
    assert_golden(folder, got)
    stock = open_model(model_in(folder))
    assert [y.dtype for y in got] == [y.dtype for y in stock.run(x)]
    assert ours.ports() == stock.ports()


@pytest.mark.parametrize("folder", MODELS)
def test_denying_each_type_in_turn(folder, capfd):
    x, denied = np.load(folder / "input_0.npy"), 0
    for kind in sorted(operator_types(model_in(folder))):
        ours = open_model(model_in(folder), options_for(folder) | {"deny_list": kind})
        denied += any("deny list" in line for line in Report(capfd).left)
        print(kind)
        assert_golden(folder, ours.run(x))
    assert denied >= 2
