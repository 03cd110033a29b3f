"""Exported nets on other processors: the host's bits, in little memory and few instructions."""

import re
import subprocess

import numpy as np
import pytest
import support
from onnx import helper
from targets import CORTEX_M4, HERE, HEXAGON, POWERPC, call, number_after

pytestmark = pytest.mark.unsanitized

DEMO = support.ROOT / "examples/demo/import.txt"
FLOAT_OR_HEAP = r"__aeabi_(c?[fd]|u?[il]2[fd])\w*|__\w+[sd]f\d?\b|\bmalloc|\bs?brk"

# What tflite-micro's recording allocator reports for tflite_vww_96_int8; docs/embedded.md has how.
TFLITE_MICRO_ARENA = 103680


def export(source, folder, **options):
    net = support.import_net(source, folder / "net", **options)
    support.tidlc("export", net, format="c", output=folder / "c")
    return folder / "c"


def stated(folder, name, target=CORTEX_M4):
    values = re.findall(rf"define MODEL_{name} (\d+)", (folder / "model.h").read_text())
    return int(values[0 if target is HEXAGON else -1])


@pytest.fixture(scope="module")
def awkward_net(tmp_path_factory):
    """Integer convolutions of odd shapes, with every kind of epilogue, that run through rings."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("awkward")
    nodes, constants, names, channels = [], {}, ["x"], 3

    def add(kind, *more, **attributes):
        nodes.append(helper.make_node(kind, [names[-1], *more], [f"t{len(nodes)}"], **attributes))
        names.append(nodes[-1].output[0])

    for outputs, groups, kernel, stride, dilation, end in [
        (7, 1, (3, 3), 1, 1, "Relu"),
        (7, 7, (3, 3), 1, 1, "LeakyRelu"),
        (36, 1, (1, 1), 1, 1, "HardSwish"),
        (36, 36, (5, 5), 1, 1, "Add"),
        (36, 1, (1, 1), 1, 1, "Add"),
        (57, 3, (3, 1), 2, 1, "Tanh"),
        (132, 1, (1, 3), 1, 2, "LeakyRelu"),
        (132, 132, (3, 3), 2, 2, "Relu"),
        (132, 132, (1, 3), 1, 1, "Sigmoid"),
        (17, 1, (1, 1), 2, 1, "Relu"),
        (49, 1, (3, 3), 1, 1, "Relu"),
    ]:
        shape = (outputs, channels // groups, *kernel)
        constants[f"w{len(nodes)}"] = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("f")
        pads = [k // 2 * dilation for k in kernel] * 2
        window = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": pads}
        add("Conv", f"w{len(nodes)}", group=groups, **window)
        add(end, *([names[-2]] if end == "Add" else []))
        channels = outputs
    add("GlobalAveragePool")
    add("Flatten")
    add("Softmax")
    model = support.save_model(
        folder / "m.onnx", nodes, {"x": [1, 3, 37, 21]}, names[-1:], constants
    )
    np.save(folder / "frames.npy", rng.integers(0, 256, (8, 3, 37, 21), np.uint8))
    options = {"inData": folder / "frames.npy", "inDataNorm": 1, "inScale": [0.02] * 3}
    options |= {"inMean": [100.4, 120.7, 90.2], "numParamBits": 8, "outElementType": 0}
    return export(model, folder, maxArenaKB=36, **options)


@pytest.mark.parametrize("target", [CORTEX_M4, HEXAGON, POWERPC], ids=lambda t: t.name)
def test_awkward_layers_give_the_hosts_bits(awkward_net, target):
    assert not stated(awkward_net, "USES_FLOATS")
    assert f"{target.kernels} kernels: every layer matches" in target.self_test(awkward_net)


def runtime_sources(*parts):
    """With the flags that they need."""
    runtime = support.ROOT / "runtime"
    sources = [
        s for part in ("", "lanes", "reference", *parts) for s in (runtime / part).glob("*.c")
    ]
    return ["-I", support.ROOT, "-I", support.ROOT / "include", "-ffp-contract=off", *sources]


def test_cortex_m_kernels_match_on_random_layers(tmp_path):
    """Larger Arm cores have the same instructions, and a C library for the kernel test."""
    test = (support.ROOT / "test/runtime").glob("[kl]*.c")
    flags = ["-static", "-O1", "-D_GNU_SOURCE", "-DRT_HAVE_CORTEX_M", "-o", tmp_path / "kernels"]
    call("arm-linux-gnueabihf-gcc", *flags, *test, *runtime_sources("cortex_m"), "-lm")
    counts = re.findall(r"cortex-m: (\d+) layers", call("qemu-arm", tmp_path / "kernels", "100"))
    assert len(counts) == 2 and min(map(int, counts)) > 30


@support.needs_corpus
def test_hvx_takes_weights_with_zero_points_in_tiles(tmp_path):
    config = support.CORPUS / "models/tflite_mobilenet_v1_025_128_uint8/import.txt"
    folder = export(config, tmp_path, perfSimConfig="AM62A", msmcSize=0, numFrames=1)
    assert "L2 tiles" in support.tidlc("dump", tmp_path / "net").stdout
    assert "hvx kernels: every layer matches" in HEXAGON.self_test(folder)


def test_real_layers_give_the_hosts_bits_within_the_stated_stack(tmp_path):
    folder = export(DEMO, tmp_path, numParamBits=16, perfSimConfig="AM62A")
    library = CORTEX_M4.library(folder)
    assert "every layer matches" in CORTEX_M4.self_test(folder, library)
    program, _, stack = CORTEX_M4.measure(folder, library, "reference")
    assert stack <= stated(folder, "STACK_BYTES")
    assert re.search(FLOAT_OR_HEAP, call("arm-none-eabi-nm", program))  # so the pattern can match


def test_a_big_endian_processor_reads_net_files(tmp_path, rng):
    program = tmp_path / "load"
    call(
        "powerpc-linux-gnu-gcc",
        "-static",
        HERE / "load.c",
        *runtime_sources(),
        "-lm",
        "-o",
        program,
    )
    image = rng.integers(0, 256, (1, 3, 32, 32), np.uint8)
    for bits in (8, 16):
        net = support.import_net(DEMO, tmp_path / "net", numParamBits=bits)
        command = [support.need_tool("qemu-ppc"), program, net]
        raw = subprocess.run(command, input=image.tobytes(), capture_output=True, check=True).stdout
        np.testing.assert_array_equal(np.frombuffer(raw, ">f4"), support.run(net, image)[0][0])


def test_the_example_classifies_without_floats(tmp_path, monkeypatch):
    support.need_tool("qemu-system-arm")
    monkeypatch.setenv("TIDLC", support.TIDLC)
    printed = call(str(support.ROOT / "examples/bare_metal/run"), tmp_path)
    assert "cortex-m kernels: every layer matches" in printed
    answers = re.findall(r"drew a (\w+), saw a (\w+)", printed)
    assert len(answers) == 5 and all(drawn == seen for drawn, seen in answers)
    assert not re.search(FLOAT_OR_HEAP, call("arm-none-eabi-nm", tmp_path / "main.elf"))


@support.needs_corpus
@pytest.mark.parametrize(("target", "share"), [(CORTEX_M4, 2), (HEXAGON, 10)], ids=["m4", "hvx"])
def test_person_detection_is_small_and_fast(tmp_path, target, share):
    config = support.CORPUS / "models/tflite_vww_96_int8/import.txt"
    folder = export(config, tmp_path, maxArenaKB=20, numFrames=1)
    library = target.library(folder)
    assert f"{target.kernels} kernels: every layer matches" in target.self_test(folder, library)
    _, plain, _ = target.measure(folder, library, "reference")
    program, tuned, stack = target.measure(folder, library, target.kernels)
    print(f"instructions: reference {plain}, {target.kernels} {tuned}; stack {stack}")
    assert tuned * share <= plain
    assert stack <= stated(folder, "STACK_BYTES", target)
    if target is CORTEX_M4:
        sections = re.sub(" +", " ", call("arm-none-eabi-size", "-A", program))
        flash = int(call("arm-none-eabi-size", program).split()[6])
        code = flash - stated(folder, "FLASH_BYTES")
        ram = sum(number_after(rf"\n\.{name}", sections) for name in ("data", "bss"))
        print(f"code {code}, data {ram}")
        assert code < 24 * 1024
        assert ram + stated(folder, "STACK_BYTES") <= TFLITE_MICRO_ARENA / 2
        assert not re.search(FLOAT_OR_HEAP, call("arm-none-eabi-nm", program))
