#!/usr/bin/env python3
"""Exports PyTorch architectures to ONNX, with seeded random weights.

Needs torch, torchvision, timm and onnxscript. test_zoo.py checks the files of the folder that
TIDLC_ZOO names. A file that exists is kept.
"""

import argparse
from pathlib import Path

import timm
import torch
import torchvision
from torch import nn

# Name: side of the input. Those at 224 are the ones that the benchmarks time.
TORCHVISION = {
    "mobilenet_v2": 224,
    "mobilenet_v3_small": 224,
    "shufflenet_v2_x1_0": 224,
    "efficientnet_b0": 224,
    "resnet18": 224,
    "resnet50": 224,
    "squeezenet1_1": 224,
    "vit_b_16": 224,
    "convnext_tiny": 64,
    "densenet121": 64,
    "googlenet": 64,
    "inception_v3": 107,
    "mnasnet0_5": 64,
    "regnet_y_400mf": 64,
    "resnext50_32x4d": 64,
    "swin_t": 64,
    "deeplabv3_mobilenet_v3_large": 96,
    "lraspp_mobilenet_v3_large": 96,
}
TIMM = {
    "deit_tiny_distilled_patch16_224": 64,
    "convnextv2_atto": 64,
    "edgenext_xx_small": 64,
    "efficientvit_b0": 64,
    "ghostnet_050": 64,
    "levit_128s": 224,
    "mobilenetv4_conv_small": 64,
    "mobilevit_xxs": 96,
    "poolformer_s12": 64,
    "repvit_m0_9": 64,
    "resnest14d": 64,
    "eca_nfnet_l0": 64,
    "tf_efficientnet_lite0": 75,
    "xcit_nano_12_p16_224": 64,
}
OTHERS = {"yolov8_style": 96}
SIDES = TORCHVISION | TIMM | OTHERS
# These are also exported by the older TorchScript exporter, as <name>_torchscript.onnx.
TORCHSCRIPT = (
    "shufflenet_v2_x1_0",
    "swin_t",
    "deeplabv3_mobilenet_v3_large",
    "deit_tiny_distilled_patch16_224",
    "mobilevit_xxs",
    "poolformer_s12",
    "tf_efficientnet_lite0",
    "yolov8_style",
)


def block(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU())


class SplitStage(nn.Module):
    """Halves the channels, runs a residual block on one half, and joins all three."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        half = outputs // 2
        self.enter = block(inputs, outputs, 3, stride)
        self.body = nn.Sequential(block(half, half, 3), block(half, half, 3))
        self.leave = block(3 * half, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        a, b = self.enter(x).chunk(2, 1)
        return self.leave(torch.cat([a, b, b + self.body(b)], 1))


class YoloV8Style(nn.Module):
    """Pyramid pooling, a top-down path, and a head that decodes distributions into boxes."""

    BINS, CLASSES = 16, 20

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(block(3, 16, 3, 2), SplitStage(16, 32, 2), SplitStage(32, 64, 2))
        self.coarse = SplitStage(64, 96, 2)
        self.pooled = block(3 * 96, 96)
        self.merge = SplitStage(160, 64, 1)
        self.heads = nn.ModuleList(
            nn.Sequential(block(width, 64, 3), nn.Conv2d(64, 4 * self.BINS + self.CLASSES, 1))
            for width in (64, 96)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        fine = self.fine(x)
        pyramid = [self.coarse(fine)]
        for _ in range(2):
            pyramid.append(nn.functional.max_pool2d(pyramid[-1], 5, 1, 2))
        coarse = self.pooled(torch.cat(pyramid, 1))
        fine = self.merge(torch.cat([nn.functional.interpolate(coarse, scale_factor=2), fine], 1))
        decoded = []
        for head, level, stride in zip(self.heads, (fine, coarse), (8, 16), strict=True):
            batch, _, height, width = level.shape
            bins, scores = head(level).flatten(2).split((4 * self.BINS, self.CLASSES), 1)
            bins = bins.view(batch, 4, self.BINS, -1).transpose(1, 2).softmax(1)
            steps = torch.arange(self.BINS, dtype=torch.float32).view(1, -1, 1, 1)
            near, far = nn.functional.conv2d(bins, steps).view(batch, 4, -1).chunk(2, 1)
            rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
            centres = torch.stack((columns, rows)).view(1, 2, -1) + 0.5
            boxes = torch.cat((centres + (far - near) / 2, near + far), 1) * stride
            decoded.append(torch.cat((boxes, scores.sigmoid()), 1))
        return torch.cat(decoded, 2)


def build(name: str, side: int) -> nn.Module:
    if name in OTHERS:
        return YoloV8Style()
    if name in TIMM:
        sized = {"img_size": side} if name.startswith("deit") else {}
        return timm.create_model(name, **sized)
    if name.startswith(("deeplab", "lraspp")):
        return torchvision.models.get_model(name, weights_backbone=None)
    if name in ("googlenet", "inception_v3"):
        return torchvision.models.get_model(name, init_weights=False, aux_logits=False)
    return torchvision.models.get_model(name)


@torch.no_grad()
def enliven(model: nn.Module, side: int) -> None:
    """Makes every weight matter, and keeps the activations from vanishing or exploding."""
    for values in model.parameters():
        if values.min() < values.max():
            continue
        if values.squeeze().dim() > 1:
            values.normal_(0, values[0].numel() ** -0.5)
        elif values.max() == 1:
            values.uniform_(0.7, 1.3)
        else:
            values.add_(0.1 * torch.randn_like(values))
    model.eval()
    norms = [m for m in model.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms:
        patches = nn.functional.interpolate(torch.randn(4, 3, 8, 8), size=side, mode="bilinear")
        model(patches + 0.7 * torch.randn(4, 3, side, side))
    for norm in norms:  # four frames can understate a variance badly
        norm.running_var += 0.1 * norm.running_var.mean()
    model.eval()


def export(name: str, folder: Path) -> None:
    files = {folder / f"{name}.onnx": True}
    if name in TORCHSCRIPT:
        files[folder / f"{name}_torchscript.onnx"] = False
    files = {path: dynamo for path, dynamo in files.items() if not path.exists()}
    if not files:
        return
    torch.manual_seed(0)
    side = SIDES[name]
    model = build(name, side)
    enliven(model, side)
    for path, dynamo in files.items():
        style = {"external_data": False} if dynamo else {"dynamic_axes": {"input": {0: "batch"}}}
        example = (torch.randn(1, 3, side, side),)
        torch.onnx.export(
            model, example, path, input_names=["input"], dynamo=dynamo, verbose=False, **style
        )
        print(path, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(SIDES), help="all by default")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.names:
        export(name, args.folder)


if __name__ == "__main__":
    main()
