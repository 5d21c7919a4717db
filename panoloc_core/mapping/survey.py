"""From the panoramas' keypoints to their refined poses and their landmarks."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.features.head import Heads
from panoloc_core.geometry.sphere import rays
from panoloc_core.localize.matching import guided
from panoloc_core.mapping.adjust import Poses
from panoloc_core.mapping.depths import Depths, fuse, sight
from panoloc_core.mapping.extract import Extracted
from panoloc_core.mapping.pairs import Pair, choose_pairs, match_pair
from panoloc_core.maps.landmarks import MOST, Landmarks
from panoloc_core.progress import track_parallel

_CACHED = 64  # panoramas


def rays_of(item: Extracted) -> Array:
    return rays(*item.stash.read("angles").T)


def match_neighbours(items: list[Extracted], ecef_m: Array, heads: Heads, threads: int) -> list[Pair]:
    @lru_cache(_CACHED)
    def described(index: int) -> tuple[Array, Array]:
        assert heads.keypoints
        found, tokens = (
            items[index].keypoints().projected(heads.keypoints),
            heads.whiten(items[index].tokens()),
        )
        return rays(*found.angles_deg.T), guided(found.descriptors, found.angles_deg, tokens, -180)

    def match(indices: tuple[int, int]) -> Pair:
        (rays_a, a), (rays_b, b) = map(described, indices)
        return match_pair(*indices, rays_a, rays_b, a @ b.T)

    return track_parallel(match, choose_pairs(ecef_m), "Matching neighbours", threads)


def among(pairs: list[Pair], kept: Array) -> list[Pair]:
    """The pairs of the panoramas that are kept, numbered anew."""
    numbers = (np.cumsum(kept) - 1).tolist()
    return [replace(one, a=numbers[one.a], b=numbers[one.b]) for one in pairs if kept[one.a] and kept[one.b]]


@dataclass(frozen=True)
class Survey:
    items: list[Extracted]
    heads: Heads
    sightings: dict[int, list[Depths]]

    @classmethod
    def make(
        cls, items: list[Extracted], heads: Heads, pairs: list[Pair], poses: Poses, threads: int
    ) -> "Survey":
        def both(pair: Pair) -> list[Depths]:
            here, there = (rays_of(items[one]) @ poses.enu_from_panorama[one].T for one in (pair.a, pair.b))
            return sight(pair, here, there, poses.baselines_m(np.array(pair.a), np.array(pair.b)))

        sightings = defaultdict(list)
        for pair, found in zip(pairs, track_parallel(both, pairs, "Triangulating", threads), strict=True):
            for panorama, one in zip((pair.a, pair.b), found, strict=False):
                sightings[panorama].append(one)
        return cls(items, heads, dict(sightings))

    def records(self, panorama: int, without: Container[int] = ()) -> Array:
        """Its landmarks as stored, as if the panoramas `without` had never been there."""
        assert self.heads.keypoints
        found = self.items[panorama].keypoints().projected(self.heads.keypoints)
        sightings = [one for one in self.sightings.get(panorama, []) if one.neighbour not in without]
        inverse, sigma = fuse(rays(*found.angles_deg.T), sightings)
        rank = np.arange(len(inverse), dtype=float)  # by strength, and sooner for those that were seen again
        for one in sightings:
            rank[one.keypoints] /= 2
        best = np.sort(np.argsort(rank, kind="stable")[:MOST])
        return Landmarks(found.angles_deg[best], inverse[best], sigma[best], found.descriptors[best]).pack()

    def depends(self, panorama: int, others: Container[int]) -> bool:
        return any(one.neighbour in others for one in self.sightings.get(panorama, []))
