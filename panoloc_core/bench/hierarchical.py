"""The stronger peer, in plain PyTorch: the baseline's top five, then kornia's ALIKED-t16 and PoseLib.

It is given the map's refined poses, and as many keypoints a view as panoloc takes.
"""

from pathlib import Path

import numpy as np
import poselib
import torch
from kornia.feature import ALIKED, match_mnn
from torch import Tensor

from panoloc_core.arrays import Array, unit
from panoloc_core.bench.baseline import VIEWS, gnomonic_views, view_rays
from panoloc_core.features.warp import shrink
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.geodesy import offsets_enu_m, shifted
from panoloc_core.geometry.rotations import attitudes_deg, enu_from_pose
from panoloc_core.geometry.vectors import triangulate
from panoloc_core.inputs.panoramas import Panorama
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.nets.aliked import KEYPOINTS
from panoloc_core.nets.checkpoints import read_tensors
from panoloc_core.progress import track

TOP = 5
_SIZE = (400, 300)
_NEIGHBOURS, _BASELINE_M = 3, (2.5, 28.0)
_MISS_RAD = np.radians(0.5)
_DEPTH_M = (1.5, 200.0)
_LEAST_INLIERS = 12
_RANSAC = {"max_reproj_error": 6.0, "min_iterations": 100, "max_iterations": 1000}


class Hierarchical:
    def __init__(self, weights: Path, database: PanoramaDatabase) -> None:
        self._network, self._database = ALIKED("aliked-t16", max_num_keypoints=KEYPOINTS).eval(), database
        self._network.load_state_dict(read_tensors(weights))
        self._landmarks: list[list[tuple[Tensor, Array]]] = []  # each view's descriptors and points

    def build(self, panoramas: list[Panorama]) -> None:
        numbers, points_m = range(len(panoramas)), self._database.ecef_m
        found = [
            self._describe(n, panoramas[n]) for n in track(numbers, "The peer's keypoints", len(numbers))
        ]
        for one, (views, rays, descriptors) in track(enumerate(found), "The peer's landmarks", len(found)):
            inverse, least = np.zeros(len(rays)), np.full(len(rays), np.inf)
            near, too_near = (self._database.nearness.within(points_m[one], m) for m in _BASELINE_M[::-1])
            for other in near[len(too_near) :][:_NEIGHBOURS]:
                ours, theirs = _mutual(descriptors, found[other][2])
                depth, slope, miss = triangulate(
                    rays[ours], found[other][1][theirs], self._offset_m(one, other)
                )
                better = (miss < _MISS_RAD) & (slope < least[ours])
                inverse[ours[better]], least[ours[better]] = depth[better], slope[better]
            known = (inverse * _DEPTH_M[0] < 1) & (inverse * _DEPTH_M[1] > 1)
            parts = (np.flatnonzero(known & (views == view)) for view in range(VIEWS))
            self._landmarks.append([(descriptors[part], rays[part] / inverse[part, None]) for part in parts])

    def solve(self, rgb: Array, camera: Camera, top: list[tuple[int, int]]) -> tuple[Array, float] | None:
        """The position and heading with the most inliers. The lens is taken as a pinhole."""
        (pixels, ours), lens = self._detect(shrink(rgb, _SIZE)), camera.resized(*rgb.shape[1::-1])
        scale = np.tile(np.divide(_SIZE, rgb.shape[1::-1]), 2)
        params = (scale * (lens.fx, lens.fy, lens.cx, lens.cy)).tolist()
        pinhole = {"model": "PINHOLE", "width": _SIZE[0], "height": _SIZE[1], "params": params}
        best, most = None, _LEAST_INLIERS - 1
        for panorama, view in top:
            theirs, points_m = self._landmarks[panorama][view]
            here, there = _mutual(ours, theirs)
            if len(here) > most:
                pose, found = poselib.estimate_absolute_pose(
                    pixels[here], points_m[there], pinhole, _RANSAC, {}
                )
                if found["num_inliers"] > most and np.linalg.norm(pose.center()) < _BASELINE_M[1]:
                    position_m = shifted(self._database.ecef_m[panorama], pose.center())
                    best, most = (position_m, float(attitudes_deg(pose.R.T)[0])), found["num_inliers"]
        return best

    @torch.inference_mode()
    def _detect(self, rgb: Array) -> tuple[Array, Tensor]:
        (found,) = self._network(torch.from_numpy(rgb / np.float32(255)).permute(2, 0, 1)[None])
        return found.keypoints.double().numpy(), found.descriptors

    def _describe(self, number: int, panorama: Panorama) -> tuple[Array, Array, Tensor]:
        """Each keypoint's view, its ray in east, north and up, and its descriptor."""
        pixels, descriptors = zip(*map(self._detect, gnomonic_views(panorama, _SIZE)), strict=True)
        views = np.repeat(np.arange(VIEWS), [len(one) for one in pixels])
        x, y = np.rint(np.concatenate(pixels)).astype(int).T
        turn = enu_from_pose(self._database.poses[number])
        return views, unit(view_rays(_SIZE)[views, y, x]) @ turn.T, torch.cat(descriptors)

    def _offset_m(self, one: int, other: int) -> Array:
        offset_m, up_m = offsets_enu_m(*self._database.ecef_m[[one, other]]), self._database.poses["up_m"]
        return np.append(offset_m[:2], up_m[other] - up_m[one])


def _mutual(ours: Tensor, theirs: Tensor) -> Array:
    return np.asarray(match_mnn(ours, theirs)[1].numpy().T, int)
