"""Exports Keras applications with random weights, as frozen graphs and as TFLite files.

    python export_keras.py FOLDER [NAME...]

Needs TensorFlow. Each model gets a folder with import.txt, input_0.npy and output_0.npy, the result
of TensorFlow or of TFLite's reference kernels.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

# Name: input size, and the kinds of TFLite file to make as well.
APPLICATIONS = {
    "MobileNet": (64, ["float16"]),
    "MobileNetV2": (96, ["float", "dynamic", "int16"]),
    "MobileNetV3Small": (64, ["float", "int8"]),
    "EfficientNetB0": (64, ["int8"]),
    "EfficientNetV2B0": (64, []),
    "ResNet50": (64, []),
    "ResNet50V2": (64, []),
    "DenseNet121": (64, []),
    "InceptionV3": (107, []),
    "Xception": (71, []),
    "NASNetMobile": (64, []),
    "ConvNeXtTiny": (64, ["float"]),
}


def randomized(name, frames):
    """The application, with batch statistics that fit its random weights."""
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    model = getattr(keras.applications, name)(
        weights=None, input_shape=frames.shape[1:], classes=100, classifier_activation=None
    )
    for weight in model.trainable_weights:
        if len(weight.shape) == 1:
            centre = 1.0 if weight.name == "gamma" else 0.0
            weight.assign(rng.normal(centre, 0.2, weight.shape))
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(frames, training=True)
    return model


def save(folder, file, content, x, y):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / file).write_bytes(content)
    (folder / "import.txt").write_text(f"inputNetFile = {file}\n")
    np.save(folder / "input_0.npy", x)
    np.save(folder / "output_0.npy", y)
    print(folder.name, flush=True)


def converted(function, kind, frames):
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    if kind != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if kind == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if kind in ("int8", "int16"):
        converter.representative_dataset = lambda: ([frame[None]] for frame in frames)
    if kind == "int16":
        ops = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [ops]
    return converter.convert()


def interpreted(content, x):
    reference = tf.lite.experimental.OpResolverType.BUILTIN_REF
    interpreter = tf.lite.Interpreter(
        model_content=content, experimental_op_resolver_type=reference
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def export(root, name):
    size, kinds = APPLICATIONS[name]
    frames = np.random.default_rng(1).uniform(0, 255, (8, size, size, 3)).astype("f")
    model, x = randomized(name, frames), frames[:1]
    traced = tf.function(lambda image: model(image, training=False))
    spec = tf.TensorSpec((None, size, size, 3))
    frozen = convert_variables_to_constants_v2(traced.get_concrete_function(spec))
    graph = frozen.graph.as_graph_def().SerializeToString()
    save(root / name, "model.pb", graph, x, np.asarray(model(x, training=False)))
    for kind in kinds:
        content = converted(frozen, kind, frames)
        save(root / f"{name}_{kind}", "model.tflite", content, x, interpreted(content, x))


if __name__ == "__main__":
    for application in sys.argv[2:] or APPLICATIONS:
        export(Path(sys.argv[1]), application)
        keras.backend.clear_session()
