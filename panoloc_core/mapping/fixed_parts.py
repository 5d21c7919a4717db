"""Finding what stays fixed in a survey's camera: the vehicle's roof, a mast, a helmet, a logo.

It matches itself in every pair of panoramas, as if the camera had not moved. It is known by just that:
its keypoints are found again, in the same direction, in panoramas taken far down the street.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from pathlib import PurePosixPath

import numpy as np
from scipy import ndimage

from panoloc_core.arrays import Array
from panoloc_core.features.keypoints import Keypoints
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.geometry.rotations import level_from_camera, wrap_deg
from panoloc_core.geometry.sphere import angles_deg, rays
from panoloc_core.geometry.vectors import dot
from panoloc_core.inputs.panoramas import Panorama
from panoloc_core.progress import track


@dataclass(frozen=True)
class FixedPartParams:
    partners_m: tuple[float, ...] = (20.0, 40.0)  # each way; the ground in view has changed by then
    looked_ahead: int = 100  # panoramas, for those partners
    still_deg: float = 1.5  # a mount shakes, and a stabilized camera sways against its vehicle
    least_partners: int = 2  # one may show a like thing in that direction by chance
    block: int = 16  # panoramas in a row that are taken to have one vehicle
    recurring_share: float = 0.4  # of a block, which must have a still keypoint in a cell
    least_panoramas: int = 4
    # Distant things stay still too. But they are not this far under the horizon, and do not turn with it.
    near_below_deg: float = -4.0
    turned_deg: float = 10.0
    least_keypoints: int = 20  # still ones of a panorama. Fewer give a pair no pose, and may be a seam
    gap_deg: float = 20.0  # a plain stretch of roof has no keypoints


PARAMS = FixedPartParams()
_CELL_DEG = 2.5
_SHAPE = (round(180 / _CELL_DEG), round(360 / _CELL_DEG))


@dataclass(frozen=True)
class FixedPart:
    cells: Array  # (72, 144) flags over the camera's sphere, from the zenith down

    def covers(self, level_rays: Array, panorama: Panorama) -> Array:
        """Flags for (..., 3) directions in that panorama's levelled band."""
        return np.asarray(self.cells[_cells_of(_in_camera(level_rays, panorama))])


@dataclass(frozen=True)
class _Still:
    """A panorama's S keypoints that its partners have in the same direction."""

    cells: tuple[Array, Array]  # (S,) rows and columns
    is_near: Array  # (S,) flags for those that cannot be a distant thing


def find_fixed_parts(
    panoramas: list[Panorama], keypoints_of: Callable[[int], Keypoints]
) -> list[FixedPart | None]:
    """For each panorama. Only those of one folder, camera and author are compared."""

    def camera_of(number: int) -> str:
        one = panoramas[number]
        return repr((PurePosixPath(one.name).parent, one.camera_model, one.credit, one.extent))

    found: dict[int, FixedPart | None] = {}
    for _, group in groupby(sorted(range(len(panoramas)), key=camera_of), camera_of):
        numbers = list(group)
        still = _still_keypoints(panoramas, numbers, keypoints_of)
        blocks = np.array_split(np.arange(len(numbers)), max(len(numbers) // PARAMS.block, 1))
        parts = [_recurring([still[member] for member in block]) for block in blocks]
        for index, block in enumerate(blocks):
            # The vehicle may change within a block, so the blocks on either side have a say.
            nearby = [parts[index], *parts[max(index - 1, 0) : index + 2]]
            for member in block:
                shown = (
                    one for one in nearby if one.cells[still[member].cells].sum() >= PARAMS.least_keypoints
                )
                found[numbers[member]] = next(shown, None)
    return [found[number] for number in range(len(panoramas))]


def _still_keypoints(
    panoramas: list[Panorama], numbers: list[int], keypoints_of: Callable[[int], Keypoints]
) -> list[_Still]:
    """For the panoramas with those `numbers`, which are in the order in which they were taken."""

    @lru_cache(PARAMS.looked_ahead)
    def described(member: int) -> tuple[Array, Array]:
        found = keypoints_of(numbers[member])
        return _in_camera(rays(*found.angles_deg.T), panoramas[numbers[member]]), found.descriptors

    ecef_m = np.array([to_ecef(*panoramas[number].position) for number in numbers])
    headings_deg = np.array([panoramas[number].heading_deg for number in numbers], float)
    still = []
    for member in track(range(len(numbers)), "Looking for the survey's vehicle", len(numbers)):
        directions, descriptors = described(member)
        seen_again, turned_along = np.zeros((2, len(directions)), int)
        for partner in _partners(ecef_m, member):
            theirs, their_descriptors = described(partner)
            if len(theirs):
                nearest = (descriptors @ their_descriptors.T).argmax(axis=1)
                stays = dot(directions, theirs[nearest]) > np.cos(np.radians(PARAMS.still_deg))
                seen_again += stays
                turned_along += stays * (
                    abs(wrap_deg(headings_deg[partner] - headings_deg[member])) > PARAMS.turned_deg
                )
        is_still = seen_again >= PARAMS.least_partners
        is_near = (angles_deg(directions)[1] < PARAMS.near_below_deg) | (turned_along > 0)
        still.append(_Still(_cells_of(directions[is_still]), is_near[is_still]))
    return still


def _partners(ecef_m: Array, member: int) -> list[int]:
    """Before and after it, the first panorama beyond each of the distances, and beyond the last partner."""
    partners = []
    for step in (-1, 1):
        others = member + step * np.arange(1, PARAMS.looked_ahead)
        others = others[(others >= 0) & (others < len(ecef_m))]
        for least_m in PARAMS.partners_m:
            others = others[distance_m(ecef_m[others], ecef_m[member]) >= least_m]
            partners += others[:1].tolist()
            others = others[1:]
    return partners


def _recurring(block: list[_Still]) -> FixedPart:
    """The cells where many panoramas have still keypoints, if they hang together with something near."""
    still_in, near_in = np.zeros((2, len(block), *_SHAPE), bool)
    for number, one in enumerate(block):
        still_in[number][one.cells] = True
        near_in[number][one.cells[0][one.is_near], one.cells[1][one.is_near]] = True
    least = max(PARAMS.least_panoramas, PARAMS.recurring_share * len(block))
    still, near = (
        ndimage.maximum_filter(flags, (1, 3, 3), mode="wrap").sum(axis=0) >= least
        for flags in (still_in, near_in)
    )
    cells = ndimage.binary_propagation(near, mask=still)
    # What lies under a part of the vehicle is the vehicle too.
    below = round(90 / _CELL_DEG)
    cells[below:] = np.logical_or.accumulate(cells[below:])
    return FixedPart(ndimage.grey_closing(cells, (1, round(PARAMS.gap_deg / _CELL_DEG) + 1), mode="wrap"))


def _in_camera(level_rays: Array, panorama: Panorama) -> Array:
    return np.asarray(level_rays @ level_from_camera(panorama.pitch_deg, panorama.roll_deg))


def _cells_of(directions: Array) -> tuple[Array, Array]:
    azimuth_deg, elevation_deg = angles_deg(directions)
    rows = ((90 - elevation_deg) // _CELL_DEG).astype(int).clip(max=_SHAPE[0] - 1)
    return rows, ((azimuth_deg + 180) // _CELL_DEG).astype(int) % _SHAPE[1]
