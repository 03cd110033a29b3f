"""The corpus's TensorFlow and TFLite models, and the cases that users reported."""

import numpy as np
import pytest
from support import corpus_folders, dump, import_net, load_outputs, run, sqnr

FOLDERS = [
    *corpus_folders("models/tf*"),
    *corpus_folders("../cases/keras_pad"),
    *corpus_folders("../cases/transposed_resnet"),
]


def worst(folder, net):
    got = run(net, folder / "input_0.npy", threads=1)
    return min(sqnr(a, b) for a, b in zip(load_outputs(folder), got, strict=True))


@pytest.mark.parametrize("folder", FOLDERS)
def test_model_in_float_and_at_8_bits(folder, tmp_path):
    config, net, options = folder / "import.txt", tmp_path / "net", {"inDataNorm": 0, "threads": 1}
    if not folder.name.endswith("int8"):
        assert worst(folder, import_net(config, net, numParamBits=32, **options)) > 70
        options |= {"numParamBits": 8}
        if "inDataNorm = 0" not in config.read_text():  # else its own images are what it takes
            options |= {"inData": folder / "input_0.npy", "numFrames": 1}
    layers = dump(import_net(config, net, **options))["layers"]
    assert {(x["weight_bits"], x["input_bits"]) for x in layers if x["weight_bits"]} == {(8, 8)}
    if "ssd" in folder.name:  # boxes of nearly the same score change places, but scores do not
        scores = run(net, folder / "input_0.npy")[2]
        np.testing.assert_allclose(scores, load_outputs(folder)[2], atol=0.05)
    else:
        assert worst(folder, net) > 10
