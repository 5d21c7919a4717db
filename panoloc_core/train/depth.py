"""Fitting the depth head, in closed form: to depth images, to a teacher, or to whatever else has depths."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.config import DEFAULT_MODEL, StepConfig
from panoloc_core.errors import PanolocError
from panoloc_core.features.scene import DEPTH_RANGE_M, DepthHead
from panoloc_core.geometry import grid
from panoloc_core.geometry.grid import BACKBONE_WIDTH
from panoloc_core.inputs.masks import pair_files, read_depth_m, require_images
from panoloc_core.nets.hub import HubModel, find_hub_model
from panoloc_core.nets.trained import Card, write_trained
from panoloc_core.progress import track_parallel
from panoloc_core.runtime.pytorch import choose_device
from panoloc_core.runtime.threads import limit_threads
from panoloc_core.train.crops import check_shapes, default_backbone, random_crop, read_image
from panoloc_core.train.loop import training
from panoloc_core.train.stash import Stash, halved

USUAL_M = 15.0
_RIDGE = 0.3
_CROPS = 2

Sample = tuple[Array, Array]  # tokens, and the log of each one's depth in metres, or NaN


def fit_depth(samples: Iterable[Sample]) -> DepthHead:
    """Ridge regression. With no depths at all, everything is at the usual one."""
    normal, pull = _RIDGE * np.eye(BACKBONE_WIDTH + 1), np.zeros(BACKBONE_WIDTH + 1)
    for tokens, logs in samples:
        known = np.isfinite(logs) & tokens.any(axis=-1)
        rows = np.pad(tokens[known], ((0, 0), (0, 1)), constant_values=1)
        normal += rows.T @ rows
        pull += rows.T @ (logs[known].clip(*np.log(DEPTH_RANGE_M)) - np.log(USUAL_M))
    solved = np.linalg.solve(normal, pull).astype(np.float32)
    return DepthHead(solved[:-1], solved[-1:] + np.float32(np.log(USUAL_M)))


def train_depth(
    images: Path, truth: tuple[Path, float] | str, panoramic: bool, out: Path, config: StepConfig
) -> float:
    """`truth` is a folder of depth images and their unit, or a teacher's name.

    Gives the median factor by which depths are off on the last fifth of the images, when fitted on the rest.
    """
    with training(out) as work:
        found = require_images(images)
        depth_of, backbone = _depths(images, truth, config), default_backbone(config)

        def prepare(number: int) -> Stash:
            rgb, random = read_image(found[number], panoramic), np.random.default_rng([config.seed, number])
            depth_m = depth_of(found[number], rgb)
            crops = [random_crop(rgb, depth_m, np.nan, panoramic, random) for _ in range(_CROPS)]
            (stash := Stash(work, number)).write(
                tokens=halved(np.stack([backbone.trunk.view(strip) for strip, _ in crops])),
                logs=np.stack([_token_logs(cut) for _, cut in crops]),
            )
            return stash

        def samples(stashes: list[Stash]) -> Iterable[Sample]:
            return ((stash.read("tokens"), stash.read("logs")) for stash in stashes)

        with limit_threads(1):
            stashes = track_parallel(prepare, range(len(found)), "Reading images", config.thread_count)
        logs = np.concatenate([stash.read("logs").ravel() for stash in stashes])
        if not (known := np.isfinite(logs)).any():
            raise PanolocError(f"{images}: no image has a known depth")
        if not DEPTH_RANGE_M[0] < (usual_m := np.exp(np.median(logs[known]))) < DEPTH_RANGE_M[1]:
            raise PanolocError(f"{images}: the usual depth is {usual_m:.3g} m; is --unit right?")
        last = len(stashes) - max(len(stashes) // 5, 1)
        head = fit_depth(samples(stashes[:last]))
        misses = [head.logs(t) - d.clip(*np.log(DEPTH_RANGE_M)) for t, d in samples(stashes[last:])]
        settings = {"teacher": find_hub_model(truth)[1]} if isinstance(truth, str) else {}
        card = Card(kind="depth-head", settings=settings, licence=config.licence, backbone=DEFAULT_MODEL)
        write_trained(out, card, vars(fit_depth(samples(stashes))))
    return float(np.exp(np.nanmedian(np.abs(misses))))


def _token_logs(depth_m: Array) -> Array:
    """The mean over each token's known pixels, which may be as few as a lidar leaves."""
    logs = np.log(depth_m.clip(max=1e4)).reshape(grid.ROWS, grid.PATCH_PX, -1, grid.PATCH_PX)
    counts = np.isfinite(logs).sum(axis=(1, 3))
    return np.where(counts > 0, np.nansum(logs, axis=(1, 3)) / counts.clip(1), np.nan)


def _depths(
    images: Path, truth: tuple[Path, float] | str, config: StepConfig
) -> Callable[[Path, Array], Array]:
    if isinstance(truth, str):
        teacher = HubModel(truth, "DepthEstimation", choose_device(config.device))
        return lambda _, rgb: taught_m(teacher, rgb)
    files = {one.image: one.truth for one in pair_files(images, truth[0], "depth")}

    def read(image: Path, rgb: Array) -> Array:
        check_shapes(files[image], depth_m := read_depth_m(files[image], truth[1]), rgb)
        return depth_m

    return read


def taught_m(teacher: HubModel, rgb: Array) -> Array:
    """Most teachers give inverse depth at no scale. Their median is then put at the usual depth."""
    found, config = teacher(rgb).predicted_depth[0].float().cpu().numpy().clip(1e-6), teacher.config
    metric = getattr(config, "depth_estimation_type", "") == "metric" or config.model_type in (
        "glpn",
        "zoedepth",
    )
    return np.asarray(found if metric else USUAL_M * np.median(found) / found)
