"""What may go wrong on a map: gaps in its streets, look-alike places, and how it did on its own views."""

from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array, unit
from panoloc_core.estimation.reranking import token_agreement
from panoloc_core.estimation.retrieval import RIGHT_WITHIN_M, SAME_SPOT_M, Retrieval, find_candidates
from panoloc_core.geometry import grid
from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.geometry.nearness import cover
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.progress import track, track_parallel
from panoloc_core.runtime.threads import limit_threads

GAP_M = (20.0, 120.0)
MOST_VIEWS = 2000
_AHEAD = np.cos(np.radians(30))
_ELSEWHERE_M = 50.0
_LEAST_SHARE = 0.8  # of what a view's own neighbours score, or of what is usual


@dataclass(frozen=True)
class Twins:
    panoramas: tuple[int, int]
    azimuths_deg: tuple[float, float]
    share: float


def find_gaps(database: PanoramaDatabase) -> list[tuple[int, int]]:
    """From where a street's panoramas end to the next one straight ahead. Widest first."""
    gaps, points_m = set(), database.ecef_m
    for one in track(range(len(database)), "Looking for gaps", len(database)):
        others = database.nearness.within(points_m[one], GAP_M[1])
        apart_m = distance_m(points_m[others], points_m[one])
        ways = unit(points_m[others] - points_m[one])
        beside, beyond = ways[(apart_m > SAME_SPOT_M) & (apart_m <= GAP_M[0])], apart_m > GAP_M[0]
        if len(beside):
            ahead = -unit(beside.sum(axis=0))
            beyond &= (ways @ ahead > _AHEAD) & ((beside @ ahead).max() < -0.5)
        if beyond.any():
            other = int(others[beyond.argmax()])
            gaps.add((min(one, other), max(one, other)))
    ends = np.array(sorted(gaps), int).reshape(-1, 2)
    if not len(ends):
        return []
    widths_m = distance_m(*points_m[ends.T])
    distinct = cover(points_m[ends].mean(axis=1), GAP_M[0] / 2, np.argsort(widths_m, kind="stable"))
    return [(a, b) for a, b in ends[distinct[::-1]].tolist()]


def find_twins(database: PanoramaDatabase, threads: int) -> list[Twins]:
    """Views that match a distant panorama nearly as well as their own neighbours. Most alike first."""
    layer = database.wide
    count = min(MOST_VIEWS, 4 * len(database))

    def contest(number: int) -> tuple[float, Twins]:
        panorama, window = number * len(database) // count, number % 4 * layer.windows // 4
        centre = int(layer.grid.window_centres(layer.windows)[window])
        tokens = layer.tokens(panorama, centre - grid.WINDOW_COLUMNS // 2, grid.WINDOW_COLUMNS).swapaxes(0, 1)
        descriptor = layer.index.descriptors(np.array([panorama * layer.windows + window]))[0]
        excluded = np.zeros(len(database), bool)
        excluded[database.nearness.within(database.ecef_m[panorama], SAME_SPOT_M)] = True
        if excluded.all() or not tokens.any():
            return 0, Twins((0, 0), (0, 0), 0)
        candidates = find_candidates(database, layer.grid, descriptor, excluded)
        scored = token_agreement(database, Retrieval(tokens, 0, descriptor, None, candidates))
        apart_m = distance_m(scored.ecef_m, database.ecef_m[panorama])
        rival = (far := scored.agreements * (apart_m > _ELSEWHERE_M)).argmax()
        azimuths_deg = centre * grid.TOKEN_DEG - 180, float(scored.azimuths_deg[rival])
        own = float(scored.agreements[apart_m <= RIGHT_WITHIN_M].max(initial=0))
        return own, Twins((panorama, int(scored.panoramas[rival])), azimuths_deg, float(far[rival]))

    with limit_threads(1):
        contests = track_parallel(contest, range(count), "Looking for look-alikes", threads)
    usual = float(np.median([own for own, _ in contests if own] or [1]))
    found = [Twins(one.panoramas, one.azimuths_deg, one.share / max(own, usual / 2)) for own, one in contests]
    found = sorted((one for one in found if one.share >= _LEAST_SHARE), key=lambda one: -one.share)
    return list({frozenset(one.panoramas): one for one in found[::-1]}.values())[::-1]


def expected_accuracy(trials: Array, min_confidence: float) -> dict[str, float]:
    on_map, off_map = trials[~trials["off_map"]], trials[trials["off_map"]]
    if not len(on_map):
        return {}
    fixes = on_map[on_map["confidence"] >= min_confidence]
    return {
        "views": len(on_map),
        "within_10_m": float((on_map["error_m"] <= 10).mean()),
        "median_error_m": float(np.median(on_map["error_m"])),
        "share_answered": len(fixes) / len(on_map),
        "wrong_fixes": int((fixes["error_m"] > RIGHT_WITHIN_M).sum()),
        "off_map_views": len(off_map),
        "off_map_fixes": int((off_map["confidence"] >= min_confidence).sum()),
    }
