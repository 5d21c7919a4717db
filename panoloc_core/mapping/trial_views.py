"""The frames on which a map is calibrated. It keeps them, to be calibrated anew as it grows."""

import json
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from panoloc_core.arrays import Array, unit
from panoloc_core.estimation.retrieval import Candidates, Retrieval, retrieve
from panoloc_core.features.extractor import Features
from panoloc_core.features.head import Heads
from panoloc_core.features.keypoints import Keypoints
from panoloc_core.features.scene import SceneReader
from panoloc_core.geometry.grid import GRIDS
from panoloc_core.geometry.mounting import Placement
from panoloc_core.inputs.moment import Moment
from panoloc_core.mapping.drives import DriveFrame
from panoloc_core.maps import schema
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.maps.landmarks import quantize
from panoloc_core.progress import track_parallel

_NO_CANDIDATES = Candidates(np.zeros(0, int), np.zeros(0, int), np.zeros(0))


@dataclass(frozen=True)
class TrialView:
    """A `DriveFrame` that has been through the map's heads. Each trial searches for its candidates anew."""

    panorama: int
    azimuth_deg: float
    retrieval: Retrieval
    mirrored: Retrieval | None
    moment: Moment
    placement: Placement


def describe_frames(
    frames: list[DriveFrame], database: PanoramaDatabase, heads: Heads, read_scene: SceneReader, threads: int
) -> list[TrialView]:
    def described(features: Features) -> Retrieval:
        return replace(retrieve(database, heads, read_scene, features), scene=None)

    def view(frame: DriveFrame) -> TrialView:
        mirrored = described(frame.mirrored) if frame.mirrored else None
        return TrialView(
            frame.panorama,
            frame.azimuth_deg,
            described(frame.features),
            mirrored,
            frame.moment,
            frame.placement,
        )

    return track_parallel(view, frames, "Describing the drives", threads)


def mixed(old: list[TrialView], new: list[TrialView], count: int, seed: int) -> list[TrialView]:
    """The new views, and whole drives of the old ones at random, up to `count` in all."""
    drives = [list(views) for _, views in groupby(old, lambda view: view.moment.sequence)]
    kept = [
        view for number in np.random.default_rng(seed).permutation(len(drives)) for view in drives[number]
    ]
    views: list[TrialView] = []
    for part in (kept[: max(count - len(new), 0)], new):
        for _, drive in groupby(part, lambda view: view.moment.sequence):
            sequence = len(views)
            views += [replace(view, moment=replace(view.moment, sequence=sequence)) for view in drive]
    return views


def write_views(folder: Path, views: list[TrialView]) -> None:
    arrays: dict[str, Array] = {}
    for number, view in enumerate(views):
        arrays |= _arrays_of(view.retrieval, f"{number}.")
        arrays |= _arrays_of(view.mirrored, f"{number}.mirrored.") if view.mirrored else {}
    facts = [(one.panorama, one.azimuth_deg, asdict(one.moment), asdict(one.placement)) for one in views]
    arrays["views"] = np.frombuffer(json.dumps(facts, default=float).encode(), np.uint8)
    (folder / schema.VIEWS).write_bytes(save({name: np.ascontiguousarray(a) for name, a in arrays.items()}))


def read_views(folder: Path) -> list[TrialView]:
    """None from a map of format 2."""
    if not (folder / schema.VIEWS).exists():
        return []
    arrays, views = load_file(folder / schema.VIEWS), []
    for number, (panorama, azimuth_deg, moment, placement) in enumerate(
        json.loads(arrays["views"].tobytes())
    ):
        has_mirrored = f"{number}.mirrored.tokens" in arrays
        views.append(
            TrialView(
                panorama,
                azimuth_deg,
                _retrieval_of(arrays, f"{number}."),
                _retrieval_of(arrays, f"{number}.mirrored.") if has_mirrored else None,
                Moment(**moment | {"odometry": moment["odometry"] and tuple(moment["odometry"])}),
                Placement(**placement),
            )
        )
    return views


def _arrays_of(retrieval: Retrieval, prefix: str) -> dict[str, Array]:
    assert retrieval.keypoints
    arrays = {
        "tokens": quantize(retrieval.tokens),
        "grid": np.array([[*GRIDS.values()].index(retrieval.grid), retrieval.centre_deg], float),
        "descriptor": retrieval.descriptor,
        "angles": retrieval.keypoints.angles_deg,
        "keypoints": quantize(retrieval.keypoints.descriptors),
        **retrieval.embeddings,
    }
    return {prefix + name: array for name, array in arrays.items()}


def _retrieval_of(arrays: dict[str, Array], prefix: str) -> Retrieval:
    grid_number, centre_deg = arrays[f"{prefix}grid"].tolist()
    return Retrieval(
        unit(arrays[f"{prefix}tokens"].astype(np.float32)),
        centre_deg,
        arrays[f"{prefix}descriptor"],
        Keypoints(arrays[f"{prefix}angles"], unit(arrays[f"{prefix}keypoints"].astype(np.float32))),
        _NO_CANDIDATES,
        [*GRIDS.values()][int(grid_number)],
        embeddings={name: arrays[prefix + name] for name in schema.MODALITIES if prefix + name in arrays},
    )
