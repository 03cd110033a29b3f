"""What the conformance tests share: the `tidlc` program, the corpus and small ONNX models.

TIDLC names the program (default: build/examples/tidlc), and TIDLC_CORPUS the corpus.
"""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
TIDLC = os.path.abspath(os.environ.get("TIDLC", ROOT / "build/examples/tidlc"))
CORPUS = Path(os.environ["TIDLC_CORPUS"]).resolve() if os.environ.get("TIDLC_CORPUS") else None

needs_corpus = pytest.mark.skipif(CORPUS is None, reason="TIDLC_CORPUS is not set")


def corpus_folders(pattern):
    """Parameters for the folders that match, as in "models/onnx_*" or "../cases/*"."""
    if CORPUS is None:
        return [pytest.param(None, marks=needs_corpus, id="corpus")]
    folders = sorted(path for path in CORPUS.glob(pattern) if path.is_dir())
    assert folders, f"nothing in {CORPUS} matches {pattern}"
    return [pytest.param(folder, id=folder.name) for folder in folders]


def flags(**options):
    """--key value; a list gives several values, True a switch and None nothing."""
    words = []
    for key, value in options.items():
        if value is not None:
            values = [] if value is True else value if isinstance(value, list | tuple) else [value]
            words += [f"--{key}", *values]
    return words


def tidlc(*args, status=0, cwd=None, **options):
    """Runs the program, and asserts its exit status."""
    command = [TIDLC, *map(str, [*args, *flags(**options)])]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", cwd=cwd)
    assert done.returncode == status, f"{' '.join(command)}: {done.returncode}\n{done.stderr}"
    return done


def import_net(source, net, *args, **options):
    """Imports a config or a model to the path `net`, and returns that."""
    tidlc("import", source, *args, outputNetFile=net, **options)
    return net


def refusal(source, *args, **options):
    """The message of an import that must end with status 1 and write nothing."""
    with tempfile.TemporaryDirectory() as folder:
        net = Path(folder, "net.bin")
        done = tidlc("import", source, *args, status=1, outputNetFile=net, **options)
        assert not os.listdir(folder)
    return done.stderr


def load_outputs(folder):
    count = len(list(Path(folder).glob("output_*.npy")))
    return [np.load(Path(folder, f"output_{k}.npy")) for k in range(count)]


def run(net, *inputs, **options):
    """The outputs for arrays or files, one for each input."""
    with tempfile.TemporaryDirectory() as folder:
        args = []
        for i, x in enumerate(inputs):
            if isinstance(x, np.ndarray):
                np.save(path := Path(folder, f"input_{i}.npy"), x)
                x = path
            args += ["--input", x]
        tidlc("run", net, *args, "--output-dir", folder, **options)
        return load_outputs(folder)


def dump(net):
    return json.loads(tidlc("dump", net, "--json").stdout)


def sqnr(want, got):
    """Signal to noise in dB, at most 150; -150 if `got` has a NaN."""
    assert want.shape == got.shape
    want = want.astype("d")
    ratio = (np.sum(want**2) + 1e-30) / (np.sum((want - got) ** 2) + 1e-45)
    return min(10 * np.log10(ratio), 150.0) if ratio > 0 else -150.0


def save_model(path, nodes, inputs, outputs, constants=None, opset=17):
    """Writes a float ONNX model. `inputs` maps names to shapes, and `outputs` lists names."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in inputs.items()],
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in outputs],
        [numpy_helper.from_array(np.asarray(v), n) for n, v in (constants or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    Path(path).write_bytes(model.SerializeToString())
    return path


def need_tool(name):
    """The path of a program from the `ci` lines of .ci/packages.txt. CI fails where others skip."""
    path = shutil.which(name)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path
