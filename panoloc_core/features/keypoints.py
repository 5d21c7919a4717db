"""Local features of a strip. Frames and panoramas share one projection, so they match without distortion."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import cv2
import numpy as np

from panoloc_core.arrays import Array, unit
from panoloc_core.features.head import Projection
from panoloc_core.features.warp import Strip
from panoloc_core.geometry import grid
from panoloc_core.runtime.model import Model

_STRIDE_PX = 32
_TILE_COLUMNS = 24
_MOST = 512  # in a frame or a tile
_LEAST_SCORE = 0.1


@dataclass(frozen=True)
class Keypoints:
    """Strongest first."""

    angles_deg: Array  # azimuth from the optical axis or the panorama's centre, and elevation
    descriptors: Array

    def projected(self, projection: Projection) -> "Keypoints":
        return replace(self, descriptors=projection(self.descriptors))


class Detector(ABC):
    @abstractmethod
    def _detect(self, strip: Strip) -> Array:
        """Rows of x, y, score and descriptor."""

    def of_frame(self, strip: Strip) -> Keypoints:
        return _keypoints(self._rows(strip, strip.left_deg))

    def of_panorama(self, band: Strip) -> Keypoints:
        """In tiles of a frame's size, which also spreads the keypoints round the circle."""
        parts = []
        for first in range(0, grid.COLUMNS, _TILE_COLUMNS):
            left_deg = first * grid.TOKEN_DEG - 180
            rows = self._rows(band.columns(first - 1, _TILE_COLUMNS + 2), left_deg - grid.TOKEN_DEG)
            parts.append(
                rows[(rows[:, 0] >= left_deg) & (rows[:, 0] < left_deg + _TILE_COLUMNS * grid.TOKEN_DEG)]
            )
        return _keypoints(np.concatenate(parts))

    def _rows(self, strip: Strip, left_deg: float) -> Array:
        rows = self._detect(strip)
        cells = (rows[:, :2] + 0.5) / grid.FINE_PX
        rows[:, :2] = cells * (grid.TOKEN_DEG, -grid.TOKEN_DEG) + (left_deg, grid.TOP_DEG)
        edge = 3 / grid.FINE_PX
        inside = ((cells > edge) & (cells < np.subtract(strip.seen.shape[::-1], edge))).all(axis=1)
        column, row = cells[inside].astype(int).T
        return np.asarray(rows[inside][strip.seen[row, column]])


class AlikedDetector(Detector):
    def __init__(self, model: Model) -> None:
        self._model = model

    @staticmethod
    def inputs(strip: Strip) -> dict[str, Array]:
        padding = [(0, max(-length % _STRIDE_PX, 2 * _STRIDE_PX - length)) for length in strip.fine.shape[:2]]
        return {"pixels": np.pad(strip.fine, (*padding, (0, 0)), "edge")}

    def _detect(self, strip: Strip) -> Array:
        rows = self._model(**(inputs := self.inputs(strip)))
        rows[:, :2] *= np.subtract(inputs["pixels"].shape[1::-1], 1)
        return np.asarray(rows[rows[:, 2] > _LEAST_SCORE])


class SiftDetector(Detector):
    """RootSIFT. Strips are level, so keypoints are taken upright, which tells more of them apart."""

    def _detect(self, strip: Strip) -> Array:
        grey, sift = (
            cv2.cvtColor(strip.fine, cv2.COLOR_RGB2GRAY),
            cv2.SIFT.create(contrastThreshold=0.01, enable_precise_upscale=True),
        )
        found = sorted(
            {one.pt: one for one in sift.detect(grey)}.values(), key=lambda one: (-one.response, one.pt)
        )[:_MOST]
        if not found:
            return np.zeros((0, 3 + sift.descriptorSize()), np.float32)
        for one in found:
            one.angle = 0
        described, descriptors = sift.compute(grey, found)
        return np.hstack([[(*one.pt, one.response) for one in described], unit(np.sqrt(descriptors))]).astype(
            np.float32
        )


def _keypoints(rows: Array) -> Keypoints:
    rows = rows[np.argsort(-rows[:, 2], kind="stable")]
    return Keypoints(rows[:, :2], rows[:, 3:])
