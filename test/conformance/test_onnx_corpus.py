"""The corpus's ONNX models and operator cases, and the models of export_zoo.py."""

import os
from pathlib import Path

import numpy as np
import pytest
from onnx_graphs import agreement, compute, operator_case, reference, saved, session
from support import corpus_folders, import_net, load_outputs, refusal, run

# The cases that are refused, and what the message must name.
REFUSED = {
    "resize_downsample_scales_cubic_align_corners": "align_corners",
    "resize_downsample_scales_linear_align_corners": "align_corners",
    "slice_start_out_of_bounds": "[20, 0, 5]",
}
ZOO = sorted(Path(os.environ["TIDLC_ZOO"]).glob("*.onnx")) if "TIDLC_ZOO" in os.environ else []


@pytest.mark.parametrize("case", corpus_folders("operators/onnx/*"))
def test_operator_case(tmp_path, case):
    model = operator_case(case)
    if case.name in REFUSED:
        assert REFUSED[case.name] in refusal(saved(tmp_path, model), numParamBits=32)
        return
    got = compute(tmp_path, model, case / "input_0.npy")
    for want, y in zip(load_outputs(case), got, strict=True):
        np.testing.assert_allclose(y, want.astype("f"), rtol=1e-3, atol=1e-5, strict=True)


@pytest.mark.parametrize("folder", corpus_folders("models/onnx_*"))
def test_model_in_float(tmp_path, folder):
    got = compute(tmp_path, folder / "import.txt", folder / "input_0.npy", inDataNorm=0)
    assert agreement(load_outputs(folder), got) > (40 if folder.name.endswith("fp16") else 70)


@pytest.mark.parametrize("folder", corpus_folders("models/onnx_*"))
def test_model_has_one_result_at_8_bits(tmp_path, folder):
    nets = [
        import_net(folder / "import.txt", tmp_path / f"{n}.bin", numFrames=2, threads=n)
        for n in (1, 2)
    ]
    assert nets[0].read_bytes() == nets[1].read_bytes()
    image = next((folder / "../../images/scenes").glob("**/*.jpg"))
    want = run(nets[0], image, isa="reference", threads=2)
    assert all(np.isfinite(y).all() for y in want) and any(y.any() for y in want)
    has_avx2 = " avx2" in Path("/proc/cpuinfo").read_text()
    for isa in [None, "avx2"][: 1 + has_avx2]:
        for threads in 1, 2:
            for a, b in zip(want, run(nets[0], image, isa=isa, threads=threads), strict=True):
                np.testing.assert_array_equal(a, b, f"{isa} on {threads} threads")


@pytest.mark.skipif(not ZOO, reason="TIDLC_ZOO does not name the folder of export_zoo.py")
@pytest.mark.parametrize("bits", [32, 8])
@pytest.mark.parametrize("path", ZOO or [None], ids=lambda path: path and path.stem)
def test_zoo(tmp_path, rng, path, bits):
    x = rng.standard_normal([1, *session(path).get_inputs()[0].shape[1:]], np.float32)
    np.save(data := tmp_path / "frames.npy", x)
    got = compute(tmp_path, path, x, numParamBits=bits, inData=data)
    figure = agreement(reference(path, x), got)
    (tmp_path / "net.bin").unlink()
    print(f"{path.stem}: {figure:.1f} dB at {bits} bits")
    assert figure > (70 if bits == 32 else 10)
