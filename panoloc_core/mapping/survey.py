"""Refining poses and triangulating landmarks, a district at a time, so that memory does not grow with a map.

A district is surveyed with a margin round it. Panoramas there that were surveyed before, or that are in the
map which is being extended, are held where they are, so that the districts join without a step.
"""

import logging
import zlib
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from panoloc_core.arrays import Array
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.geometry.sphere import rays
from panoloc_core.inputs.panoramas import Skipped
from panoloc_core.mapping.contents import Contents, New, Old
from panoloc_core.mapping.depths import Depths, fuse
from panoloc_core.mapping.district import survey_district
from panoloc_core.mapping.headings import BASELINE_M
from panoloc_core.maps.landmarks import MOST, Landmarks
from panoloc_core.train.stash import Stash

log = logging.getLogger(__name__)

DISTRICT = 1000  # panoramas
_MARGIN_M = 40.0
_PARTS = ("keypoints", "inverse", "sigma")
_NO_HEADING = (
    "its heading is missing or stuck at one value, and no panorama {:g} to {:g} m away shows it clearly; "
    "give it in a heading column of positions.csv, or pass --trust-headings if the recorded one is right"
).format(*BASELINE_M)


def districts(ecef_m: Array, members: Array) -> Iterator[Array]:
    """Strips across the longest axis, halved until they are small. Each borders on those before it."""
    if len(members) <= DISTRICT:
        yield np.sort(members)
        return
    points_m = ecef_m[members]
    for half in np.array_split(members[np.argsort(points_m[:, np.ptp(points_m, axis=0).argmax()])], 2):
        yield from districts(ecef_m, half)


@dataclass(frozen=True)
class Survey:
    contents: Contents
    poses: Array
    numbers: Array  # of each panorama that was given, or -1 for one that was dropped
    _sighted: list[Stash | None]

    @classmethod
    def make(
        cls, contents: Contents, poses: Array, doubtful: Array, work: Path, threads: int, skipped: Skipped
    ) -> "Survey":
        """`poses` are as recorded for the new panoramas. Those whose heading stays unknown are dropped."""
        poses, done = poses.copy(), np.array([isinstance(one, Old) for one in contents])
        tree = KDTree(ecef_m := to_ecef(poses["latitude"], poses["longitude"]))
        sighted: list[Stash | None] = [None] * len(contents)
        new = [one for one in contents if isinstance(one, New)]
        in_eastings = any(one.item.panorama.conversion_sigma_m is not None for one in new)
        fitted = [zlib.crc32(np.ascontiguousarray(array).data) for array in new[0].heads.to_arrays().values()]
        for number, core in enumerate(parts := list(districts(ecef_m, np.flatnonzero(~done))), 1):
            if len(parts) > 1:
                log.info("Surveying district %d of %d", number, len(parts))
            members = np.unique(np.concatenate(tree.query_ball_point(ecef_m[core], _MARGIN_M)))
            members = members[~(done[members] & np.isnan(poses["heading_deg"][members]))]
            given, inside = [contents[one] for one in members], np.isin(members, core)
            facts = members, poses[members], done[members], doubtful[members]
            stash = Stash(
                work, fitted, [one.key for one in given], [zlib.crc32(one.tobytes()) for one in facts]
            )
            for one in core.tolist():
                sighted[one] = Stash(work, stash.key, one)
            if not stash.names():
                found, sightings = survey_district(given, *facts[1:], threads, in_eastings)
                for one in np.flatnonzero(inside).tolist():
                    _write(Stash(work, stash.key, int(members[one])), sightings[one], members)
                stash.write(poses=found.view(np.uint8))
            settled = inside | done[members]
            poses[members[settled]], done[core] = stash.read("poses").view(poses.dtype)[settled], True

        kept = ~np.isnan(poses["heading_deg"])
        for lost in (contents[one] for one in np.flatnonzero(~kept).tolist()):
            assert isinstance(lost, New)
            skipped.add(lost.item.panorama.name, _NO_HEADING)
        rest = np.flatnonzero(kept).tolist()
        numbers = np.where(kept, np.cumsum(kept) - 1, -1)
        return cls([contents[one] for one in rest], poses[kept], numbers, [sighted[one] for one in rest])

    def sightings(self, panorama: int) -> list[Depths]:
        """What its neighbours say of a new panorama's keypoints."""
        stash = self._sighted[panorama]
        assert stash
        neighbours, ends = self.numbers[stash.read("neighbours")].tolist(), stash.read("ends")
        return [
            Depths(*one)
            for one in zip(neighbours, *(np.split(stash.read(n), ends) for n in _PARTS), strict=False)
        ]

    def records(self, panorama: int, without: Container[int] = ()) -> Array:
        """Its landmarks as stored, as if the panoramas `without` had never been there."""
        found = self.contents[panorama].keypoints()
        sightings = [one for one in self.sightings(panorama) if one.neighbour not in without]
        inverse, sigma = fuse(rays(*found.angles_deg.T), sightings)
        rank = np.arange(len(inverse), dtype=float)  # by strength, and sooner for those that were seen again
        for one in sightings:
            rank[one.keypoints] /= 2
        best = np.sort(np.argsort(rank, kind="stable")[:MOST])
        return Landmarks(found.angles_deg[best], inverse[best], sigma[best], found.descriptors[best]).pack()

    def records_without(self, panorama: int, others: Container[int]) -> Array | None:
        """None if they owe nothing to the `others`, or are an old panorama's, whose sightings are gone."""
        if self._sighted[panorama] and any(one.neighbour in others for one in self.sightings(panorama)):
            return self.records(panorama, others)
        return None


def _write(stash: Stash, sightings: list[Depths], members: Array) -> None:
    stash.write(
        neighbours=members[[one.neighbour for one in sightings]],
        ends=np.cumsum([len(one.keypoints) for one in sightings], dtype=int),
        **{name: np.concatenate([getattr(one, name) for one in sightings] or [[]]) for name in _PARTS},
    )
