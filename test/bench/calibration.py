"""Times calibration beside ONNX Runtime's and NNCF's, and shows how its memory grows with frames.

    calibration.py MODEL.onnx... [--repeats N] [--memory]

All tools get the same 32 seeded frames and every processor. Ours is timed as a whole command, from
the model's file to a verified net; the peers are timed inside Python, without their imports.
"""

import argparse
import logging
import os
import subprocess
import tempfile
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import nncf
import numpy as np
import onnxruntime
import openvino
from accuracy import TIDLC
from onnxruntime import quantization

FRAMES = 32


class Reader(quantization.CalibrationDataReader):
    def __init__(self, name, frames):
        self.feeds = iter({name: frame[None]} for frame in frames)

    def get_next(self):
        return next(self.feeds, None)


def smooth_frames(shape, count):
    """Noise whose neighbours are alike, as a photograph's are."""
    walk = np.random.default_rng(0).standard_normal((count, *shape[1:]), "f").cumsum(axis=-1)
    return np.sin(walk / 4)


def import_command(model, work, *options):
    return [
        TIDLC,
        "import",
        model,
        "--inData",
        work / "x.npy",
        "--outputNetFile",
        work / "net.bin",
        *options,
    ]


def seconds(action, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        with redirect_stdout(None):
            action()
        times.append(time.perf_counter() - start)
    return min(times)


def contenders(model, name, frames, work):
    def ours(*options):
        subprocess.run(import_command(model, work, *options), check=True, capture_output=True)

    def min_max():
        quantization.quantize_static(model, work / "q.onnx", Reader(name, frames), per_channel=True)

    def full():
        data = nncf.Dataset([frame[None] for frame in frames])
        nncf.quantize(openvino.Core().read_model(model), data, subset_size=len(frames))

    return {
        "tidlc min/max": partial(ours, "--calibrationOption", "0"),
        "ONNX Runtime": min_max,
        "tidlc default": ours,
        "NNCF": full,
    }


def peak_megabytes(model, shape, count, work):
    stack = np.lib.format.open_memmap(work / "x.npy", "w+", "f", (count, *shape[1:]))
    for first in range(0, count, 50):
        stack[first : first + 50] = smooth_frames(shape, 50)
    del stack
    command = import_command(model, work, "--numFrames", str(count))
    timed = ["/usr/bin/time", "-f", "%M", *command]  # a direct child would inherit our own peak
    done = subprocess.run(timed, check=True, capture_output=True, text=True)
    return int(done.stderr.split()[-1]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--memory", action="store_true", help="peak memory in place of time")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    ratios = []
    for model in args.models:
        port = onnxruntime.InferenceSession(model).get_inputs()[0]
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            if args.memory:
                peaks = {n: round(peak_megabytes(model, port.shape, n, work)) for n in (200, 2000)}
                print(f"{model}: MB by number of frames {peaks}")
                continue
            np.save(work / "x.npy", frames := smooth_frames(port.shape, FRAMES))
            tools = contenders(model, port.name, frames, work)
            times = {tool: seconds(action, args.repeats) for tool, action in tools.items()}
        print(
            f"{model}: " + ", ".join(f"{tool} {t:.2f} s" for tool, t in times.items()), flush=True
        )
        plain, runtime, default, peer = times.values()
        ratios.append((runtime / plain, peer / default))
    if ratios:
        first, second = np.exp(np.mean(np.log(ratios), axis=0))
        print(
            f"on {os.cpu_count()} processors: min/max is {first:.1f} times as fast as ONNX "
            f"Runtime's, and the default {second:.2f} times as fast as NNCF"
        )


if __name__ == "__main__":
    main()
