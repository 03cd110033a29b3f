"""The demo imports its model through the C API and names each shape."""

import subprocess
from pathlib import Path

from support import ROOT, TIDLC

DEMO = ROOT / "examples/demo"


def test_demo_names_every_shape():
    images = sorted((DEMO / "images/new").glob("*.jpg"))
    command = [Path(TIDLC).with_name("classify"), "import.txt", "labels.txt", *images]
    lines = subprocess.check_output(command, cwd=DEMO, text=True).splitlines()[-len(images) :]
    assert len(images) == 6
    assert [line.split()[-2] for line in lines] == [image.stem.split("_")[0] for image in images]
