"""Both phases through the TFLite delegate.

python delegate_phases.py DELEGATE MODEL.tflite FRAMES.npy FOLDER
"""

import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter, load_delegate
from numpy.typing import NDArray


def open_model(library: str, model: str, options: dict[str, object]) -> Interpreter:
    interpreter = Interpreter(model, experimental_delegates=[load_delegate(library, options)])
    interpreter.allocate_tensors()
    return interpreter


def run(interpreter: Interpreter, frame: NDArray[np.float32]) -> NDArray[np.float32]:
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], frame[None])
    interpreter.invoke()
    return np.asarray(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))


def main(library: str, model: str, frames_file: str, folder: str) -> None:
    frames = np.load(frames_file)

    # The compile phase answers in float. Its last frame calibrates, and writes the artifacts.
    options = {"compile": 1, "advanced_options:calibration_frames": len(frames)}
    compiling = open_model(library, model, {"artifacts_folder": folder, **options})
    exact = [run(compiling, frame) for frame in frames]

    # Any later interpreter, on any machine, loads them.
    deployed = open_model(library, model, {"artifacts_folder": folder})
    fixed = [run(deployed, frame) for frame in frames]
    noise = float(np.sum(np.square(np.subtract(exact, fixed))))
    print(f"{10 * np.log10(np.sum(np.square(exact)) / noise):.1f} dB against float")


if __name__ == "__main__":
    main(*sys.argv[1:])
