"""Measures fixed-point nets against their float models, on images that calibration never saw.

    accuracy.py FOLDER... [--cache DIR] [--frames N] [--import-options "--key value ..."]

A FOLDER holds import.txt, whose inData is a calibration.txt with an evaluation.txt beside it. Each
line gives the mean SQNR of the outputs; for a classifier also both top-1 figures and the share of
images on which the two nets agree. TIDLC names the program.
"""

import argparse
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

TIDLC = os.environ.get("TIDLC", Path(__file__).resolve().parents[2] / "build/examples/tidlc")


def tidlc(*args):
    done = subprocess.run([TIDLC, *map(str, args)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)


def evaluation_set(folder):
    """The images, and their labels."""
    listing = re.search(r'inData\s*=\s*"(.*)"', (folder / "import.txt").read_text())[1]
    listing = (folder / listing).resolve().with_name("evaluation.txt")
    lines = [line.split() for line in listing.read_text().splitlines()]
    return [listing.parent / name for name, _ in lines], np.array([int(k) for _, k in lines])


def answers(folder, images, work, options, threads):
    """The outputs of the model, imported with these options. `work` keeps them."""
    if not (work / "output_0.npy").exists():
        work.mkdir(parents=True, exist_ok=True)
        (work / "images.txt").write_text("".join(f"{image}\n" for image in images))
        net = work / "net.bin"
        tidlc("import", folder / "import.txt", "--outputNetFile", net, *options, *threads)
        tidlc("run", net, "--input", work / "images.txt", "--output-dir", work, *threads)
        net.unlink()
    return [np.load(path).astype("d") for path in sorted(work.glob("output_*.npy"))]


def sqnr(want, got):
    return 10 * np.log10(np.sum(want**2) / (np.sum((want - got) ** 2) + 1e-30))


def classes(scores, count):
    scores = scores.reshape(count, -1)
    return scores.argmax(axis=1) - (scores.shape[1] == 1001)  # the first is "background"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--cache", type=Path, help="keeps the float outputs between calls")
    parser.add_argument("--frames", type=int, help="evaluates only so many images")
    parser.add_argument("--threads", default="0")
    parser.add_argument("--import-options", default="")
    args = parser.parse_args()
    threads = ["--threads", args.threads]
    losses = []
    for folder in args.folders:
        images, labels = (part[: args.frames] for part in evaluation_set(folder))
        with tempfile.TemporaryDirectory() as scratch:
            kept = (args.cache or Path(scratch)) / f"{folder.name}.{len(images)}"
            want = answers(folder, images, kept, ["--numParamBits", 32], threads)
            got = answers(folder, images, Path(scratch), args.import_options.split(), threads)
        line = f"{folder.name:32} {np.mean(list(map(sqnr, want, got))):5.1f} dB"
        if len(set(labels)) > 2:
            exact, fixed = classes(want[0], len(labels)), classes(got[0], len(labels))
            top1 = [100 * np.mean(picks == labels) for picks in (exact, fixed)]
            losses.append(top1[0] - top1[1])
            line += (
                f"  top-1 {top1[0]:.1f} -> {top1[1]:.1f}  agreement {np.mean(exact == fixed):.1%}"
            )
        print(line, flush=True)
    if losses:
        print(f"top-1 points lost: mean {np.mean(losses):.2f}, worst {max(losses):.2f}")


if __name__ == "__main__":
    main()
