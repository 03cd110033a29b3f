"""Stock LiteRT and ONNX Runtime behind one interface, with or without our plug-ins."""

import functools
import os
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
from ai_edge_litert import interpreter as litert
from support import TIDLC
from tflite_models import grid_of, outputs_of, stored

DELEGATE = Path(TIDLC).with_name("libtidlc_tflite_delegate.so")
PROVIDER = Path(TIDLC).with_name("libtidlc_onnxruntime_ep.so")
FRAMES = "advanced_options:calibration_frames"


class Lite:
    """`options` are the delegate's; with None, TFLite runs the model itself."""

    def __init__(self, model, options=None, threads=1):
        delegates = None if options is None else [litert.load_delegate(str(DELEGATE), options)]
        self.host = litert.Interpreter(
            model_path=str(model), experimental_delegates=delegates, num_threads=threads
        )
        self.host.allocate_tensors()

    def run(self, *inputs):
        """From real values to real values."""
        details = self.host.get_input_details()
        if [tuple(d["shape"]) for d in details] != [x.shape for x in inputs]:
            for detail, x in zip(details, inputs, strict=True):
                self.host.resize_tensor_input(detail["index"], x.shape)
            self.host.allocate_tensors()
        for detail, x in zip(details, inputs, strict=True):
            self.host.set_tensor(detail["index"], stored(detail, x))
        self.host.invoke()
        return outputs_of(self.host)

    def ports(self):
        details = self.host.get_input_details() + self.host.get_output_details()
        return [(d["name"], tuple(d["shape"]), d["dtype"], grid_of(d)) for d in details]


@functools.cache
def provider_devices():
    if not PROVIDER.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the provider is not built")
    ort.register_execution_provider_library("tidlc", str(PROVIDER))
    return [device for device in ort.get_ep_devices() if device.ep_name == "tidlc"]


class Onnx:
    """`options` are the provider's; with None, ONNX Runtime runs the model itself."""

    def __init__(self, model, options=None, threads=1, optimize=True):
        settings = ort.SessionOptions()
        settings.intra_op_num_threads = threads
        settings.log_severity_level = 3
        if not optimize:
            settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        if options is not None:
            texts = {key: str(value) for key, value in ({"num_threads": threads} | options).items()}
            settings.add_provider_for_devices(provider_devices(), texts)
        self.host = ort.InferenceSession(str(model), settings)

    def run(self, *inputs):
        feeds = {}
        for port, x in zip(self.host.get_inputs(), inputs, strict=True):
            feeds[port.name] = x.astype(np.float16) if port.type == "tensor(float16)" else x
        return self.host.run(None, feeds)

    def ports(self):
        return [(p.name, p.shape, p.type) for p in self.host.get_inputs() + self.host.get_outputs()]


def open_model(model, options=None, **more):
    return (Lite if Path(model).suffix == ".tflite" else Onnx)(model, options, **more)


class Report:
    """What debug_level = 1 has logged about the last session."""

    def __init__(self, capfd):
        lines = [line.removeprefix("tidlc: ") for line in capfd.readouterr().err.splitlines()]
        start = max(i for i, line in enumerate(lines) if " nodes run in " in line)
        self.lines = lines[start:]
        self.subgraphs = int(self.lines[0].split(" run in ")[1].split()[0])
        self.left = [line for line in self.lines if line.startswith("host: ")]
