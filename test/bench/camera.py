"""Times the camera path beside OpenCV, on one thread. Needs opencv-python-headless and a build.

Each turns a frame into a planar RGB input. OpenCV's area filter is antialiased like ours; its
linear one reads only four pixels for each result, and aliases.
"""

import ctypes as c
import time
from pathlib import Path

import cv2
import numpy as np

LIBRARY = c.CDLL(str(Path(__file__).resolve().parents[2] / "build/lib/libtidlc-rt.so"))
# The frame's format, its bytes for each pixel, and OpenCV's conversion to RGB.
FORMATS = {
    "RGB": (0, 3, None),
    "NV12": (3, 1, cv2.COLOR_YUV2RGB_NV12),
    "YUYV": (4, 2, cv2.COLOR_YUV2RGB_YUYV),
}
CASES = [
    ("NV12", (1920, 1080), (224, 224)),
    ("NV12", (1920, 1080), (640, 360)),
    ("YUYV", (1280, 720), (416, 234)),
    ("RGB", (1920, 1080), (640, 360)),
    ("RGB", (640, 480), (416, 312)),
    ("RGB", (500, 375), (224, 224)),
    ("RGB", (640, 480), (640, 480)),
]


def structure(codes, *values):
    """A public struct; n is a size_t, p a pointer, i an int and f a float."""
    types = {"n": c.c_size_t, "p": c.c_void_p, "i": c.c_int, "f": c.c_float}
    fields = [(f"field{k}", types[code]) for k, code in enumerate("n" + codes)]
    kind = type("Public", (c.Structure,), {"_fields_": fields})
    return c.byref(kind(c.sizeof(kind), *values))


def ours(pixels, code, source, out):
    _, height, width = out.shape
    port = structure(
        f"p{9 * 'i'}nnf{7 * 'i'}f",
        None,
        0,
        0,
        4,
        1,
        3,
        height,
        width,
        0,
        0,
        out.size,
        width,
        1,
        0,
        1,
    )
    frame = structure("iiipnp", code, *source, pixels.ctypes.data)
    buffer = structure("pniin", out.ctypes.data, out.size)
    size = c.c_size_t()
    assert not LIBRARY.tidlc_frame_scratch_size(port, frame, c.byref(size))
    arguments = port, frame, buffer, 0, c.create_string_buffer(size.value), size
    assert not LIBRARY.tidlc_frame_to_input(*arguments)
    return lambda: LIBRARY.tidlc_frame_to_input(*arguments)


def opencv(pixels, conversion, size, method):
    def call():
        rgb = pixels if conversion is None else cv2.cvtColor(pixels, conversion)
        cv2.split(cv2.resize(rgb, size, interpolation=method))

    return call


def least_ms(call):
    times = []
    for _ in range(30):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def main():
    cv2.setNumThreads(1)
    print("| Frame | Input | tidlc, ms | OpenCV area | OpenCV linear |\n|---|---|---|---|---|")
    for name, (width, height), size in CASES:
        code, depth, conversion = FORMATS[name]
        rows = height * 3 // 2 if name == "NV12" else height
        pixels = np.random.default_rng(0).integers(0, 256, (rows, width, depth), "B")
        out = np.empty((3, size[1], size[0]), "B")
        calls = [ours(pixels, code, (width, height), out)]
        calls += [opencv(pixels, conversion, size, m) for m in (cv2.INTER_AREA, cv2.INTER_LINEAR)]
        cells = " | ".join(f"{least_ms(call):.2f}" for call in calls)
        print(f"| {width}x{height} {name} | {size[0]}x{size[1]} | {cells} |")


if __name__ == "__main__":
    main()
