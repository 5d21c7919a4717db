"""`panoloc export`: a map's models as files of their own."""

import logging
import shutil
from itertools import product
from pathlib import Path

from panoloc_core.files import claim_folder, replacing
from panoloc_core.maps import schema
from panoloc_core.runtime.cuda import Cuda, GpuError
from panoloc_core.runtime.engines import Engines
from panoloc_core.runtime.model import ModelFiles
from panoloc_core.runtime.onnx import OnnxModel
from panoloc_core.runtime.tensorrt import find_tensorrt

log = logging.getLogger(__name__)

_MARKER = ".panoloc-export"


def export_models(models: list[ModelFiles], out: Path, compiled: bool) -> dict[Path, str]:
    """Each file that was written, and what is known of it."""
    tensorrt = find_tensorrt() if compiled else None
    halves = [model.half for model in models]
    engines = None
    if tensorrt:
        try:
            engines = Engines(tensorrt, Cuda())
        except GpuError as error:
            if not tensorrt.needs_no_gpu:
                raise
            log.warning("Compiling without a check, because %s", error)
    claim_folder(out, _MARKER)
    for name, suffix in product(schema.MODELS, ("fp16.onnx", "engine")):
        (out / f"{name}.{suffix}").unlink(missing_ok=True)  # of the map that was exported here before
    written = {}
    for model, half in zip(models, halves, strict=True):
        with replacing(path := out / f"{model.name}.fp16.onnx") as scratch:
            shutil.copyfile(half, scratch)
        written[path] = "fp16"
        if not tensorrt:
            continue
        if engines:
            engines.open(model, retry=True)
            plan, state = engines.path(model).read_bytes(), f"checked on {engines.cuda.name}, and cached"
        else:
            plan, state = tensorrt.compile(half, OnnxModel(half, 1).metadata), "not executed"
        with replacing(path := out / f"{model.name}.engine") as scratch:
            scratch.write_bytes(plan)
        written[path] = f"{tensorrt.name}, {state}"
    return written
