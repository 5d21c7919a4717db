"""Localizing the frames of the simulated drives on a map that lacks their own panoramas."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.estimator import find_poses
from panoloc_core.estimation.evidence import FrameHypotheses
from panoloc_core.estimation.fusion import with_scenes
from panoloc_core.estimation.reranking import token_agreement
from panoloc_core.estimation.retrieval import CANDIDATES, SAME_SPOT_M, Retrieval, find_candidates
from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.mapping.drives import NEIGHBOURHOOD_M, can_spare_neighbourhood
from panoloc_core.mapping.scenery import choose_weights
from panoloc_core.mapping.trial_views import TrialView
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.progress import track_parallel

_OFF_MAP_WEIGHT = 0.25  # one frame in five is taken to be off the map; with mirrored views, one in two
_NOTHING_LEFT_OUT_M = -1.0

# A panorama's landmarks as if those others had never been there, or None if they are as stored.
RecordsWithout = Callable[[int, set[int]], Array | None]


@dataclass(frozen=True)
class Trial:
    view: TrialView
    found: FrameHypotheses
    tokens: Array
    ecef_m: Array  # where the frame was taken
    heading_deg: float  # of its camera
    off_map: bool  # its neighbourhood was left out, or it is mirrored
    mirrored: bool
    weight: float

    def error_m(self, ecef_m: Array) -> Array:
        """A mirrored frame is right nowhere."""
        return distance_m(ecef_m, self.ecef_m) + (np.inf if self.mirrored else 0)


@dataclass(frozen=True)
class TrialRunner:
    database: PanoramaDatabase
    records_without: RecordsWithout
    threads: int

    def scene_weights(self, views: list[TrialView]) -> dict[str, float]:
        """Of the semantic and depth scores, beside the tokens' agreement."""

        def contest(view: TrialView) -> tuple[dict[str, Array], Array]:
            apart_m = self._apart_m(view)
            retrieval = self._retrieve(
                view.retrieval, (apart_m <= SAME_SPOT_M) & (apart_m.max() > SAME_SPOT_M)
            )
            scored = with_scenes(self.database, retrieval, token_agreement(self.database, retrieval))
            return {"tokens": np.log(scored.agreements), **scored.scenes}, apart_m[scored.panoramas]

        contests = track_parallel(contest, views, "Weighing the scores", self.threads)
        names = [*contests[0][0]][1:]
        cases = (([*scores.values()], apart_m) for scores, apart_m in contests)
        return dict(zip(names, choose_weights(cases, len(names)), strict=True))

    def left_out(self, views: list[TrialView], scene_weights: dict[str, float]) -> list[Trial]:
        """Each frame twice: without its panorama, and off the map, without its neighbourhood."""

        def both(view: TrialView) -> list[Trial]:
            if view.mirrored is None or can_spare_neighbourhood(self.database, view.panorama):
                off_map = self._trial(view, scene_weights, NEIGHBOURHOOD_M)
            elif len(self.database) < CANDIDATES:
                off_map = self._trial(view, scene_weights, _NOTHING_LEFT_OUT_M, mirrored=True)
            else:  # only the nearer half of a small map can be spared
                off_map = self._trial(
                    view, scene_weights, float(np.median(self._apart_m(view))), mirrored=True
                )
                off_map = off_map or self._trial(view, scene_weights, _NOTHING_LEFT_OUT_M, mirrored=True)
            return self._trial(view, scene_weights, SAME_SPOT_M) + off_map

        return [trial for pair in track_parallel(both, views, "Calibrating", self.threads) for trial in pair]

    def on_whole_map(self, views: list[TrialView], scene_weights: dict[str, float]) -> list[Trial]:
        return [trial for view in views for trial in self._trial(view, scene_weights, _NOTHING_LEFT_OUT_M)]

    def _trial(
        self, view: TrialView, scene_weights: dict[str, float], without_m: float, mirrored: bool = False
    ) -> list[Trial]:
        """One trial, or an empty list where no map would be left."""
        database = self.database
        if (excluded := self._apart_m(view) <= without_m).all():
            return []
        without = set(np.flatnonzero(excluded).tolist())

        def records_of(panorama: int) -> Array:
            changed = self.records_without(panorama, without)
            return database.records(panorama) if changed is None else changed

        retrieval = self._retrieve(view.mirrored if mirrored and view.mirrored else view.retrieval, excluded)
        found = find_poses(database, retrieval, scene_weights, records_of=records_of)
        heading_deg = float(database.poses["heading_deg"][view.panorama]) + view.azimuth_deg
        off_map = mirrored or without_m > SAME_SPOT_M
        weight = _OFF_MAP_WEIGHT if off_map and not mirrored else 1
        here_m = database.ecef_m[view.panorama]
        return [Trial(view, found, retrieval.tokens, here_m, heading_deg, off_map, mirrored, weight)]

    def _apart_m(self, view: TrialView) -> Array:
        return distance_m(self.database.ecef_m, self.database.ecef_m[view.panorama])

    def _retrieve(self, retrieval: Retrieval, excluded: Array) -> Retrieval:
        candidates = find_candidates(self.database, retrieval.grid, retrieval.descriptor, excluded)
        return replace(retrieval, candidates=candidates)
