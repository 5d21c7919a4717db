"""Labelling a panorama through the six faces of a cube (Orhan's section 3.2.2)."""

from collections.abc import Callable

import cv2
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.rotations import enu_from_camera
from panoloc_core.geometry.sphere import Extent

_FACES_DEG = ((0, 0), (90, 0), (180, 0), (270, 0), (0, 90), (0, -90))
_FACE_DEG = 100  # the overlap is blended, so that no edge of the cube shows
_MOST_PX = 768


def through_cubemap(rgb: Array, score: Callable[[Array], Array]) -> Array:
    """`score` takes a perspective image and gives (height, width, classes), at any size."""
    side = min(round(rgb.shape[1] * 0.3), _MOST_PX)
    rgb = cv2.resize(
        rgb, (width := 2 * round(side / 0.6), height := width // 2), interpolation=cv2.INTER_AREA
    )
    lens, rays, total = Camera.from_hfov(_FACE_DEG), Extent().rays(width, height), 0
    for heading_deg, pitch_deg in _FACES_DEG:
        sphere_from_face = enu_from_camera(0).T @ enu_from_camera(heading_deg, pitch_deg)
        source = Extent().project(
            lens.resized(side, side).pinhole_rays() @ sphere_from_face.T, width, height
        )[0]
        source[..., 1] = source[..., 1].clip(0, height - 1)
        scores = score(_sample(rgb, source, cv2.BORDER_WRAP))
        pixels, inside = lens.resized(side, side).project(rays @ sphere_from_face)
        weight = inside * (1 - np.abs((2 * pixels + 1) / side - 1).max(axis=-1))
        pixels = (pixels + 0.5) / side * scores.shape[1::-1] - 0.5
        planes = [_sample(plane, pixels, cv2.BORDER_REPLICATE) for plane in np.moveaxis(scores, -1, 0)]
        total = total + np.stack(planes, axis=-1) * weight[..., None].astype(np.float32)
    return np.asarray(total)


def _sample(image: Array, pixels: Array, border: int) -> Array:
    x, y = np.moveaxis(pixels.clip(-2, 1e4).astype(np.float32), -1, 0).copy()
    return cv2.remap(np.ascontiguousarray(image), x, y, cv2.INTER_LINEAR, borderMode=border)
