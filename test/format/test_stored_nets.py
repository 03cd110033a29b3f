"""Nets of every released format open, whole, and give the outputs that were stored with them."""

from pathlib import Path

import numpy as np
import pytest
import support

NETS = sorted(Path(__file__).parent.glob("*/*.bin"))


@pytest.mark.parametrize("isa", [None, "reference"])
@pytest.mark.parametrize("net", NETS, ids=lambda net: f"{net.parent.name}/{net.stem}")
def test_outputs_are_those_stored(net, isa):
    x, *expected = np.load(net.with_suffix(".npz")).values()
    for want, got in zip(expected, support.run(net, x, isa=isa), strict=True):
        if net.stem.endswith("_32"):  # its products may be fused
            assert support.sqnr(want, got) > 100
        else:
            np.testing.assert_array_equal(got, want)
    assert support.dump(net)["layers"]


def test_format_1_nets_have_every_kernel_and_epilogue():
    kernels, convolutions = set(), set()
    for net in NETS:
        words = np.fromfile(net, "<u4")
        count, layers = words[11], words[13]
        for kernel, _, _, _, params, *_ in words[layers : layers + 7 * count].reshape(-1, 7):
            kernels.add(int(kernel))
            if kernel < 2:
                convolutions.add((words[params + 8], words[params + 17]))
    assert kernels == set(range(22))
    assert {arithmetic for arithmetic, _ in convolutions} == set(range(4))
    assert {epilogue for _, epilogue in convolutions} == set(range(7))


@pytest.mark.parametrize(("offset", "message"), [(4, "newer release"), (300, "damaged")])
def test_a_newer_or_damaged_net_is_refused(tmp_path, offset, message):
    content = bytearray(NETS[0].read_bytes())
    content[offset] ^= 0x40
    (net := tmp_path / "net.bin").write_bytes(content)
    assert message in support.tidlc("dump", net, status=1).stderr
