"""The corpus through stock LiteRT and ONNX Runtime."""

import re

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from hosts import Report, open_model
from onnx_graphs import operator_case
from onnxruntime.capi import onnxruntime_pybind11_state as errors
from support import CORPUS, corpus_folders, import_net, load_outputs, needs_corpus, run, sqnr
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


def check_operator_case(case, tmp_path, capfd):
    """Whether ONNX Runtime runs the case."""
    onnx.save(operator_case(case), path := tmp_path / "model.onnx")
    x = np.load(case / "input_0.npy")
    try:
        want = open_model(path, optimize=False).run(x)
    except (errors.Fail, errors.NotImplemented, errors.InvalidGraph):
        return False
    ours = open_model(path, {"tensor_bits": 32, "debug_level": 1}, optimize=False)
    left = [line for line in Report(capfd).left if "computes a constant" not in line]
    assert bool(left) == bool(re.match("resize_downsample_scales.*align_corners", case.name)), left
    for got, y, golden in zip(ours.run(x), want, load_outputs(case), strict=True):
        np.testing.assert_allclose(got, y if left else golden, 1e-3, 1e-5, err_msg=case.name)
    return True


@needs_corpus
def test_provider_takes_what_the_importer_takes(tmp_path, capfd):
    """ONNX Runtime fills in default attributes, and gives versions of its own."""
    cases = sorted(CORPUS.glob("operators/onnx/*"))
    assert sum(check_operator_case(case, tmp_path, capfd) for case in cases) >= 350


@pytest.mark.parametrize("folder", corpus_folders("models/onnx_yolox_nano"))
def test_meta_architecture_replaces_the_tail(folder, tmp_path):
    x, model = np.load(folder / "input_0.npy"), model_in(folder)
    net = import_net(model, tmp_path / "net", metaArchType=6, keepTopK=20, numParamBits=32)
    options = {"object_detection:meta_arch_type": 6, "object_detection:keep_top_k": 20}
    (got,) = open_model(model, options | {"tensor_bits": 32}).run(x)
    assert got.shape == (1, 20, 6)
    assert got[0, 0, 4] > 0.3
    np.testing.assert_allclose(got, run(net, x)[0], rtol=1e-4, atol=1e-4)
