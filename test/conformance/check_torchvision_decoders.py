"""SSD and RetinaNet decoding against torchvision's own anchors, box coders and NMS.

It needs torchvision, so it is run by hand: pytest test/conformance/check_torchvision_decoders.py
"""

import numpy as np
import torch
from detectors import Detector, assert_same_rows, matched
from test_detection import CLASSES, PAIR_NAMES, STRIDES, block, pairs
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import batched_nms

SIDE = 128


def torchvision_rows(d, generator, weights, convert, first_class):
    def flat(kind, values):
        levels = [d.cells(f"{kind}{s}", values)[0].reshape(-1, values) for s in STRIDES]
        return torch.tensor(np.concatenate(levels), dtype=torch.float32)

    features = [torch.tensor(d.values[f"box{s}"]) for s in STRIDES]
    (anchors,) = generator(ImageList(torch.tensor(d.image), [(SIDE, SIDE)]), features)
    boxes = BoxCoder(weights, bbox_xform_clip=100).decode_single(flat("box", 4), anchors)
    scores = convert(flat("cls", CLASSES))
    scores[:, :first_class] = 0
    anchor, label = torch.where(scores >= 0.3)
    kept = batched_nms(boxes[anchor], scores[anchor, label], label, 0.45)[:60]
    return np.column_stack([boxes[anchor], scores[anchor, label], label])[kept]


def test_ssd(tmp_path):
    d, scales = Detector(tmp_path, pairs(16, 4 * CLASSES), (SIDE, SIDE)), [0.125, 0.25, 0.5]
    priors = "".join(
        f"prior_box_param {{ min_size: {SIDE * low} max_size: {SIDE * high} aspect_ratio: 2 "
        "variance: [0.1, 0.1, 0.2, 0.2] }\n"
        for low, high in zip(scales, scales[1:])
    )
    text = block("caffe_ssd", f"{PAIR_NAMES} {priors}", "CENTER_SIZE", background=0)
    generator = DefaultBoxGenerator([[2], [2]], scales=scales)
    want = torchvision_rows(d, generator, (10, 10, 5, 5), lambda x: x.softmax(-1), 1)
    assert_same_rows(want, d.detect(3, text, topK=10000)[0][0])


def test_retinanet(tmp_path):
    """torchvision rounds its anchors to whole pixels, which matters little for huge ones."""
    d = Detector(tmp_path, pairs(24, 6 * CLASSES), (SIDE, SIDE))
    body = f"""{PAIR_NAMES} x_scale: 1 y_scale: 1 width_scale: 1 height_scale: 1
        score_converter: SIGMOID
        anchor_param {{ aspect_ratio: [0.5, 1, 2] octave_base_scale: 999 scales_per_octave: 2 }}"""
    generator = AnchorGenerator([(999 * s, 999 * s * 2**0.5) for s in STRIDES], [(0.5, 1, 2)] * 2)
    want = torchvision_rows(d, generator, (1, 1, 1, 1), torch.sigmoid, 0)
    (got,) = d.detect(5, block("tidl_retinanet", body, "CENTER_SIZE"), topK=10000)
    assert all(matched(want, got[0], 0.98))
