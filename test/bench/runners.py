"""Each runtime in each of its forms, as a function that runs one inference with the input in place.

All take and give the model's own tensors. What a form needs to be made is kept in a folder.
"""

import ctypes
import logging
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

ROOT = Path(__file__).resolve().parents[2]
os.environ["CI"] = "true"  # turns off OpenVINO's and NNCF's usage reports
BUILD = Path(os.environ.get("TIDLC_BUILD", ROOT / "build"))
TIDLC = BUILD / "examples/tidlc"

Run = Callable[[], object]


@dataclass
class Model:
    name: str
    path: Path
    frames: np.ndarray  # real values of some inputs, along an extra first axis
    folder: Path  # for what is made from it
    quantized: bool = False


opening_seconds: list[float] = []  # of each session so far


@contextmanager
def opening() -> Iterator[None]:
    start = time.perf_counter()
    yield
    opening_seconds.append(time.perf_counter() - start)


def made(path: Path, make: Callable[[Path], object]) -> Path:
    if not path.exists():
        make(path)
    return path


def tidlc_net(model: Model, bits: int) -> Path:
    def make(net: Path) -> None:
        command = [TIDLC, "import", model.path, "--outputNetFile", net]
        if not model.quantized:
            np.save(frames := model.folder / "frames.npy", np.concatenate(model.frames))
            command += ["--inData", frames, "--numParamBits", str(bits)]
        if model.path.suffix == ".onnx":
            height, width = map(str, model.frames.shape[3:])
            command += ["--inHeight", height, "--inWidth", width]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(done.stderr)

    net = model.folder / f"tidlc{bits}.bin"
    if net.exists() and net.stat().st_mtime < TIDLC.stat().st_mtime:
        net.unlink()
    return made(net, make)


def open_tidlc(net: Path, threads: int, isa: str | None, frame: Path | None = None) -> Run:
    paths = (ctypes.c_char_p * 1)(frame and bytes(frame))
    library = ctypes.CDLL(str(BUILD / "lib/libtidlc.so"))
    session = ctypes.c_void_p()
    with opening():
        library.tidlc_session_create(ctypes.byref(session))
        status = library.tidlc_session_open(session, bytes(net), isa and isa.encode(), threads)
    if status or library.tidlc_session_load_inputs(session, paths, int(frame is not None)):
        raise RuntimeError(f"cannot open {net}")

    class Session:
        def __call__(self) -> None:
            if library.tidlc_session_run(session):
                raise RuntimeError(f"cannot run {net}")

        def __del__(self) -> None:
            library.tidlc_session_destroy(session)

    return Session()


def onnx_quantized(model: Model) -> Path:
    from onnxruntime import quantization as q

    def make(path: Path) -> None:
        source = onnx.load(model.path)
        if max(entry.version for entry in source.opset_import) < 13:  # for scales by channel
            source = onnx.version_converter.convert_version(source, 13)
            source.ir_version = max(source.ir_version, 7)
        weights = {tensor.name for tensor in source.graph.initializer}
        inputs = [entry for entry in source.graph.input if entry.name not in weights]
        source.graph.ClearField("input")
        source.graph.input.extend(inputs)
        onnx.save(source, plain := model.folder / "plain.onnx")
        q.quant_pre_process(plain, plain, skip_symbolic_shape=True)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(inputs[0].type.tensor_type.elem_type)
        feeds = iter({inputs[0].name: frame.astype(dtype)} for frame in model.frames)

        class Reader(q.CalibrationDataReader):
            def get_next(self) -> Any:
                return next(feeds, None)

        q.quantize_static(
            plain, path, Reader(), per_channel=True, activation_type=q.QuantType.QUInt8
        )
        plain.unlink()

    return made(model.folder / "onnxruntime8.onnx", make)


def open_onnxruntime(path: Path, frame: np.ndarray, threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    with opening():
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    first = session.get_inputs()[0]
    binding = session.io_binding()
    value = frame.astype("e" if "float16" in first.type else "f")
    binding.bind_ortvalue_input(first.name, onnxruntime.OrtValue.ortvalue_from_numpy(value))
    for output in session.get_outputs():
        binding.bind_output(output.name)
    return lambda held=value: session.run_with_iobinding(binding)


def openvino_model(model: Model, bits: int) -> Path:
    import openvino

    def make(path: Path) -> None:
        graph = openvino.Core().read_model(model.path)
        graph.reshape(list(model.frames[0].shape))
        if bits == 8 and not model.quantized:
            import nncf

            nncf.set_log_level(logging.ERROR)
            graph = nncf.quantize(
                graph,
                nncf.Dataset(list(model.frames)),
                subset_size=len(model.frames),
                advanced_parameters=nncf.AdvancedQuantizationParameters(
                    disable_bias_correction=True
                ),
            )
        openvino.save_model(graph, path, compress_to_fp16=False)

    return made(model.folder / f"openvino{bits}.xml", make)


def open_openvino(path: Path, frame: np.ndarray, threads: int, precision: str | None) -> Run:
    """`precision` is for the layers that are not quantized; None lets it choose bfloat16."""
    import openvino

    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    config["ENABLE_CPU_PINNING"] = False  # it would pin the other runtimes' threads too
    config |= {"INFERENCE_PRECISION_HINT": precision} if precision else {}
    core = openvino.Core()
    with opening():
        request = core.compile_model(path, "CPU", config).create_infer_request()
    request.get_input_tensor().data[...] = frame
    infer = openvino._pyopenvino.InferRequest.infer  # without Python's handling of arguments
    return lambda: infer(request, {}, True, False)


def for_calibrator(content: bytes) -> bytes:
    """It wants a version and flat biases, and cannot quantize a max pool's padding with -inf."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(content)
    model.version = 3
    graph, kinds = model.subgraphs[0], schema.BuiltinOperator
    for op in graph.operators:
        kind = model.operatorCodes[op.opcodeIndex].builtinCode
        if kind == kinds.PADV2:
            op.inputs, op.builtinOptionsType, op.builtinOptions = op.inputs[:2], 0, None
        if kind == kinds.TRANSPOSE_CONV and len(op.inputs) > 3 and op.inputs[3] >= 0:
            bias = graph.tensors[op.inputs[3]]
            bias.shape = [int(np.prod(bias.shape))]
    for code in model.operatorCodes:
        if code.builtinCode == kinds.PADV2:
            code.builtinCode = code.deprecatedBuiltinCode = kinds.PAD
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def tflite_quantized(model: Model) -> Path:
    from ai_edge_litert import _pywrap_tensorflow_lite_calibration_wrapper as wrapper
    from ai_edge_litert.interpreter import Interpreter

    def make(path: Path) -> None:
        source = tflite_model(model)
        content = for_calibrator(source.read_bytes())  # the calibrator keeps a pointer to it
        shape = Interpreter(str(source)).get_input_details()[0]["shape"]
        calibrator = wrapper.CalibrationWrapper(content, [], [])
        calibrator.Prepare()
        for frame in model.frames:
            same = frame.shape == tuple(shape)
            calibrator.FeedTensor(
                [np.ascontiguousarray(frame if same else np.moveaxis(frame, 1, 3))]
            )
        f32, s8, s32 = (np.dtype(kind).num for kind in "fbi")
        path.write_bytes(calibrator.QuantizeModel(f32, f32, True, s8, s32, False, False))

    return made(model.folder / "litert8.tflite", make)


def tflite_model(model: Model) -> Path:
    """An ONNX model goes through the onnx2tf program, which makes it channels-last."""

    def make(path: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            source = onnx.load(model.path)
            weights = {tensor.name for tensor in source.graph.initializer}
            first = next(entry for entry in source.graph.input if entry.name not in weights)
            for dim, size in zip(first.type.tensor_type.shape.dim, model.frames[0].shape):
                dim.dim_value = size
            onnx.save(source, Path(folder, "m.onnx"))
            # Without this file, it downloads one.
            sample = np.zeros((20, 128, 128, 3), "f")
            np.save(Path(folder, "calibration_image_sample_data_20x128x128x3_float32.npy"), sample)
            command = ["onnx2tf", "-i", "m.onnx", "-o", "out", "-n"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=600)
            shutil.move(Path(folder, "out/m_float32.tflite"), path)

    if model.path.suffix == ".tflite":
        return model.path
    return made(model.folder / "litert32.tflite", make)


def open_litert(path: Path, threads: int) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    with opening():
        interpreter = Interpreter(str(path), num_threads=threads)
        interpreter.allocate_tensors()
    port = interpreter.get_input_details()[0]
    noise = np.random.default_rng(0).integers(0, 100, port["shape"], np.uint8)
    interpreter.tensor(port["index"])()[...] = noise
    return interpreter.invoke


def forms(model: Model, threads: int, isa: str | None) -> dict[str, Callable[[], Run]]:
    """How to open each form that applies."""
    frame = model.frames[0]
    found: dict[str, Callable[[], Run]] = {
        "tidlc int8": lambda: open_tidlc(tidlc_net(model, 8), threads, isa),
        "OpenVINO int8": lambda: open_openvino(openvino_model(model, 8), frame, threads, "f32"),
        "OpenVINO int8+bf16": lambda: open_openvino(openvino_model(model, 8), frame, threads, None),
    }
    if model.quantized:
        return found | {"LiteRT int8": lambda: open_litert(model.path, threads)}
    found |= {
        "tidlc int16": lambda: open_tidlc(tidlc_net(model, 16), threads, isa),
        "tidlc float": lambda: open_tidlc(tidlc_net(model, 32), threads, isa),
        "OpenVINO float": lambda: open_openvino(
            openvino_model(model, 32), frame, threads, isa and "f32"
        ),
    }
    if model.path.suffix == ".onnx":
        found["ORT int8"] = lambda: open_onnxruntime(onnx_quantized(model), frame, threads)
        found["ORT float"] = lambda: open_onnxruntime(model.path, frame, threads)
    found["LiteRT int8"] = lambda: open_litert(tflite_quantized(model), threads)
    found["LiteRT float"] = lambda: open_litert(tflite_model(model), threads)
    return found
