"""The commands: their arguments, exit statuses, streams and repeatability."""

import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node
from scene import NORMALIZE, convolutions, float_net, net, pair, photos, says, summary
from support import ROOT, TIDLC, dump, run, save_model, sqnr, tidlc

DEMO = ROOT / "examples/demo"


@pytest.mark.parametrize(
    "words, complaint",
    [
        ("", "tidlc import"),
        ("imprt", "no command"),
        ("import", "missing"),
        ("import a.txt b.txt", "too many"),
        ("import a.txt --inWidth", "needs a value"),
        ("import a.txt --threads many", "many"),
        ("import a.txt --threads -1", "-1"),
        ("run net.bin --output-dir .", "--input is missing"),
        ("run net.bin --input a.png", "--output-dir is missing"),
        ("dump net.bin --colour", "--colour"),
        ("dump net.bin --json=1", "--json"),
    ],
)
def test_wrong_call(words, complaint):
    done = tidlc(*words.split(), status=2)
    says(done.stderr, complaint)
    assert not done.stdout


def test_help():
    says(tidlc("--help").stdout, "tidlc import", "tidlc run", "tidlc bench", "tidlc options")
    says(tidlc("run", "--help").stdout, "--output-dir")
    says(tidlc("import", "--help-inscale").stdout, "standard deviation")
    says(tidlc("options", "inScales", status=1).stderr, "inScale,")
    assert tidlc("--version").stdout.startswith("tidlc ")


def test_every_key_is_explained():
    listing = tidlc("options").stdout
    for row in json.loads(tidlc("options", "--json").stdout)["options"]:
        assert row["key"] in listing
        assert row["meaning"]
        assert row["status"] != "active" or row["default"] and row["values"]


def test_a_model_is_known_without_its_extension():
    assert float_net(convolutions("weights")).read_bytes() == float_net(convolutions()).read_bytes()
    says(tidlc("import", "weights", modelType=3, status=1).stderr, "modelType = 2")
    os.mkdir("saved")
    Path("saved/saved_model.pb").touch()
    says(tidlc("import", "saved", status=1).stderr, "SavedModel")


def test_summary_reports_what_a_run_gives():
    photos(1)
    keys = NORMALIZE | {"inData": "images"}
    want = run(float_net(convolutions(), **keys), "images")[0]
    report = summary("model.onnx", **keys)
    assert report["outputs"][0]["sqnr_db"] == pytest.approx(
        sqnr(want, run("net.bin", "images")[0]), abs=0.01
    )
    assert report["measured_on"] == "fitted frames"
    assert report["net_bytes"] == os.path.getsize("net.bin")
    assert report["arena_bytes"] == dump("net.bin")["arena_bytes"]


def test_float_import_needs_no_data():
    assert summary(convolutions(), numParamBits=32)["measured_on"] == "synthetic input"
    says(tidlc("import", "model.onnx", status=1).stderr, "inData", "numParamBits = 32")


def test_bench():
    done = tidlc("bench", float_net(convolutions()), "--json", "--layers", seconds=0)
    result = json.loads(done.stdout)
    assert 0 < result["min_ms"] <= result["median_ms"]
    assert sum(row["macs"] for row in result["layers"]) == pytest.approx(dump("net.bin")["macs"])
    says(tidlc("bench", "net.bin", "--layers", seconds=0).stdout, "Conv", "median")


def test_run_refusals():
    photos(2)
    float_net(pair(), inDataNorm=0)
    for words, status, complaint in [
        ("net.bin --input images", 1, "model has 2"),
        ("net.bin --input images --input images/0.png", 1, "as many"),
        ("net.bin --input images --input images --input images", 2, "3 files"),
        ("net.bin --input images --input images --isa mmx", 1, "reference"),
        ("pair.onnx --input images", 1, "tidlc import"),
    ]:
        says(tidlc("run", *words.split(), "--output-dir", "out", status=status).stderr, complaint)
    assert not os.path.exists("out")


def test_full_standard_output():
    with open("/dev/full", "w") as full:
        done = subprocess.run([TIDLC, "options"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    says(done.stderr, "standard output")


def on_terminal(*args):
    """The process, and the terminal that its standard error goes to."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen([TIDLC, *map(str, args)], stderr=theirs, stdout=subprocess.DEVNULL)
    os.close(theirs)
    return process, os.fdopen(ours, "rb", 0)


def test_progress_shows_only_on_a_terminal():
    process, terminal = on_terminal("import", DEMO / "import.txt", "--calibrationOption", 0)
    with terminal:
        assert terminal.read(10).startswith(b"\rreading")
        assert process.wait() == 0
    assert not tidlc("import", DEMO / "import.txt", calibrationOption=0).stderr


def test_interrupt_leaves_nothing():
    keys = ["--inFileFormat", 4, "--numFrames", 10**8, "--calibrationOption", 0]
    process, terminal = on_terminal("import", DEMO / "import.txt", *keys)
    with terminal:
        terminal.read(1)
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert not os.listdir()


@pytest.mark.parametrize("keys", [{}, {"numParamBits": 16}, {"calibrationOption": 7}])
def test_one_net_and_one_result_on_any_threads_and_processor(keys):
    keys = keys | {
        "numFrames": 12,
        "biasCalibrationIterations": 2 if "calibrationOption" in keys else None,
    }
    nets = {net(DEMO / "import.txt", threads=threads, **keys).read_bytes() for threads in [1, 3]}
    assert len(nets) == 1
    choices = tidlc("bench", "net.bin", isa="none", status=1).stderr.split("one of ")[1]
    want = run("net.bin", DEMO / "images/new", isa="reference", threads=1)[0]
    assert list(want.argmax(1)) == [0, 4, 5, 1, 3, 2]
    for isa in choices.strip().split(", "):
        for threads in [1, 2, 5]:
            assert np.array_equal(
                run("net.bin", DEMO / "images/new", isa=isa, threads=threads)[0], want
            )


def test_a_fixed_point_net_without_a_convolution_has_one_result(rng):
    """At 16 bits, a product of two activations runs in float."""
    nodes = [make_node("Tanh", ["x"], ["t"]), make_node("MatMul", ["x", "t"], ["y"])]
    model = save_model("m.onnx", nodes, {"x": [1, 24, 24]}, ["y"])
    np.save("x.npy", rng.standard_normal((4, 24, 24), "f"))
    made = net(model, inData="x.npy", numParamBits=16)
    assert np.array_equal(run(made, "x.npy")[0], run(made, "x.npy", isa="reference")[0])


@pytest.mark.parametrize(
    "typed, offered",
    [
        ("imp", ["import"]),
        ("import a.txt --inSc", ["--inScale"]),
        ("import a.txt --inLayout n", ["nchw", "nhwc"]),
        ("run net.bin --out", ["--output-dir"]),
        ("run net.bin --input a", []),
    ],
)
def test_completion(typed, offered):
    words = ["tidlc", *typed.split()]
    script = tidlc("manual", "bash").stdout + (
        'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _tidlc tidlc "${@: -1}" "${@: -2:1}";'
        'echo "${COMPREPLY[@]}"'
    )
    assert (
        subprocess.check_output(["bash", "-c", script, "-", *words], text=True).split() == offered
    )
