"""Exports three pretrained ImageNet classifiers as folders for accuracy.py.

    accuracy_export.py IMAGES FOLDER

IMAGES holds calibration.txt and evaluation.txt. Needs torch, timm and transformers, which fetch the
weights from Hugging Face.
"""

import argparse
from pathlib import Path

import timm
import torch
import transformers


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(pixel_values=x).logits


def from_timm(name):
    model = timm.create_model(f"hf_hub:{name}", pretrained=True)
    config = model.pretrained_cfg
    side = int(224 / config["crop_pct"])
    resize = f"inResizeType = 1\nresizeWidth = {side}\nresizeHeight = {side}\n"
    return model, config["mean"], config["std"], resize


def from_transformers(name):
    model = transformers.AutoModelForImageClassification.from_pretrained(
        name, attn_implementation="eager"
    )
    return Logits(model), [0.5] * 3, [0.5] * 3, ""


MODELS = {
    "timm/resnet18.a1_in1k": from_timm,
    "timm/resnet50.a1_in1k": from_timm,
    "google/vit-base-patch16-224": from_transformers,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    for name, load in MODELS.items():
        model, mean, deviation, resize = load(name)
        folder = args.folder / name.split("/")[1]
        folder.mkdir(parents=True, exist_ok=True)
        example = (torch.zeros(1, 3, 224, 224),)
        torch.onnx.export(model.eval(), example, folder / "model.onnx", dynamo=False)
        (folder / "import.txt").write_text(
            f'inputNetFile = "model.onnx"\n'
            f'inData = "{args.images.resolve() / "calibration.txt"}"\n'
            f"inDataFormat = 1\ninDataNorm = 1\n{resize}"
            f"inMean = {' '.join(f'{255 * m:g}' for m in mean)}\n"
            f"inScale = {' '.join(f'{1 / (255 * d):.8g}' for d in deviation)}\n"
        )


if __name__ == "__main__":
    main()
