"""`panoloc export`: a map's models as files of their own."""

import logging
import shutil
from pathlib import Path

from panoloc_core.errors import PanolocError
from panoloc_core.files import claim_folder, replacing
from panoloc_core.maps.map import Map
from panoloc_core.maps.models import model_files
from panoloc_core.runtime.cuda import Cuda, GpuError
from panoloc_core.runtime.engines import Engines
from panoloc_core.runtime.onnx import OnnxModel
from panoloc_core.runtime.tensorrt import find_tensorrt

log = logging.getLogger(__name__)

_MARKER = ".panoloc-export"


def export_map(map_: Map, out: Path, compiled: bool) -> dict[Path, str]:
    """Each file that was written, and what is known of it."""
    models, tensorrt = model_files(map_), find_tensorrt() if compiled else None
    if not all(model.half.exists() for model in models):
        raise PanolocError(f"{map_.folder.parent}: a map of format 1 has no fp16 models; build it again")
    engines = None
    if tensorrt:
        try:
            engines = Engines(tensorrt, Cuda())
        except GpuError as error:
            if not tensorrt.needs_no_gpu:
                raise
            log.warning("Compiling without a check, because %s", error)
    claim_folder(out, _MARKER)
    written = {}
    for model in models:
        with replacing(path := out / model.half.name) as scratch:
            shutil.copyfile(model.half, scratch)
        written[path] = "fp16"
        if not tensorrt:
            continue
        if engines:
            engines.open(model, retry=True)
            plan, state = engines.path(model).read_bytes(), f"checked on {engines.cuda.name}, and cached"
        else:
            plan, state = tensorrt.compile(model.half, OnnxModel(model.half, 1).metadata), "not executed"
        with replacing(path := out / f"{model.name}.engine") as scratch:
            scratch.write_bytes(plan)
        written[path] = f"{tensorrt.name}, {state}"
    return written
