"""Builds exported folders for the host and for other processors, and runs them under qemu."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import support

HERE = Path(__file__).parent
STRICT = ["-std=c89", "-pedantic", "-Wall", "-Wextra", "-Werror"]


def call(*command, cwd=None, status=0):
    """What a program printed, on both streams."""
    words = [support.need_tool(command[0]), *map(str, command[1:])]
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@dataclass
class Target:
    name: str
    compiler: str
    link: str  # the command, with {} for the objects
    emulator: str = ""
    kernels: str = "reference"  # the fastest

    def compile(self, folder, *sources):
        objects = folder / self.name
        objects.mkdir(exist_ok=True)
        call(*self.compiler.split(), "-I", folder, "-c", *sources, cwd=objects)
        return [objects / (s.stem + ".o") for s in sources if isinstance(s, Path)]

    def library(self, folder):
        """The objects of all but the self-test."""
        sources = [s for s in sorted(folder.glob("*.c")) if s.name != "selftest.c"]
        objects = self.compile(folder, *STRICT, *sources)
        if self is HEXAGON:
            objects += self.compile(folder, HERE / "hexagon/libc.c")
        return objects

    def program(self, folder, library, main, *flags):
        objects = self.compile(folder, *flags, main) + library
        before, after = self.link.split("{}")
        path = objects[0].with_suffix(".elf")
        call(*before.split(), *objects, *after.split(), "-o", path)
        return path

    def run(self, program, *flags, status=0):
        words = self.emulator.split()
        return call(*words[:1], *flags, *words[1:], str(program), status=status)

    def self_test(self, folder, library=None, status=0):
        program = self.program(folder, library or self.library(folder), folder / "selftest.c")
        return self.run(program, status=status)

    def measure(self, folder, library, kernels):
        """The program of one inference, its instructions and its stack."""
        plugin = folder / "count.so"
        call("gcc", "-O2", "-shared", "-fPIC", HERE / "count.c", "-o", plugin)
        program = self.program(folder, library, HERE / "measure.c", f'-DISA="{kernels}"')
        printed = self.run(program, "-plugin", plugin)
        return program, number_after("instructions", printed), number_after("stack", printed)


def number_after(word, text):
    return int(re.search(word + r" (\d+)", text)[1])


M4 = "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfloat-abi=soft --specs=picolibc.specs"
HOST = Target("host", "gcc -O1", "gcc {} -lm")
POWERPC = Target(
    "powerpc", "powerpc-linux-gnu-gcc -O1", "powerpc-linux-gnu-gcc -static {} -lm", "qemu-ppc"
)
CORTEX_M4 = Target(
    "cortex-m4",
    M4 + " -O2 -ffunction-sections -fdata-sections",
    M4 + " --oslib=semihost --crt0=semihost -Wl,--defsym=__flash=0,--defsym=__flash_size=4M "
    "-Wl,--defsym=__ram=0x20000000,--defsym=__ram_size=4M,--defsym=__stack_size=16K {} -lm",
    "qemu-system-arm -M mps2-an386 -display none -semihosting -kernel",
    "cortex-m",
)
HEXAGON = Target(
    "hexagon",
    "clang --target=hexagon-unknown-linux-musl -mv67 -mhvx -mhvx-length=128b -O2 -ffreestanding "
    f"-fno-pic -nostdlibinc -isystem {HERE / 'hexagon'}",
    "ld.lld -static {}",
    "qemu-hexagon",
    "hvx",
)
