"""The cache of engines. One enters it only after it has agreed with ONNX Runtime on this GPU."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.files import cache_folder, replacing, sha256
from panoloc_core.runtime.cuda import Cuda, GpuError
from panoloc_core.runtime.model import Model, ModelFiles
from panoloc_core.runtime.onnx import OnnxModel
from panoloc_core.runtime.tensorrt import TensorRt

log = logging.getLogger(__name__)

_TOLERANCE = 0.1  # of a row's length: a cosine of 0.995
_LEAST_SHARE = 0.9  # of the rows; near ties among keypoints fall either way


@dataclass(frozen=True)
class Engines:
    tensorrt: TensorRt
    cuda: Cuda

    def path(self, model: ModelFiles) -> Path:
        key = f"{sha256(_half(model))} {self.tensorrt.name} {self.cuda.name}"
        return cache_folder() / f"{model.name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.engine"

    def open(self, model: ModelFiles, retry: bool) -> Model:
        """Compiling takes up to minutes, so a refusal is remembered unless `retry` is set."""
        path = self.path(model)
        with suppress(FileNotFoundError, GpuError):  # a stale or damaged one is built again
            return self.tensorrt.load(path.read_bytes(), self.cuda)
        if (refusal := path.with_suffix(".refused")).exists() and not retry:
            raise GpuError(f"{refusal.read_text()} ('panoloc export --tensorrt' tries again)")
        log.info(
            "Compiling %s with %s for %s; this is done once", model.name, self.tensorrt.name, self.cuda.name
        )
        reference = OnnxModel(_half(model), threads=0)
        plan = self.tensorrt.compile(_half(model), reference.metadata)
        engine = self.tensorrt.load(plan, self.cuda)
        for inputs in model.probes * 2:  # the second round runs the CUDA graphs
            if (share := agreement(reference(**inputs), engine(**inputs), model.ordered)) < _LEAST_SHARE:
                cause = f"the {model.name} engine agrees with ONNX Runtime on only {share:.0%} of its output"
                with replacing(refusal) as scratch:
                    scratch.write_text(cause)
                raise GpuError(cause)
        with replacing(path) as scratch:
            scratch.write_bytes(plan)
        refusal.unlink(missing_ok=True)
        return engine


def agreement(expected: Array, found: Array, ordered: bool = True) -> float:
    """The share of the output's rows that are the same within the tolerance. A NaN spoils them all."""
    if expected.shape != found.shape or not np.isfinite(found).all():
        return 0.0
    expected, found = (rows.reshape(-1, rows.shape[-1]).astype(float) for rows in (expected, found))
    if not ordered:
        found = found[(2 * expected @ found.T - (found**2).sum(axis=1)).argmax(axis=1)]
    errors, lengths = (np.linalg.norm(rows, axis=1) for rows in (found - expected, expected))
    return float((errors <= _TOLERANCE * lengths).mean())


def _half(model: ModelFiles) -> Path:
    if not model.half.exists():
        raise GpuError("the map has no fp16 models, as it is of format 1: build it again")
    return model.half
