"""A pytest plugin that keeps the small files which the tests hand to `tidlc` as fuzzing seeds, in
a folder for each target under FUZZ_SEEDS."""

import hashlib
import io
import os
import re
import subprocess
from pathlib import Path

import numpy as np
from flatbuffers import flexbuffers
from PIL import ExifTags, Image

SEPARATOR = b"\n<part>\n"
LARGEST = 12_000
MODELS = {".onnx": "onnx", ".pb": "tensorflow", ".tflite": "tflite", ".prototxt": "caffe"}
original_run = subprocess.run


def keep(target, content):
    if 0 < len(content) <= LARGEST:
        (folder := Path(os.environ["FUZZ_SEEDS"], target)).mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


def read(folder, name):
    path = Path(folder, name)
    return path.read_bytes() if path.is_file() else b""


def keep_import(folder, source, words):
    options = dict(re.findall(r"--(\w+) (.*?) ?(?=--|$)", " ".join(words)))
    content = read(folder, source)
    keep("net", read(folder, options.pop("outputNetFile", "")))
    if Path(source).suffix not in MODELS:
        keep("config", content)
        return
    files = [read(folder, options.pop(k, "")) for k in ("inputParamsFile", "metaLayersNamesList")]
    if options.pop("inData", None):
        options.setdefault("numParamBits", 8)
    settings = "".join(f"{k}={v}\n" for k, v in options.items() if k != "threads").encode()
    keep(MODELS[Path(source).suffix], SEPARATOR.join([content, settings, *files]))
    keep("config", b"inputNetFile = model.onnx\n" + settings)
    keep("text", content if source.endswith(".prototxt") else files[1])


def observed_run(command, **settings):
    done = original_run(command, **settings)
    program, *words = map(str, command)
    if Path(program).name == "tidlc" and len(words) > 1 and words[0] == "import":
        keep_import(settings.get("cwd") or ".", words[1], words[2:])
    return done


def pytest_configure():
    subprocess.run = observed_run
    for dtype in ["u1", "i1", "<i2", ">i4", "<i8", "<f2", "<f4", ">f8", "?"]:
        for shape, order in ((1, 3, 2, 4), "C"), ((2, 3, 2, 4), "F"), ((3, 2, 4), "C"):
            np.save(content := io.BytesIO(), np.ones(shape, dtype, order))
            keep("npy", content.getvalue())
    for line in "frame.npy\n", "frame.npy 3\r\n", '# a\n"frame.npy" frame.npy\n', "a/b c.png 1\n":
        keep("list", line.encode())
        keep("list", 3 * line.encode() + b"\n")
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    Image.new("L", (1, 1)).save(content := io.BytesIO(), "JPEG", exif=exif)
    keep("exif", content.getvalue())
    for values in {"a": 1, "b": 0.5, "c": True}, {"wide": 1 << 40, "d": 0.1, "e": [1], "f": "g"}:
        keep("flexbuffers", bytes(flexbuffers.Dumps(values)))
