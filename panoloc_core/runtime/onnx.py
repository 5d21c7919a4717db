"""ONNX Runtime on the CPU."""

import os
from importlib import import_module
from pathlib import Path
from types import ModuleType

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError, explain

# Recent builds send usage events unless this is set before the library loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

RANGES = "panoloc.ranges"  # in a model's metadata: each input's least, usual and largest shape, as JSON


def quantization() -> ModuleType:
    return import_module("onnxruntime.quantization")


class OnnxModel:
    def __init__(self, path: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Workers spin between the layers of one frame, but leave the cores to others between frames.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its errors share no narrower base
            raise PanolocError(f"{path}: ONNX Runtime cannot load this model: {explain(error)}") from error
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def __call__(self, **inputs: Array) -> Array:
        output: Array = self._session.run(None, inputs)[0]
        return output
