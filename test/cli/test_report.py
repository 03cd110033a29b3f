"""The report and the drawings, as a browser and Graphviz see them."""

import base64
import html
import io
import json
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from onnx.helper import make_node
from PIL import Image
from support import dump, import_net, need_tool, save_model, tidlc

HOSTILE = [
    "</title></svg><script>document.title='run'</script>",
    '"><img src=x onerror="document.title=\'run\'">&amp;',
    '"]; n0 -> n0; x [label="\\N\\',
    "../../up\x1b[2J\x9b\nline",
    "größe/" + "é" * 80,
]
SHOWN = [re.sub("[\x1b\x9b\n]", "?", name) for name in HOSTILE]

# Runs after the page's own script, and leaves what it saw in the document.
PROBE = """<script>{
const all = s => [...document.querySelectorAll(s)], rect = e => e.getBoundingClientRect();
const boxes = all('.net g').map(g => [rect(g.querySelector('rect')), g]);
const crosses = (a, b) =>
  a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const seen = {
  title: document.title, boxes: boxes.length,
  overlaps: boxes.filter(([a], i) => boxes.slice(0, i).some(([b]) => crosses(a, b))).length,
  spills: boxes.filter(([r, g]) => [...g.querySelectorAll('text')].some(
    t => rect(t).right > r.right || rect(t).left < r.left)).map(([, g]) => g.textContent),
  loads: performance.getEntriesByType('resource').length,
  tips: all('.net g title').map(t => t.textContent)};
if (document.querySelector('#layers')) {
  const names = () =>
    all('#layers tbody tr:not([hidden]) .n').map(c => c.innerText.split('\\n')[0]);
  Object.assign(seen, {
    sections: all('section').map(s => s.id), names: names(),
    verdict: all('#verdict')[0].innerText,
    tooWide: document.documentElement.scrollWidth > innerWidth,
    height: document.documentElement.scrollHeight,
    deadLinks: all('a').filter(a => !document.querySelector(a.getAttribute('href'))).length,
    histograms: all('.bins path:first-of-type').filter(p => p.getBBox().height > 0).length,
    buffers: all('#memory rect').length, pictures: all('img').map(i => i.src),
    worstInView: crosses(rect(all('.net .worst')[0]), rect(all('#graph .pane')[0]))});
  all('#layers th')[4].click();
  seen.sorted = names();
  const box = all('#layers input')[0];
  box.value = 'CONCAT';
  box.dispatchEvent(new Event('input'));
  seen.filtered = names();
}
document.body.innerHTML = '<pre id=seen></pre>';
document.getElementById('seen').textContent = JSON.stringify(seen);
}</script>"""


def browse(path):
    start = "<!DOCTYPE html><meta charset=utf-8><body>" if path.endswith(".svg") else ""
    Path("probed.html").write_text(start + Path(path).read_text() + PROBE)
    flags = "--headless --no-sandbox --disable-gpu --user-data-dir=profile --window-size=1200,900"
    quiet = "--disable-background-networking --disable-component-update --no-first-run"
    command = [need_tool("chromium"), *flags.split(), *quiet.split(), "--dump-dom", "probed.html"]
    page = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    return json.loads(html.unescape(re.search('<pre id="seen">(.*?)</pre>', page, re.S)[1]))


def branching_net(names, **options):
    """Blocks of two convolutions side by side, joined and added to a skip."""
    rng, nodes, constants = np.random.default_rng(0), [], {}

    def conv(x, y, inputs, outputs):
        constants[f"w{len(nodes)}"] = rng.normal(0, 0.1, (outputs, inputs, 1, 1)).astype("f")
        nodes.append(make_node("Conv", [x, f"w{len(nodes)}"], [y]))
        return y

    x = conv("image", "stem", 3, 4)
    for k, name in enumerate(names):
        nodes.append(make_node("MaxPool", [x], [f"pool{k}"], kernel_shape=[3, 3], pads=[1] * 4))
        parts = [conv(x, f"left{k}", 4, 2), conv(f"pool{k}", f"right{k}", 4, 2)]
        nodes.append(make_node("Concat", parts, [f"both{k}"], axis=1))
        nodes.append(make_node("Max", [x, f"both{k}"], [x := name]))
    save_model("model.onnx", nodes, {"image": (1, 3, 8, 12)}, [x], constants)
    pixels = rng.integers(0, 256, (8, 12, 3), "u1")
    Image.fromarray(pixels).save("frame.png")
    options |= {"inData": "frame.png", "inDataNorm": 0, "calibrationOption": 0}
    return import_net("model.onnx", "net.bin", **options), pixels


@pytest.mark.unsanitized
def test_report():
    net, pixels = branching_net(HOSTILE, report="report.html", inDataFormat=0)
    layers, seen = dump(net)["layers"], browse("report.html")
    options = {"input": "frame.png", "inDataNorm": 0, "inDataFormat": 0}
    found = tidlc("compare", "model.onnx", net, json=True, report="again.html", **options)
    found = json.loads(found.stdout)

    assert seen["sections"] == ["verdict", "depth", "graph", "layers", "memory", "cost", "input"]
    assert seen["verdict"].startswith(found["verdict"])
    assert found["verdict"] in Path("again.html").read_text()
    assert seen["title"] == "net.bin: tidlc report" and set(SHOWN) <= set(seen["names"])
    assert seen["boxes"] == len(layers) + 2 and seen["histograms"] == len(layers) + 1
    assert seen["buffers"] and seen["worstInView"]
    assert not {
        key: seen[key]
        for key in ("overlaps", "spills", "loads", "deadLinks", "tooWide")
        if seen[key]
    }
    assert not re.search(r"https?:|<link|@import", Path("report.html").read_text())
    worst = next(i for i, layer in enumerate(layers) if layer["name"] == found["worst"])
    assert seen["sorted"][0] == seen["names"][1 + worst]
    assert sorted(seen["filtered"]) == [f"both{k}" for k in range(len(HOSTILE))]
    as_rgb, as_bgr = (
        np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.split(",")[1], validate=True))))
        for uri in seen["pictures"]
    )
    assert (as_bgr == pixels).all() and (as_rgb == pixels[..., ::-1]).all()


@pytest.mark.unsanitized
def test_report_of_a_thousand_layers():
    branching_net([f"block{k}" for k in range(200)], report="report.html")
    seen = browse("report.html")
    assert seen["boxes"] > 1000 and len(seen["filtered"]) == 200
    assert seen["height"] < 4000 and seen["worstInView"]
    assert not {
        key: seen[key] for key in ("overlaps", "spills", "deadLinks", "tooWide") if seen[key]
    }
    assert Path("report.html").stat().st_size < 2e6


@pytest.mark.unsanitized
def test_drawing_in_a_browser():
    net, _ = branching_net(HOSTILE)
    seen = browse("net.bin.svg")
    assert seen["boxes"] == len(dump(net)["layers"]) + 2 and seen["title"] != "run"
    assert not {key: seen[key] for key in ("overlaps", "spills", "loads") if seen[key]}
    assert set(SHOWN) <= set(seen["tips"])


@pytest.mark.unsanitized
def test_dot_in_graphviz():
    net, _ = branching_net(HOSTILE)
    text, layers = tidlc("dump", net, format="dot").stdout, dump(net)["layers"]
    graph = json.loads(subprocess.check_output([need_tool("dot"), "-Tjson"], input=text.encode()))
    edges = sorted((edge["tail"], edge["head"]) for edge in graph["edges"])
    wanted = [(source, layer["id"]) for layer in layers for source in layer["inputs"]]
    assert edges == sorted([*wanted, (len(layers), len(layers) + 1)])
    drawn = {step.get("text") for node in graph["objects"] for step in node["_ldraw_"]}
    assert set(SHOWN) <= drawn


def test_names_stay_text_without_a_browser():
    net, _ = branching_net(HOSTILE, report="report.html", writeTraceLevel=1)
    svg = tidlc("dump", net, format="svg").stdout
    assert svg == Path("net.bin.svg").read_text()
    texts = [e.text for e in ElementTree.fromstring(svg).iter()]
    assert set(SHOWN) <= set(texts) and "[1, 8, 12, 4]" in texts and "w8 u8" in texts
    assert Path("report.html").read_text().count("<script") == 1
    assert tidlc("dump", net).stdout == Path("net.bin.txt").read_text()
    assert all(re.fullmatch(r"net\.bin[\d_x]+\.y", path.name) for path in Path().glob("**/*.y"))

    options = {"input": "frame.png", "inDataNorm": 0}
    text = tidlc("compare", "model.onnx", net, **options).stdout
    assert all(name in text for name in SHOWN) and not re.search("[\x1b\x9b]", text)
    found = json.loads(tidlc("compare", "model.onnx", net, json=True, **options).stdout)
    assert set(HOSTILE) <= {row["name"] for row in found["layers"]}
    assert "svg or dot" in tidlc("dump", net, format="png", status=2).stderr


def test_the_user_s_own_files_are_not_replaced():
    branching_net(["y"])
    own = {"mine.txt": "inputNetFile = model.onnx\nnumParamBits = 32\n", "mine.svg": "<svg/>"}
    for name, text in own.items():
        Path(name).write_text(text)
    for _ in range(2):
        assert tidlc("import", "mine.txt", outputNetFile="mine").stderr.count("left out") == 2
    for options in ({"outputNetFile": "mine", "force": True}, {"report": "mine.txt"}):
        assert "is an input" in tidlc("import", "mine.txt", status=1, **options).stderr
    assert {name: Path(name).read_text() for name in own} == own
    done = tidlc("import", "mine.txt", outputNetFile="net.bin")
    assert "net.bin.txt, net.bin.svg" in done.stdout and not done.stderr
