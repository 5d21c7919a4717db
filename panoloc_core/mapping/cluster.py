"""Describing panoramas on a Ray cluster. Workers are sent the models and the files, so they share no disk."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from panoloc_core import __version__
from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError, build_extra, explain
from panoloc_core.inputs.panoramas import Panorama
from panoloc_core.mapping.extract import Describe, describer
from panoloc_core.runtime.onnx import OnnxModel
from panoloc_core.runtime.threads import limit_threads

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

with build_extra("ray"):
    import ray

log = logging.getLogger(__name__)

_RETRIES = 5  # of a panorama whose worker dies
_MOST_IN_FLIGHT = 512
_loaded: list[Describe] = []  # in a worker, which Ray gives to one job only


@contextmanager
def cluster(
    address: str, models: dict[str, Path], settings: tuple[Any, ...]
) -> Iterator[tuple[Describe, int]]:
    """What `describer` gives, and from how many threads to call it."""

    def describe(panorama: Panorama) -> dict[str, Array]:
        try:
            data = panorama.path.read_bytes()
        except OSError as error:
            raise PanolocError(f"cannot read the image: {error.strerror}") from error
        found: dict[str, Array] | PanolocError = ray.get(task.remote(recipe, panorama, data))
        if isinstance(found, PanolocError):
            raise found
        return found

    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise PanolocError(f"{address}: cannot join this Ray cluster: {explain(error)}") from error
    try:
        task = ray.remote(num_cpus=1, max_retries=_RETRIES)(_describe)
        recipe = ray.put((__version__, {n: np.fromfile(p, np.uint8) for n, p in models.items()}, settings))
        log.info("Using %d CPUs of the Ray cluster", cpus := int(ray.cluster_resources().get("CPU", 0)))
        yield describe, min(2 * cpus + 2, _MOST_IN_FLIGHT)
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise PanolocError(f"{address}: the cluster failed ({cause}); the same command goes on") from error
    finally:
        ray.shutdown()


def _describe(recipe: tuple[Any, ...], panorama: Panorama, data: bytes) -> dict[str, Array] | PanolocError:
    version, models, settings = recipe
    if version != __version__:
        raise RuntimeError(f"a worker has panoloc {__version__}, and the build {version}")
    with tempfile.TemporaryDirectory() as scratch, limit_threads(1):
        if not _loaded:
            for name, model in models.items():
                model.tofile(Path(scratch, name))
            _loaded.append(describer({name: OnnxModel(Path(scratch, name), 1) for name in models}, *settings))
        (path := Path(scratch, "panorama")).write_bytes(data)
        try:
            return _loaded[0](replace(panorama, path=path))
        except PanolocError as error:
            return error
