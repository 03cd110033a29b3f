#!/usr/bin/env python3
"""Times tidlc beside ONNX Runtime, OpenVINO and LiteRT, interleaved in one process.

Needs onnxruntime, openvino, nncf, ai-edge-litert, and onnx2tf on the PATH.
Models come from TIDLC_CORPUS, and from
TIDLC_ZOO, a folder that test/conformance/export_zoo.py has filled. Each form runs in short bursts,
in turn; its latency is the median of its bursts' medians.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
from runners import BUILD, ROOT, TIDLC, Model, Run, forms, made, tidlc_net
from shapes import MAKERS

SETS = {
    "mobile": """mobilenet_v2 mobilenet_v3_small shufflenet_v2_x1_0 efficientnet_b0 onnx_yolox_nano
        onnx_fastestdet onnx_yunet_n_320 onnx_ultraface_slim320 onnx_ppocr_v3_det
        tflite_mobilenet_v1_025_224 tflite_mobilenet_v1_025_128_uint8 tflite_mobilenet_v2_224_int8
        tflite_resnet8 tflite_resnet8_int8 tflite_vww_96_int8 tflite_deeplabv3_257""",
    "dense": "resnet18 resnet50 squeezenet1_1 vit_b_16",
    "onnx": """onnx_squeezenet_fp16 onnx_cifar10_cnn onnx_yunet_n_320 onnx_fastestdet
        onnx_yolox_nano onnx_ultraface_slim320 onnx_ppocr_v3_det onnx_ppocr_cls
        onnx_super_resolution""",
    "wide": " ".join(MAKERS),
}
BURST_SECONDS = 0.025  # more with threads, which the system needs time to spread
REST_SECONDS = 0.08  # with several threads, so that the last runtime's threads stop spinning


def find_model(name: str, work: Path) -> Model:
    folder = work / name
    folder.mkdir(parents=True, exist_ok=True)
    source = Path(os.environ.get("TIDLC_CORPUS", "."), "models", name)
    if source.is_dir():
        path = next(p for p in source.iterdir() if p.suffix in (".onnx", ".tflite"))
        x = np.load(source / "input_0.npy")
        frames = np.stack([np.roll(x, 7 * i, 2) for i in range(4)])
        return Model(name, path, frames, folder, name.endswith("int8"))
    path = Path(os.environ.get("TIDLC_ZOO", "."), f"{name}.onnx")
    if name in MAKERS:
        path = made(folder / f"{name}.onnx", MAKERS[name])

    def make(file: Path) -> None:
        dims = onnx.load(path).graph.input[0].type.tensor_type.shape.dim
        np.save(
            file, np.random.default_rng(0).standard_normal([4, *(d.dim_value for d in dims)], "f")
        )

    return Model(name, path, np.load(made(folder / "noise.npy", make)), folder)


def burst(run: Run, seconds: float) -> float:
    run()
    times: list[float] = []
    while sum(times) < seconds or len(times) < 2:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def measure(model: Model, threads: int, args: argparse.Namespace) -> dict[str, float]:
    runs = {}
    for form, start in forms(model, threads, args.isa).items():
        if form == "tidlc int8" or re.search(args.forms, form):
            try:
                run = start()
                run()
                runs[form] = run
            except Exception as error:
                if form.startswith("tidlc"):
                    raise
                print(f"{model.name}: no {form}: {str(error).strip()[:150]!r}", file=sys.stderr)
    times: dict[str, list[float]] = {form: [] for form in runs}
    for _ in range(args.rounds):
        for form, run in runs.items():
            time.sleep(REST_SECONDS * (threads > 1))
            times[form].append(burst(run, BURST_SECONDS * threads**2))
    return {form: (min if args.least else statistics.median)(ms) for form, ms in times.items()}


def measure_peak(isa: str | None, work: Path) -> float:
    headers = [p for p in ROOT.glob("runtime/*/*.h") if f"name##_{isa}\n" in p.read_text()]
    program = work / "peak"
    flags = ["-O2", "-march=native", f'-DRT_VECTOR_HEADER="{headers[0]}"', "-o", str(program)]
    includes = [f"-I{ROOT}", f"-I{ROOT}/include"]
    subprocess.run(["cc", *flags, *includes, ROOT / "test/bench/peak.c"], check=True)
    return float(subprocess.check_output([program]))


def ask(*command: str | Path) -> dict:
    return json.loads(subprocess.check_output([TIDLC, *command, "--json"]))


def ratios(ms: dict[str, float]) -> dict[str, float]:
    ours = ms["tidlc int8"]
    found = {}
    for label, prefixes in {"fastest peer": ("ORT", "OpenVINO", "LiteRT"), "ORT": "ORT"}.items():
        if times := [value for form, value in ms.items() if form.startswith(prefixes)]:
            found[f"{label} / int8"] = min(times) / ours
    if "tidlc int16" in ms:
        found["int16 / int8"] = ms["tidlc int16"] / ours
    if "tidlc float" in ms and "ORT float" in ms:
        found["ORT float / float"] = ms["ORT float"] / ms["tidlc float"]
    return found


def report(names: list[str], threads: int, args: argparse.Namespace) -> None:
    summary: dict[str, list[float]] = {}
    peak = 0.0
    for name in names:
        model = find_model(name, args.work)
        ms = measure(model, threads, args)
        net = tidlc_net(model, 8)
        peak = peak or measure_peak(args.isa or ask("bench", net)["isa"], args.work)
        macs = sum(layer["macs"] for layer in ask("dump", net)["layers"])
        found = ratios(ms)
        for label, value in found.items():
            summary.setdefault(label, []).append(value)
        share = macs / ms["tidlc int8"] / 1e6 / peak / threads
        print(
            f"{name:34} {found.get('fastest peer / int8', 0):5.2f}x {share:4.0%} of peak  ", end=""
        )
        print(", ".join(f"{form} {value:.4g}" for form, value in ms.items()), flush=True)
    print(f"{threads} thread(s), in ms; a core's peak is {peak:.0f} GMAC/s")
    for label, values in summary.items():
        mean = statistics.geometric_mean(values)
        print(
            f"  {label:20} geometric mean {mean:.2f}, from {min(values):.2f} to {max(values):.2f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["mobile", "dense"], help="or names with commas")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--isa", help="avx2 also limits OpenVINO, and leaves out the other peers")
    parser.add_argument("--forms", default="", help="a pattern for the forms to time")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--least", action="store_true", help="the best burst, on a busy machine")
    parser.add_argument("--work", type=Path, default=BUILD / "bench", help="keeps converted models")
    args = parser.parse_args()
    if args.isa == "avx2":
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
        args.forms = args.forms or "OpenVINO (int8$|float)"
    for names in args.sets:
        for threads in args.threads:
            report(SETS.get(names, names).replace(",", " ").split(), threads, args)


if __name__ == "__main__":
    main()
