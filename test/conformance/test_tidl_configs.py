"""The reported case of a contradictory normalization, and the sample configs beside the corpus."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import CORPUS, import_net, needs_corpus, refusal, run, sqnr, tidlc

pytestmark = needs_corpus


@pytest.fixture
def case():
    return CORPUS.parent / "cases/normalized_segmenter"


def test_image_gives_the_reference_output(tmp_path, case):
    net = import_net(case / "import.txt", tmp_path / "net.bin", numParamBits=32)
    assert sqnr(np.load(case / "output_0.npy"), run(net, case / "frame.png")[0]) > 100


@pytest.mark.parametrize("bits", [None, 32])
def test_config_as_typed_gives_the_same_net(tmp_path, case, bits):
    plain = import_net(case / "import.txt", tmp_path / "a.bin", numParamBits=bits)
    typed = import_net(case / "same_as_typed.txt", tmp_path / "b.bin", numParamBits=bits)
    assert plain.read_bytes() == typed.read_bytes()


@pytest.mark.parametrize(
    "name, key, remedy",
    [
        ("quant_factor", "inQuantFactor", "remove"),
        ("signed_pixels", "inElementType", "set it to 0"),
        ("short_mean", "inMean", "one value for each channel"),
        ("misspelt_key", "inScales", "nearest is inScale"),
    ],
)
def test_contradiction_is_refused(case, name, key, remedy):
    message = refusal(case / f"refused_{name}.txt")
    assert f": {key}: " in message
    assert remedy in message


@pytest.mark.parametrize(
    "name, reasons",
    [
        ("caffe_classifier", ["deploy.prototxt: cannot read the model"]),
        ("onnx_mixed", ["classifier.onnx: cannot read the model"]),
        ("onnx_yolox", ["yolox.onnx: cannot read the model"]),
        ("tflite_raw_two_inputs", ["stereo.tflite: cannot read the model"]),
        ("messy", [":11: inQuantFactor", ":12: inElementType"]),
    ],
)
def test_sample_is_refused_only_for_what_it_lacks(name, reasons):
    message = refusal(CORPUS.parent / f"spec/samples/written/tidl_import_{name}.txt")
    errors = [line for line in message.splitlines() if line.startswith("error")]
    assert len(errors) == len(reasons)
    assert all(reason in error for reason, error in zip(reasons, errors))


def test_moved_sample_works_once_its_files_exist(tmp_path):
    model = CORPUS / "models/caffe_cifar10_cmsis"
    for folder in ["models/classifier", "lists", "out"]:
        Path(tmp_path, folder).mkdir(parents=True)
    shutil.copy(next(model.glob("*.prototxt")), tmp_path / "models/classifier/deploy.prototxt")
    shutil.copy(next(model.glob("*.caffemodel")), tmp_path / "models/classifier/weights.caffemodel")
    images = sorted(CORPUS.glob("images/cifar10/jpg/*"))[:4]
    Path(tmp_path, "lists/classification.txt").write_text("".join(f"{x} 1\n" for x in images))
    config = CORPUS.parent / "spec/samples/written/tidl_import_caffe_classifier.txt"
    done = tidlc("import", config, inWidth=32, inHeight=32, cwd=tmp_path)
    assert "u8 BGR, (x - [103.94 116.78 123.68]) * 0.017" in done.stdout
    assert "top-1" in done.stdout.lower()
    assert Path(tmp_path, "out/classifier_io_1.bin").exists()
