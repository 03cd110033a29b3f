#!/usr/bin/env python3
"""Estimates, with llvm-mca, the cycles of the Arm kernels' inner loops. Nothing is run.

Needs llvm-mca and the cross compilers of .ci/packages.txt.
"""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FLAGS = ["-O2", "-std=c11", "-fno-strict-aliasing", "-fno-tree-coalesce-vars", "-fno-tree-ter"]
FLAGS += ["-fno-schedule-insns", "-fno-tree-scev-cprop"]
PRODUCTS = {"smlal": 4, "smlal2": 4, "vmlal.s16": 4, "sdot": 16}  # in one instruction

# Compiler, its flags, llvm-mca's triple and processors, and the functions by source file.
TARGETS = [
    (
        "aarch64-linux-gnu-gcc",
        ["-march=armv8-a"],
        "aarch64",
        ["cortex-a53", "cortex-a72"],
        {"gemm": "pairs4", "depthwise": "sum_3_by_1"},
    ),
    (
        "aarch64-linux-gnu-gcc",
        ["-march=armv8.2-a+dotprod"],
        "aarch64",
        ["cortex-a55", "cortex-a76"],
        {"gemm": "quads4", "depthwise": "sum_5_by_1"},
    ),
    (
        "arm-linux-gnueabihf-gcc",
        ["-march=armv7-a", "-mfpu=neon", "-marm"],
        "armv7",
        ["cortex-a57"],
        {"gemm": "pairs2", "depthwise": "sum_3_by_1"},
    ),
]


def count_products(lines: list[str]) -> int:
    return sum(PRODUCTS.get(line.split()[0], 0) for line in lines)


def inner_loop(assembly: str, function: str) -> list[str]:
    """Of the loops without a branch inside, the one with the most products."""
    body = assembly.split(f"\n{function}:\n")[1].split(f".size\t{function},")[0]
    loops = []
    for block in re.split(r"^\.L\d+:\n", body, flags=re.MULTILINE):
        lines = [line.strip() for line in block.splitlines() if re.match(r"\t[a-z]", line)]
        ends = [i for i, line in enumerate(lines) if re.search(r"\s\.L\d+$", line)]
        loops.append(lines[: ends[0]] if ends else [])
    return max(loops, key=count_products)


def main() -> None:
    for compiler, flags, triple, processors, functions in TARGETS:
        for source, function in functions.items():
            command = [compiler, *FLAGS, *flags, '-DRT_VECTOR_HEADER="runtime/arm/neon.h"']
            command += ["-I.", "-Iinclude", "-S", "-o-", f"runtime/tuned/{source}.c"]
            loop = inner_loop(subprocess.check_output(command, cwd=ROOT, text=True), function)
            for processor in processors:
                model = ["llvm-mca", f"-mtriple={triple}", f"-mcpu={processor}", "-iterations=100"]
                report = subprocess.check_output(model, input="\n".join(loop), text=True)
                cycles = int(re.findall(r"Total Cycles:\s*(\d+)", report)[0]) / 100
                products = count_products(loop)
                print(
                    f"{triple:8} {processor:11} {function:11} {len(loop):3} instructions, "
                    f"{products} products, {cycles:.1f} cycles: {products / cycles:.1f} a cycle"
                )


if __name__ == "__main__":
    main()
