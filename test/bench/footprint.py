#!/usr/bin/env python3
"""Measures how long each runtime takes to open a model, and its peak memory through three runs.

Each form gets a process of its own, in which its runtime has already opened and run a tiny model,
so that neither figure counts the library's own start. The models are those of speed.py.
"""

import argparse
import re
import statistics
import subprocess
import sys
from pathlib import Path

from runners import BUILD, forms, opening_seconds
from speed import SETS, find_model


def status_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def probe(name: str, form: str, work: Path) -> None:
    forms(find_model("tiny_32x32", work), 1, None)[form]()()
    start = forms(find_model(name, work), 1, None)[form]
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = status_megabytes("VmRSS")
    run = start()
    for _ in range(3):
        run()
    print(opening_seconds[-1] * 1e3, status_megabytes("VmHWM") - before)


def measure(name: str, form: str, work: Path) -> tuple[float, float] | None:
    command = [sys.executable, __file__, name, "--probe", form, "--work", str(work)]
    found = []
    for _ in range(2):  # the first may have to convert the model
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            return None
        found.append([float(word) for word in done.stdout.split()[-2:]])
    return min(ms for ms, _ in found), found[-1][1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="?", default="mobile", help="a set, or names with commas")
    parser.add_argument("--work", type=Path, default=BUILD / "bench")
    parser.add_argument("--probe", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.probe:
        probe(args.names, args.probe, args.work)
        return
    ratios: list[list[float]] = [[], []]
    for name in SETS.get(args.names, args.names).replace(",", " ").split():
        chosen = [f for f in forms(find_model(name, args.work), 1, None) if f.endswith("int8")]
        found = {form: pair for form in chosen if (pair := measure(name, form, args.work))}
        print(
            f"{name:34}", ", ".join(f"{f} {ms:.2f} ms {mb:.1f} MB" for f, (ms, mb) in found.items())
        )
        ours = found.pop("tidlc int8")
        for i in range(2):
            ratios[i].append(min(pair[i] for pair in found.values()) / max(ours[i], 0.01))
    for label, values in zip(("opening", "memory"), ratios, strict=True):
        mean = statistics.geometric_mean(values)
        print(f"best peer's {label} / tidlc's: geometric mean {mean:.1f}, least {min(values):.1f}")


if __name__ == "__main__":
    main()
