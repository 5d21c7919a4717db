"""Stage two: from a frame's features to measurements of its pose. It has no state.

The vehicle, the calibration of a map and the benchmark all go through `find_poses` and `weigh`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.areas import SearchArea
from panoloc_core.estimation.correspondences import RecordsOf
from panoloc_core.estimation.evidence import FrameHypotheses, answer_evidence
from panoloc_core.estimation.fusion import fused, with_scenes
from panoloc_core.estimation.hypotheses import Hypothesis, blended, find_hypotheses, height_and_tilt
from panoloc_core.estimation.measurements import ON_MAP_PRIOR, Likelihood, PoseMeasurement, sigma_to_cover
from panoloc_core.estimation.reranking import ScoredCandidates, token_agreement
from panoloc_core.estimation.retrieval import RIGHT_WITHIN_M, Retrieval
from panoloc_core.geometry.ellipses import scatter, shape_of
from panoloc_core.geometry.geodesy import distance_m, offsets_enu_m, shifted
from panoloc_core.geometry.mounting import Placement
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.maps.schema import Calibration, DriveModel
from panoloc_core.stopwatch import Stopwatch


@dataclass(frozen=True)
class EstimatorParams:
    place_volume: float = 8_000.0  # m² times degrees, of the poses that one panorama's match stands for
    same_answer_m: float = 5.0  # hypotheses this close back each other
    tail_freedom: int = 3  # of Student's t, which errors follow
    stray_confidence: float = 0.25  # the most, in a panorama that may be far from where it was recorded
    surest_frame: float = 0.998  # in a drive, or one look-alike could overturn all the frames before it
    # A pose with fewer inliers is no evidence in a drive. By chance, a wrong street gives such poses, with
    # small sigmas: two in a row gave a dashcam a fix off the map.
    least_inliers_in_drive: int = 10
    # A solved pose's usual error in a drive: this much of its spread, and slack for neighbouring panoramas
    # that disagree. Its rare large errors are left to the unsolved hypotheses round it.
    solved_scale: float = 0.5
    slack_m: float = 1.0
    slack_deg: float = 3.0


PARAMS = EstimatorParams()
_NEXT_TO_NOTHING = 1e-9


def rerank(
    database: PanoramaDatabase,
    retrieval: Retrieval,
    scene_weights: Mapping[str, float],
    areas: Sequence[SearchArea] = (),
) -> ScoredCandidates:
    scored = token_agreement(database, retrieval, areas)
    return fused(with_scenes(database, retrieval, scored), scene_weights)


def find_poses(
    database: PanoramaDatabase,
    retrieval: Retrieval,
    scene_weights: Mapping[str, float],
    areas: Sequence[SearchArea] = (),
    records_of: RecordsOf | None = None,
    watch: Stopwatch | None = None,
) -> FrameHypotheses:
    """`records_of` gives other landmarks than the map's, as calibration needs for what it leaves out."""
    watch = watch or Stopwatch()
    with watch("verify"):
        scored = rerank(database, retrieval, scene_weights, areas)
    with watch("solve"):
        own, added = find_hypotheses(database, records_of or database.records, retrieval, scored, areas)
    return FrameHypotheses(own + added, len(own), scored, int(retrieval.tokens.any(axis=-1).sum()))


def usual_errors(frame: FrameHypotheses) -> Array:
    """(M, 2): each hypothesis's sigmas in metres and degrees, if it is the right one."""
    spreads = np.column_stack([frame.column("spread_m"), frame.column("heading_spread_deg")])
    solved = np.hypot(PARAMS.solved_scale * spreads, (PARAMS.slack_m, PARAMS.slack_deg))
    return np.where(frame.solved[:, None], solved, spreads)


def none_weight(model: DriveModel) -> float:
    """The prior weight of a frame that is off the map, or whose place no measurement found."""
    return 1 - ON_MAP_PRIOR + ON_MAP_PRIOR * model.miss_ratio


def log_odds(database: PanoramaDatabase, frame: FrameHypotheses, model: DriveModel) -> Array:
    """(M,) that each hypothesis is the right one, against none being right. The larger the map, the lower."""
    weighted = sum(model.weights.get(name, 0) * values for name, values in frame.evidence.items())
    return np.asarray(weighted + model.bias - math.log(database.pose_volume / PARAMS.place_volume))


def most_likely(frame: FrameHypotheses, shares: Array) -> int:
    """The hypothesis with the most probability round it, given each one's share (M,)."""
    widths_m2 = PARAMS.same_answer_m**2 + np.where(frame.solved, 0, frame.column("spread_m") ** 2)
    around = np.exp(-(frame.apart_m**2) / (2 * widths_m2)) * PARAMS.same_answer_m**2 / widths_m2 @ shares
    # Among those that lie together, the one with the best evidence of its own wins.
    return int((around * shares**0.1 * (shares >= 0.1 * shares.max())).argmax())


def answer(
    database: PanoramaDatabase, frame: FrameHypotheses, chosen: int, shares: Array
) -> tuple[Hypothesis, float]:
    """One hypothesis, with spreads that include the others of its place; and a sigma that covers them."""
    pose = frame.poses[chosen]
    if not pose.inliers:
        pose = blended(
            database, frame.scored.only_own() if chosen < frame.own else frame.scored, pose.candidate
        )
    apart_m = distance_m(frame.ecef_m, pose.ecef_m)
    # An unsolved hypothesis is no rival of a pose that lies within its own spread.
    apart_m2 = np.maximum(apart_m**2 - ~frame.solved * 2 * frame.column("spread_m") ** 2, 0)
    nearby = shares * (frame.apart_m[chosen] <= RIGHT_WITHIN_M)
    nearby = nearby / (nearby.sum() + 1e-300)
    scatter_m = math.sqrt(nearby @ apart_m2 / 2)
    scatter_deg = math.sqrt(nearby @ wrap_deg(frame.column("heading_deg") - pose.heading_deg) ** 2)
    spreads = math.hypot(pose.spread_m, scatter_m), math.hypot(pose.heading_spread_deg, scatter_deg)
    least_sigma_m = max(scatter_m, sigma_to_cover(np.sqrt(apart_m2), nearby))
    return replace(pose, spread_m=spreads[0], heading_spread_deg=spreads[1]), least_sigma_m


def own_shares(frame: FrameHypotheses, log_odds: Array) -> Array:
    """(M,) probabilities of the frame's own hypotheses, given that one of them is right."""
    odds = np.exp(log_odds - log_odds[: frame.own].max()) * (np.arange(len(log_odds)) < frame.own)
    return np.asarray(odds / odds.sum())


@dataclass(frozen=True)
class Estimate:
    """A frame's hypotheses, weighed."""

    database: PanoramaDatabase
    calibration: Calibration
    frame: FrameHypotheses
    placement: Placement
    log_odds: Array  # (M,)
    best: int  # from this frame alone
    confidence: float  # that the best is within 25 m

    @property
    def shares(self) -> Array:
        return own_shares(self.frame, self.log_odds)

    @property
    def is_stray(self) -> Array:
        """(M,) flags for the hypotheses whose panorama may be far from where it was recorded."""
        panoramas = self.frame.scored.panoramas[self.frame.column("candidate")]
        return np.asarray(self.database.poses["stray"][panoramas])

    def measurement(self, chosen: int, shares: Array) -> PoseMeasurement:
        """Its position rests on this frame alone. `shares` (M,) widen its sigma by its rivals."""
        camera, least_sigma_m = answer(self.database, self.frame, chosen, shares)
        scale_m, scale_deg = self.calibration.scales(solved=camera.inliers > 0)
        heading_deg = (camera.heading_deg + self.placement.yaw_deg) % 360
        sigma_deg = scale_deg * camera.heading_spread_deg
        offset_m = self.placement.offsets_enu_m(np.array(heading_deg))
        swing_m = math.hypot(*offset_m) * math.radians(sigma_deg)
        sigma_m = math.sqrt(max(scale_m * camera.spread_m, least_sigma_m) ** 2 + swing_m**2 / 2)
        position_m = shifted(camera.ecef_m, -offset_m)
        return PoseMeasurement(
            position_m,
            heading_deg,
            camera.heading_deg,
            sigma_m,
            sigma_deg,
            camera.candidate,
            camera.inliers,
            self._shape(camera, chosen, shares),
            height_and_tilt(camera),
        )

    def _shape(self, camera: Hypothesis, chosen: int, shares: Array) -> Array:
        """A pose errs toward the other hypotheses of its place, however unlikely they are.

        On real frames, they foretell the error's direction better than the solver's own covariance does.
        """
        offsets_m = offsets_enu_m(camera.ecef_m, self.frame.ecef_m)[:, :2]
        nearby = shares * (self.frame.apart_m[chosen] <= RIGHT_WITHIN_M)
        return shape_of(scatter(offsets_m, nearby / (nearby.sum() + 1e-300)))

    def likelihood(self) -> Likelihood:
        frame, model, volume = self.frame, self.calibration.drive, self.database.pose_volume
        headings_deg = (frame.column("heading_deg") + self.placement.yaw_deg) % 360
        return Likelihood(
            shifted(frame.ecef_m, -self.placement.offsets_enu_m(headings_deg)),
            headings_deg,
            usual_errors(frame)[:, None, (0, 0, 1)] ** 2 * np.eye(3),
            self._odds_no_surer_than_alone() * none_weight(model) / ON_MAP_PRIOR * volume,
            model.miss_ratio,
            volume,
            self.confidence,
        )

    def _odds_no_surer_than_alone(self) -> Array:
        """(M,) scaled so that a drive's first frame gives its best place no more than its own confidence.

        A frame that is more likely right than wrong gives it just that confidence.
        """
        odds = np.exp(self.log_odds.clip(-40, 40))
        may_be_chance = self.frame.solved & (self.frame.column("inliers") < PARAMS.least_inliers_in_drive)
        # A stray panorama may stand anywhere, so however often it matches, it says nothing of the position.
        odds[self.is_stray | may_be_chance] *= _NEXT_TO_NOTHING
        here, own = self.frame.apart_m[self.best] <= RIGHT_WITHIN_M, np.arange(len(odds)) < self.frame.own
        for_it, against = odds[here].sum(), odds[own & ~here].sum()
        confidence = min(max(self.confidence, 1e-9), PARAMS.surest_frame)
        wanted_odds = confidence / (1 - confidence)
        if for_it > wanted_odds * (1 + against):  # every place gives way to there being none
            return np.asarray(odds * wanted_odds / (for_it - wanted_odds * against))
        if wanted_odds > 1 and for_it > 0:
            odds[here] *= wanted_odds * (1 + against) / for_it
        return np.asarray(odds)


def weigh(
    database: PanoramaDatabase, calibration: Calibration, frame: FrameHypotheses, placement: Placement | None
) -> Estimate:
    weighed = log_odds(database, frame, calibration.drive)
    best = most_likely(frame, shares := own_shares(frame, weighed))
    spread_m = answer(database, frame, best, shares)[0].spread_m
    # The place may be right, and a vague pose still over 25 m off.
    beyond = (1 + (RIGHT_WITHIN_M / spread_m) ** 2 / PARAMS.tail_freedom) ** (-PARAMS.tail_freedom / 2)
    confidence = calibration.probability(answer_evidence(database, frame, best)) * (1 - beyond)
    estimate = Estimate(database, calibration, frame, placement or Placement(), weighed, best, confidence)
    if estimate.is_stray[best]:
        return replace(estimate, confidence=min(confidence, PARAMS.stray_confidence))
    return estimate
