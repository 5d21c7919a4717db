"""The cache of engines. One enters it only after it has agreed with ONNX Runtime on this GPU."""

import hashlib
import logging
import os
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
_PLACE_WEIGHT = 25  # the tolerance is then a pixel or two
_LEAST_SHARE = 0.9  # of the rows; near ties among keypoints fall either way


@dataclass(frozen=True)
class Engines:
    tensorrt: TensorRt
    cuda: Cuda

    def path(self, model: ModelFiles) -> Path:
        key = f"{sha256(model.half)} {self.tensorrt.name} {self.cuda.name}"
        return cache_folder() / f"{model.name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.engine"

    def open(self, model: ModelFiles, retry: bool) -> Model:
        """Compiling takes up to minutes, so a refusal is remembered unless `retry` is set."""
        path = self.path(model)
        with suppress(OSError, GpuError):  # a stale or damaged one is built again
            cached = self.tensorrt.load(path.read_bytes(), self.cuda)
            cached(**model.probes[0])
            return cached
        if os.path.exists(refusal := path.with_suffix(".refused")) and not retry:
            raise GpuError(f"{refusal.read_text()} ('panoloc export --tensorrt' tries again)")
        try:
            plan, engine = self.build(model)
        except GpuError as error:
            _keep(refusal, str(error).encode())
            raise
        _keep(path, plan)
        return engine

    def build(self, model: ModelFiles) -> tuple[bytes, Model]:
        log.info("Compiling %s with %s for %s", model.name, self.tensorrt.name, self.cuda.name)
        # ONNX Runtime keeps fp16 values in fp32 between layers, so it shows an engine's overflow too.
        reference = OnnxModel(model.half, threads=0)
        plan = self.tensorrt.compile(model.half, reference.metadata)
        engine = self.tensorrt.load(plan, self.cuda)
        for inputs in model.probes * 2:  # the second round runs the CUDA graphs
            if (share := agreement(reference(**inputs), engine(**inputs), model.ordered)) < _LEAST_SHARE:
                raise GpuError(
                    f"the {model.name} engine agrees with ONNX Runtime on only {share:.0%} of its output"
                )
        return plan, engine


def _keep(path: Path, content: bytes) -> None:
    try:
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    except OSError as error:
        log.warning("The next start will compile again, as %s cannot be written: %s", path, error)


def agreement(expected: Array, found: Array, ordered: bool = True) -> float:
    """The share of the output's rows that are the same within the tolerance. A NaN spoils them all."""
    if expected.shape != found.shape or not np.isfinite(found).all():
        return 0.0
    expected, found = (rows.reshape(-1, rows.shape[-1]).astype(float) for rows in (expected, found))
    if not ordered:  # keypoints, whose first two values are their place in the image
        expected[:, :2], found[:, :2] = expected[:, :2] * _PLACE_WEIGHT, found[:, :2] * _PLACE_WEIGHT
        found = found[(2 * expected @ found.T - (found**2).sum(axis=1)).argmax(axis=1)]
    errors, lengths = (
        np.linalg.norm(rows, axis=1) for rows in (found - expected, expected[:, 2 * (not ordered) :])
    )
    return float((errors <= _TOLERANCE * lengths).mean())
