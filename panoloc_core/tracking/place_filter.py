"""A Bayes filter over where the vehicle is, and which way it faces.

The belief has three parts whose probabilities add up to one: hypotheses, each a Gaussian pose; `anywhere`,
which is spread evenly over the map; and `off_map`. So its cost does not depend on the map's size.

A frame is as much likelier at pose x than off the map as

    miss_ratio + sum over its measurements j of  ratio_j * N(x; pose_j, covariance_j)

Each hypothesis splits into one that took each measurement and one that took none, and `anywhere` gives
birth to a hypothesis at each measurement. Frames that are close together share their mistakes, so that
likelihood is raised to a power that grows with the distance driven.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.measurements import ON_MAP_PRIOR, Likelihood
from panoloc_core.geometry.geodesy import pose_offsets
from panoloc_core.maps.schema import DriveModel
from panoloc_core.tracking import pose_filter
from panoloc_core.tracking.pose_filter import Gaussians
from panoloc_core.tracking.travel import Travel


@dataclass(frozen=True)
class FilterSetup:
    coverage: Callable[[Array], Array]  # as `Coverage` is
    model: DriveModel
    max_speed_mps: float


@dataclass(frozen=True)
class FilterParams:
    hypotheses: int = 16  # a repeating street has about ten, and each costs time
    merged_from: int = 56  # the likeliest children that are looked at
    least_probability: float = 1e-9
    widest_m: float = 40.0  # of a sigma; a vaguer hypothesis says no more than `anywhere` does
    merge_within_sigmas: float = 1.5
    merge_up_to_ratio: float = 2.0  # of their sigmas, or a sharp pose would drown in a vague one
    gate_sigmas: float = 6.0  # a measurement farther from a hypothesis has no density to speak of
    # A hypothesis past the end of the survey borrows from the measurements along its street.
    beyond_survey_m: float = 8.0  # from the nearest panorama; in a lane between two, a vehicle is nearer
    same_street_m: float = 80.0
    same_street_deg: float = 30.0
    street_goes_on: float = 0.35  # of a measurement's peak: about what a track at it gains
    # One on the map borrows this much of that: on a repeating front, a doubtful frame may show another house
    # of it. Under 0.05, such frames pulled a track 24 m along; more costs fixes.
    same_front: float = 0.06
    # Chances for each second that the motion model is wrong: with odometry, and without.
    slip_per_s: tuple[float, float] = (1e-3, 0.05)
    carried_per_s: tuple[float, float] = (1e-5, 1e-4)  # that the vehicle is somewhere else altogether
    # The chance, without odometry, that the step to a wholly new view was much longer or shorter than the
    # last. From 0.1 to 0.5 did equally well on a drive with dropped frames.
    uneven_step: float = 0.2
    enters_per_m: float = 1 / 500  # that a vehicle off the map drives onto it
    leaves_per_m: float = 1 / 500  # that one whose place is unknown drives off it
    # A frame that is sure of another place divides a hypothesis's odds by this, if the vehicle stands or not.
    # So one look-alike moves nothing, and a vehicle that was carried is found in about four frames.
    contradiction: float = 30.0
    starts_track_from: float = 0.99  # a frame's confidence, so high that counting it twice changes nothing
    contradiction_s: float = 0.15  # frames that come faster count for less


FILTER = FilterParams()
NO_MEASUREMENT = -1
_TINY = 1e-300


@dataclass(frozen=True)
class Belief:
    poses: Gaussians
    weights: Array  # (K,) the hypotheses' probabilities
    supported: Array  # (K,) flags for those that the last frame spoke for
    ages: Array  # (K,) how far each has come since the frame that it was born of, in evidence lengths up to 1
    anywhere: float
    off_map: float

    @classmethod
    def unknown(cls) -> "Belief":
        none = Gaussians.at(np.zeros((0, 3)), np.zeros(0), np.zeros((0, 3, 3)), (0, 0))
        return cls(none, np.zeros(0), np.zeros(0, bool), np.zeros(0), ON_MAP_PRIOR, 1 - ON_MAP_PRIOR)

    def __getitem__(self, rows: Array) -> "Belief":
        of_hypotheses = self.poses[rows], self.weights[rows], self.supported[rows], self.ages[rows]
        return Belief(*of_hypotheses, self.anywhere, self.off_map)


def predict(belief: Belief, travel: Travel, setup: FilterSetup) -> Belief:
    """Each hypothesis moves as expected. Less likely copies move by whatever the speed limit allows, and on
    along their course by an uneven step."""
    poses, seconds, blind = belief.poses, travel.seconds, travel.odometry is None
    standing = belief.supported & (travel.view.standing and blind)
    if travel.odometry is None:
        expected = pose_filter.predict_by_velocity(poses, seconds, standing)
    else:
        expected = pose_filter.predict_by_odometry(poses, travel.odometry, seconds)
    longest_s = travel.view.longest_s(seconds)
    unexpected = pose_filter.predict_by_speed_limit(poses, longest_s, setup.max_speed_mps)

    moving_s = 0.0 if travel.view.standing else longest_s
    slipped = 0.5 if travel.too_fast else -np.expm1(-FILTER.slip_per_s[blind] * moving_s)
    uneven = blind * FILTER.uneven_step * travel.view.seen_novelty**2
    carried = -np.expm1(-FILTER.carried_per_s[blind] * moving_s)
    entered = -np.expm1(-FILTER.enters_per_m * travel.distance_m) * belief.off_map
    left = -np.expm1(-FILTER.leaves_per_m * travel.distance_m) * belief.anywhere
    chances = (1 - slipped) * (1 - uneven), slipped, (1 - slipped) * uneven
    moved = Belief(
        Gaussians.joined(expected, unexpected, pose_filter.predict_along_course(poses, longest_s)),
        np.outer(chances, belief.weights).ravel() * (1 - carried),
        np.tile(belief.supported, 3),
        np.tile(belief.ages, 3),
        belief.anywhere + entered - left + carried * belief.weights.sum() / 2,
        belief.off_map - entered + left + carried * belief.weights.sum() / 2,
    )
    # One that fades out beyond the map has left it. One that fades out on the map may have, too.
    too_wide, on_map_shares = moved.poses.sigma_m > FILTER.widest_m, np.zeros(len(moved.weights))
    on_map_shares[too_wide] = np.isfinite(setup.coverage(moved.poses.ecef_m[too_wide])) / 2
    return _without(moved, too_wide, on_map_shares)


def update(
    belief: Belief, frame: Likelihood, setup: FilterSetup, travel: Travel | None = None
) -> tuple[Belief, Array]:
    """The belief after a frame, and the measurement that each of its hypotheses took.

    With a `travel`, the frame counts only for as much as the vehicle drove after it.
    """
    poses, count = belief.poses, len(belief.weights)
    offsets = pose_offsets(poses.ecef_m[:, None], poses.heading_deg[:, None], frame.ecef_m, frame.heading_deg)
    apart_m = np.hypot(offsets[..., 0], offsets[..., 1])
    parents, taken = np.nonzero(
        apart_m < FILTER.gate_sigmas * np.hypot(poses.sigma_m[:, None], frame.sigma_m)
    )
    innovations, noise = offsets[parents, taken], frame.covariance[taken]
    from_map_m = setup.coverage(poses.ecef_m)
    hits = frame.ratios[taken] * pose_filter.densities(poses[parents], innovations, noise)
    # Where a hypothesis is off the map, a frame that fits no place says nothing against it.
    floors = np.where(np.isfinite(from_map_m), frame.miss_ratio, 1.0)
    by_measurements = np.bincount(parents, hits, count)
    borrowed = _borrowed(frame, apart_m, offsets[..., 2]).clip(max=by_measurements.max(initial=0))
    beyond = from_map_m > FILTER.beyond_survey_m
    # On the map, what is borrowed is taken from the measurements, so that it makes no track surer. It is
    # a doubt about this frame's pose, which later frames settle.
    doubts = FILTER.same_front * borrowed * ~beyond * (travel is None)
    kept = (belief.weights @ by_measurements + _TINY) / (belief.weights @ (by_measurements + doubts) + _TINY)
    hits, misses = kept * hits, floors + borrowed * beyond + kept * doubts
    gains = misses + kept * by_measurements

    discount = _twin_discount(gains, setup.model)
    power, pose_weights = 1.0, np.ones(len(parents))
    if travel:
        # Off the map, too, some place looks right for frame after frame. A hypothesis must beat that.
        net_gains = np.maximum(gains / (discount * setup.model.look_alike_ratio), floors)
        net_gains = _lasting(net_gains, poses, travel) * _contradiction(gains, frame, travel)
        power = float(travel.evidence_weight(travel.distance_m))
        distances_m = np.maximum(travel.own_distances_m(poses), travel.distance_m)
        pose_weights = travel.pose_weight(distances_m[parents], frame.sigma_m[taken])
    else:
        net_gains = np.maximum(gains / discount, floors)
        # A young hypothesis was born of much the same view, and must not be confirmed by it.
        net_gains = np.minimum(net_gains, net_gains**belief.ages)

    ages = np.minimum(belief.ages + power, 1)
    # A sure frame starts a track even while the vehicle stands, or one blind frame would lose its place.
    starts_track = frame.confidence >= FILTER.starts_track_from and belief.weights.sum() < 0.5
    birth_power = 1.0 if starts_track else power
    scales, born = belief.weights * net_gains / gains, birth_power * frame.ratios / frame.map_volume
    children = Belief(
        Gaussians.joined(
            poses,
            pose_filter.update(poses[parents], innovations, noise, pose_weights),
            pose_filter.found_at(frame.ecef_m, frame.heading_deg, frame.covariance, setup.max_speed_mps),
        ),
        np.concatenate([scales * misses, scales[parents] * hits, belief.anywhere * born]),
        np.concatenate([gains > 1, gains[parents] > 1, frame.peaks > 1]),
        np.concatenate([ages, ages[parents], np.full(len(born), power)]),
        belief.anywhere * frame.miss_ratio**birth_power,
        belief.off_map,
    )
    took = np.concatenate([np.full(count, NO_MEASUREMENT), taken, np.arange(len(born))])
    return normalized(children), took


def _borrowed(frame: Likelihood, apart_m: Array, turns_deg: Array) -> Array:
    """(K,) the likelihood that a hypothesis past the survey takes from (K, M) measurements on its street.

    A street goes on past the end of the survey, and looks much the same there. Unless that counts for
    the hypotheses which drive on, those that stop at the last panorama win.
    """
    same_street = (apart_m < FILTER.same_street_m) & (np.abs(turns_deg) < FILTER.same_street_deg)
    peaks = (same_street * frame.peaks).max(axis=1, initial=0)
    return np.asarray(FILTER.street_goes_on * (1 - frame.confidence) * peaks)


def _twin_discount(gains: Array, model: DriveModel) -> float:
    """By how much strong gains are divided on a map whose streets have twins, on it and so perhaps off it.

    This stops hypotheses from growing surer on such gains. It does not wear down the one that fits best.
    """
    return float(np.clip(gains.max(initial=0) / model.look_alike_ratio, 1, model.twin_ratio))


def _lasting(net_gains: Array, poses: Gaussians, travel: Travel) -> Array:
    """A hypothesis loses by how far the vehicle drove, but gains only by how far it moved itself.

    Otherwise one panorama that resembles a whole street would gather all the evidence.
    """
    distances_m = np.where(net_gains > 1, travel.own_distances_m(poses), travel.distance_m)
    return np.asarray(net_gains ** travel.evidence_weight(distances_m))


def _contradiction(gains: Array, frame: Likelihood, travel: Travel) -> Array:
    pace = min(abs(travel.seconds) / FILTER.contradiction_s, 1)
    return np.asarray(FILTER.contradiction ** (-pace * frame.confidence**2 * (gains < 1)))


def reduce(belief: Belief) -> Belief:
    """With hypotheses that are nearly the same merged, and only the likeliest kept. Best first."""
    belief = likeliest(belief, FILTER.merged_from)
    offsets = pose_filter.state_offsets(belief.poses)
    variances = belief.poses.covariance.diagonal(axis1=1, axis2=2)
    smaller, larger = (pick(variances[:, None], variances) for pick in (np.minimum, np.maximum))
    alike = (offsets**2 / smaller).sum(axis=2) < FILTER.merge_within_sigmas**2
    alike &= (larger < FILTER.merge_up_to_ratio**2 * smaller).all(axis=2)

    members, free = np.zeros_like(alike), np.ones(len(alike), bool)
    for leader in range(len(alike)):
        if free[leader]:
            members[leader] = alike[leader] & free
            free &= ~alike[leader]
    leaders = np.flatnonzero(members.any(axis=1))
    parts = members[leaders] * belief.weights
    weights = parts.sum(axis=1)
    poses = pose_filter.merge(belief.poses, leaders, parts / weights[:, None], offsets[leaders])
    merged = replace(
        belief,
        poses=poses,
        weights=weights,
        supported=belief.supported[leaders],
        ages=parts @ belief.ages / weights,
    )
    return likeliest(merged, FILTER.hypotheses)


def likeliest(belief: Belief, count: int) -> Belief:
    """With at most that many hypotheses, best first."""
    order = np.argsort(-belief.weights, kind="stable")
    return _without(belief[order], np.arange(len(order)) >= count)


def _without(belief: Belief, dropped: Array, on_map_shares: Array | float = 0.5) -> Belief:
    """What is dropped may be anywhere: by `on_map_shares` on the map, and else off it."""
    dropped = dropped | (belief.weights < FILTER.least_probability)
    lost, on_map = (float((belief.weights * shares)[dropped].sum()) for shares in (1, on_map_shares))
    return replace(
        belief[~dropped], anywhere=belief.anywhere + on_map, off_map=belief.off_map + lost - on_map
    )


def normalized(belief: Belief) -> Belief:
    total = float(belief.weights.sum() + belief.anywhere + belief.off_map)
    return replace(
        belief,
        weights=belief.weights / total,
        anywhere=belief.anywhere / total,
        off_map=belief.off_map / total,
    )
