"""A narrow, noisy camera that is not quite level, made to render many frames of one town."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import cv2
import numpy as np
from numpy.typing import NDArray

from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.mounting import Placement
from panoloc_core.geometry.rotations import enu_from_camera
from panoloc_core.town.dataset import Station
from panoloc_core.town.layout import Town
from panoloc_core.town.light import Light
from panoloc_core.town.render import render_quads, scene_quads
from panoloc_core.town.surfaces import Floats

HFOV_DEG = 60.0
FRAME_SIZE = (400, 225)  # 6.7 px a degree, over twice the panoramas' 2.8
HEIGHT_M = 1.4  # behind a car's windscreen
CAMERA = replace(Camera.from_hfov(HFOV_DEG).resized(*FRAME_SIZE), placement=Placement(up_m=HEIGHT_M))
"""As its user would state it: level."""

_NOISE_SIGMA = 2.5  # of 255: a small sensor on a dull day
# Looking up a random byte is several times quicker than drawing a normal.
_NOISE_OF_BYTE = np.round([NormalDist(0, _NOISE_SIGMA).inv_cdf((byte + 0.5) / 256) for byte in range(256)])
_CULL_HALF_ANGLE_DEG = HFOV_DEG / 2 + 3  # pitch widens the azimuths of the image's corners


class Dashcam:
    def __init__(self, town: Town, light: Light, pitch_deg: float) -> None:
        self._town, self._light, self._pitch_deg = town, light, pitch_deg
        self._rays = np.ascontiguousarray(CAMERA.pinhole_rays().reshape(-1, 3).T, np.float32)
        self._quads = scene_quads(town, traffic_seed=1)  # the panoramas saw the traffic of seed 0
        self._corners_enu = np.ascontiguousarray(self._quads.corners_enu().transpose(2, 1, 0))

    def shoot(self, at: Station, noise_seed: Sequence[int]) -> NDArray[np.uint8]:
        """(H, W, 3) RGB."""
        origin = np.array([at.east_m, at.north_m, HEIGHT_M], np.float32)
        rays = enu_from_camera(at.heading_deg, self._pitch_deg).astype(np.float32) @ self._rays
        rays_enu = rays.reshape(3, *FRAME_SIZE[::-1]).transpose(1, 2, 0)
        quads = self._quads.take(self._in_view(origin, at.heading_deg))
        rgb = render_quads(self._town, quads, origin, rays_enu, self._light).rgb
        random_bytes = np.frombuffer(np.random.default_rng(noise_seed).bytes(rgb.size), np.uint8)
        noise = cv2.LUT(random_bytes.reshape(rgb.shape), _NOISE_OF_BYTE.astype(np.int8))
        return np.asarray(cv2.add(rgb, noise, dtype=cv2.CV_8U), np.uint8)

    def _in_view(self, origin: Floats, heading_deg: float) -> NDArray[np.intp]:
        """The ground, and the quads that are not wholly beyond the view's left or right edge."""
        east_m, north_m = self._corners_enu[0] - origin[0], self._corners_enu[1] - origin[1]
        in_view = np.ones(east_m.shape[1], np.bool_)
        for side in (-1, 1):
            outward_rad = np.radians(heading_deg + side * (_CULL_HALF_ANGLE_DEG + 90))
            in_view &= (east_m * np.sin(outward_rad) + north_m * np.cos(outward_rad) < 0).any(axis=0)
        in_view[0] = True
        return in_view.nonzero()[0]
