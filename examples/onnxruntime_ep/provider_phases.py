"""Both phases through the ONNX Runtime provider.

python provider_phases.py PROVIDER MODEL.onnx FRAMES.npy FOLDER
"""

import sys

import numpy as np
import onnxruntime as ort


def open_model(model: str, options: dict[str, str]) -> ort.InferenceSession:
    settings = ort.SessionOptions()
    devices = [device for device in ort.get_ep_devices() if device.ep_name == "tidlc"]
    settings.add_provider_for_devices(devices, options)
    return ort.InferenceSession(model, settings)


def main(library: str, model: str, frames_file: str, folder: str) -> None:
    ort.register_execution_provider_library("tidlc", library)
    frames = np.load(frames_file)

    # The compile phase answers in float. Its last frame calibrates, and writes the artifacts.
    options = {"compile": "1", "advanced_options:calibration_frames": str(len(frames))}
    compiling = open_model(model, {"artifacts_folder": folder, **options})
    feeds = [{compiling.get_inputs()[0].name: frame[None]} for frame in frames]
    exact = [compiling.run(None, feed)[0] for feed in feeds]

    # Any later session loads them.
    deployed = open_model(model, {"artifacts_folder": folder})
    fixed = [deployed.run(None, feed)[0] for feed in feeds]
    noise = float(np.sum(np.square(np.subtract(exact, fixed))))
    print(f"{10 * np.log10(np.sum(np.square(exact)) / noise):.1f} dB against float")


if __name__ == "__main__":
    main(*sys.argv[1:])
