"""Measures the detection layer: its 8-bit boxes against its float ones, and its time.

TIDLC_CORPUS=... python test/bench/detection.py [boxes] [time]
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "conformance"))
from detectors import Detector, matched
from support import CORPUS, import_net, run, tidlc

YOLOX = {"metaArchType": 6, "confidenceThreshold": 0.1}
MODELS = {
    "caffe_yufacedetect_ssd": ("scenes", {}),
    "caffe_wechat_qr_ssd": ("derived/qr", {}),
    "onnx_yolox_nano": ("scenes", YOLOX),
}


def import_model(name, work, **options):
    config = CORPUS / "models" / name / "import.txt"
    return import_net(config, work / "net.bin", threads=1, **MODELS[name][1], **options)


def boxes(name, work, **options):
    """For each image of both lists: rows of corners, score and class."""
    net, images = import_model(name, work, **options), CORPUS / "images" / MODELS[name][0]
    lists = [images / "calibration.txt", images / "evaluation.txt"]
    x = np.concatenate([run(net, path, threads=1)[0] for path in lists])
    return x[:, 0][..., [3, 4, 5, 6, 2, 1]] if x.ndim == 4 else x


def agreement(work):
    exact = {name: boxes(name, work, numParamBits=32) for name in MODELS}
    for title, options in {"8 bits": {"numParamBits": 8}, "default": {}}.items():
        pooled = []
        for name in MODELS:
            found = []
            for want, got in zip(exact[name], boxes(name, work, **options)):
                found += matched(want[want[:, 4] > 0.5], got[got[:, 4] > 0.3])
            print(f"{title:8} {name:24} {sum(found)} of {len(found)}")
            pooled += found
        print(f"{title:8} {'pooled':24} {sum(pooled)} of {len(pooled)}: {np.mean(pooled):.1%}")


def layer_time(title, net, frame):
    profile = json.loads(tidlc("bench", net, "--layers", "--json", input=frame).stdout)
    kept = np.count_nonzero(run(net, frame)[0][0, :, 4])
    ms = sum(row["median_ms"] for row in profile["layers"] if "DetectionOutput" in row["types"])
    print(f"{title}, {kept} boxes: {ms:.3f} ms of {profile['median_ms']:.2f}")


def timing(work):
    """8,400 anchors by 80 classes: YOLOX on a photograph, and YOLOv8's heads, which have no
    objectness to look at first, with random weights that leave some hundred candidates."""
    strides = (8, 16, 32)
    heads = {f"box{s}": (s, 64) for s in strides} | {f"cls{s}": (s, 80) for s in strides}
    d = Detector(work, heads, (640, 640), bias={f"cls{s}": -5 for s in strides})
    names = " ".join(f'box_input: "box{s}" class_input: "cls{s}"' for s in strides)
    description = f"""caffe_ssd {{ {names} score_converter: SIGMOID detection_output_param {{
        num_classes: 80 background_label_id: -1 code_type: CODE_TYPE_DIST2BBOX keep_top_k: 300
        confidence_threshold: 0.25 nms_param {{ nms_threshold: 0.45 }} }} }}"""
    d.detect(8, description, bits=8)
    layer_time("YOLOv8 heads", work / "net.bin", work / "image.npy")

    photograph = next(iter(sorted(CORPUS.glob("images/scenes/jpg/*"))))
    size = dict.fromkeys(["inWidth", "inHeight", "resizeWidth", "resizeHeight"], 640)
    options = {"numFrames": 4, "calibrationOption": 0, **size}
    layer_time("YOLOX", import_model("onnx_yolox_nano", work, **options), photograph)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in sys.argv[1:] or ["boxes", "time"]:
            {"boxes": agreement, "time": timing}[part](Path(folder))
