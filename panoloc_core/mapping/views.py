"""Frames that a camera on another day might take at a panorama's position, made from that panorama."""

from dataclasses import dataclass

import cv2
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.features.extractor import Extractor, Features
from panoloc_core.features.warp import Strip, warp_frame
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.grid import FINE_PX, TOKEN_DEG, WIDE
from panoloc_core.geometry.rotations import enu_from_camera
from panoloc_core.mapping.extract import Extracted
from panoloc_core.progress import track_parallel
from panoloc_core.train.augment import other_day

MIN_VIEWS, MAX_VIEWS = 96, 448  # of the simulated drives
_ALIGNED_SHARE = 0.25  # as many views again are cut for the whitening, which needs fewer
_ALIGNED_STEP_DEG = 15  # a whole number of columns on both grids
_ALIGNED_HFOVS_DEG = (60.0, 90.0)  # one for each grid
_FINE_PX_PER_DEG = FINE_PX / TOKEN_DEG


@dataclass(frozen=True)
class View:
    panorama: int
    azimuth_deg: float  # of the optical axis, in that panorama
    features: Features


def view_count(panoramas: int) -> int:
    return int(np.clip(2 * panoramas, MIN_VIEWS, MAX_VIEWS))


def frame_size(hfov_deg: float, aspect: float) -> tuple[int, int]:
    """Width and height of a frame whose middle has the resolution of a panorama's band."""
    width = 2 * np.degrees(np.tan(np.radians(hfov_deg / 2))) * _FINE_PX_PER_DEG
    return round(width), round(width / aspect)


def photograph(band: Strip, azimuth_deg: float, camera: Camera, size: tuple[int, int]) -> Array:
    """The RGB frame that a pinhole camera takes of a band. What the band lacks is filled from its edge."""
    panorama_from_camera = enu_from_camera(0).T @ enu_from_camera(azimuth_deg, camera.pitch_deg)
    rays = camera.resized(*size).pinhole_rays().astype(np.float32) @ panorama_from_camera.T.astype(np.float32)
    source_px = WIDE.band().project(rays, *band.fine.shape[1::-1])[0].astype(np.float32)
    return cv2.remap(band.fine, source_px, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def facing_seen(band: Strip, azimuth_deg: float) -> float:
    """That azimuth if the panorama's crop holds it, and else the middle of a column that it does hold."""
    seen_columns = np.flatnonzero(band.seen.any(axis=0))
    if (azimuth_deg + 180) % 360 // TOKEN_DEG in seen_columns:
        return azimuth_deg
    return float((seen_columns[len(seen_columns) // 2] + 0.5) * TOKEN_DEG - 180)


def cut_aligned_views(items: list[Extracted], extractor: Extractor, seed: int, threads: int) -> list[View]:
    """Views whose tokens lie exactly on their panorama's, and differ only by light, blur and framing."""
    count = round(_ALIGNED_SHARE * view_count(len(items)))

    def cut(number: int) -> View:
        panorama, random = number * len(items) // count, np.random.default_rng([seed, number])
        band = items[panorama].band()
        azimuth_deg = facing_seen(band, random.uniform(-180, 180)) // _ALIGNED_STEP_DEG * _ALIGNED_STEP_DEG
        hfov_deg = _ALIGNED_HFOVS_DEG[number % len(_ALIGNED_HFOVS_DEG)]
        camera = Camera.from_hfov(hfov_deg)
        rgb = other_day(photograph(band, azimuth_deg, camera, frame_size(hfov_deg, 16 / 9)), random)
        return View(panorama, azimuth_deg, extractor.dense(warp_frame(rgb, camera)))

    return track_parallel(cut, range(count), "Cutting training views", threads)
