"""Choosing between TensorRT and ONNX Runtime."""

import logging
from collections.abc import Mapping, Sequence

from panoloc_core.config import Config
from panoloc_core.errors import about
from panoloc_core.runtime.cuda import Cuda, GpuError
from panoloc_core.runtime.engines import Engines
from panoloc_core.runtime.model import Model, ModelFiles
from panoloc_core.runtime.onnx import OnnxModel
from panoloc_core.runtime.tensorrt import find_tensorrt

log = logging.getLogger(__name__)


def open_models(
    models: Sequence[ModelFiles], config: Config, threads: Mapping[str, int] = {}
) -> dict[str, Model]:
    """`threads` has a model's share of the CPU, if that is not all of it."""
    why = ""
    if config.runtime != "onnx":
        insist = config.runtime == "tensorrt"
        with about("runtime is tensorrt"):
            try:
                engines = Engines(find_tensorrt(), Cuda())
                opened = {model.name: engines.open(model, retry=insist) for model in models}
            except GpuError as error:
                if insist:
                    raise
                why = f" ({error})"
            else:
                log.info("Runtime: %s on %s", engines.tensorrt.name, engines.cuda.name)
                return opened
    log.info("Runtime: ONNX Runtime on %d CPU threads%s", config.thread_count, why)
    return {
        model.name: OnnxModel(model.cpu, threads.get(model.name, config.thread_count)) for model in models
    }
