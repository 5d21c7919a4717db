"""Does a plain Kalman filter of every fix keep the truth in its 95% ellipse? Does the continuous pose?

    python scripts/compare_kalman.py DEMO/map town
    python scripts/compare_kalman.py MAP BAG|TABLE.csv [--hfov 62] [--speed 8] [--map-sigma 0.2] [--shift]

`town` renders a noisy 60° camera at 15 Hz in the demo's town, which stands, drives, is blind for a while, and
stands again. Each cell is the share of frames, first with the fixes' own covariances, then with those of the
`pose` topic. To park a recording, each of its fixes is repeated for a minute, with the same error.

`--speed` stamps the frames anew, by the distance between them. `--map-sigma` replaces the map's own error.
`--shift` moves the truth by the fixes' median error, where it and the map come from different surveys.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import typer

from panoloc_core import ContinuousPose, Fix, Localizer, Moment
from panoloc_core.estimation.measurements import CIRCLE_95_SIGMAS
from panoloc_core.geometry.ellipses import mahalanobis, sigma_of
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.geometry.rotations import wrap_rad, yaw_rad
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.progress import track
from panoloc_core.town import dashcam
from panoloc_core.town.dataset import DATUM, drifting_odometry, drive_stations
from panoloc_core.town.layout import Town
from panoloc_core.town.render import OVERCAST
from panoloc_core.tracking.independence import Independence

CAMERA_HZ, ODOMETRY_HZ, LATENCY_S = 15, 50, 0.2
SPEED_MPS, CORNER_MPS, STANDING_S, PARKED_S = 8, 4, 10, 60
BLIND_M = (110, 170)  # of the town's drive


@dataclass(frozen=True)
class Sample:
    moment: Moment
    fix: Fix
    true_m: np.ndarray  # (2,) in the map frame


class OdometryFilter:
    """x, y and yaw. Its noise allows for 2 m and 2° in 100 m, and is none while the vehicle stands."""

    def __init__(self):
        self.state, self.covariance = np.zeros(3), 1e8 * np.eye(3)

    def predict(self, then, now):
        forward_m, left_m, turn_deg = now.since(then) or (0, 0, 0)
        move_m = complex(forward_m, left_m) * np.exp(1j * self.state[2])
        jacobian = np.array([[1, 0, -move_m.imag], [0, 1, move_m.real], [0, 0, 1]])
        noise = abs(move_m) * np.diag(np.square([0.2, 0.2, math.radians(0.2)]))
        self.state += (move_m.real, move_m.imag, math.radians(turn_deg))
        self.covariance = jacobian @ self.covariance @ jacobian.T + noise

    def update(self, fix, weight):
        heading_deg = fix.heading_deg if fix.vehicle_heading_deg is None else fix.vehicle_heading_deg
        noise = np.diag([0, 0, math.radians(fix.heading_sigma_deg) ** 2])
        noise[:2, :2] = fix.covariance_m2
        innovation = np.array([fix.x_m, fix.y_m, yaw_rad(heading_deg)]) - self.state
        innovation[2] = wrap_rad(innovation[2])
        kalman_update(self, innovation, noise / weight)


class VelocityFilter:
    """x, y and their speeds, which change by 2 m/s in a second. It takes no odometry."""

    def __init__(self):
        self.state, self.covariance = np.zeros(4), np.diag([1e8, 1e8, 100, 100])

    def predict(self, then, now):
        seconds = now.time_s - then.time_s
        jacobian = np.eye(4) + seconds * np.eye(4, k=2)
        noise = np.kron([[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]], 2**2 * np.eye(2))
        self.state, self.covariance = jacobian @ self.state, jacobian @ self.covariance @ jacobian.T + noise

    def update(self, fix, weight):
        kalman_update(
            self, np.array([fix.x_m, fix.y_m]) - self.state[:2], np.divide(fix.covariance_m2, weight)
        )


def kalman_update(kalman, innovation, noise):
    """With a measurement of the first values of the state."""
    seen, covariance = len(innovation), kalman.covariance
    gain = covariance[:, :seen] @ np.linalg.inv(covariance[:seen, :seen] + noise)
    kept = np.eye(len(covariance)) - gain @ np.eye(seen, len(covariance))
    kalman.state = kalman.state + gain @ innovation
    kalman.covariance = kept @ covariance @ kept.T + gain @ noise @ gain.T


def score(position_m, covariance, true_m):
    """Whether the 95% ellipse holds the truth, the error, and the sigma."""
    error_m, ellipse = position_m - true_m, covariance[:2, :2]
    return mahalanobis(error_m, ellipse) <= CIRCLE_95_SIGMAS, np.hypot(*error_m), sigma_of(ellipse)


def fuse(kalman, samples, widened):
    """(N, 3) scores, which are NaN before the first fix."""
    scores, then = np.full((len(samples), 3), np.nan), None
    for row, sample in enumerate(samples):
        if then:
            kalman.predict(then, sample.moment)
        if sample.fix.status == "fix":
            kalman.update(sample.fix, sample.fix.independence if widened else 1)
        if then or sample.fix.status == "fix":
            then, scores[row] = sample.moment, score(kalman.state[:2], kalman.covariance, sample.true_m)
    return scores


def parked_scores(samples, widened):
    """A filter without noise has the fix's position, and its covariance over the sum of the weights."""
    independence, view = Independence(), np.ones((1, 1, 1))
    moments = [Moment(frame / CAMERA_HZ, (0, 0, 0)) for frame in range(PARKED_S * CAMERA_HZ)]
    totals = np.cumsum([independence.weigh(now, view, 1, True) if widened else 1 for now in moments])
    fixes = [(one.fix, one.true_m) for one in samples if one.fix.status == "fix"]
    return np.array(
        [
            score(np.array([fix.x_m, fix.y_m]), np.divide(fix.covariance_m2, total), true_m)
            for fix, true_m in fixes
            for total in totals[::CAMERA_HZ]
        ]
    )


def follow(samples):
    """The continuous pose's scores, the share of the time that it is given, and its largest correction.

    The odometry and the truth are interpolated, and each frame's result comes late.
    """
    frames_s = np.array([one.moment.time_s for one in samples])
    times_s = np.arange(frames_s[0], frames_s[-1], 1 / ODOMETRY_HZ)
    known = np.array([(*one.moment.odometry, *one.true_m) for one in samples])
    known[:, 2] = np.unwrap(known[:, 2])
    between = np.column_stack([np.interp(times_s, frames_s, column) for column in known.T]).tolist()
    continuous, waiting, scores, corrections_m, last = ContinuousPose(), samples[::-1], [], [0], None
    for time_s, (*odometry, east_m, north_m) in zip(times_s.tolist(), between, strict=True):
        while waiting and waiting[-1].moment.time_s + LATENCY_S <= time_s:
            arrived = waiting.pop()
            continuous.correct(arrived.moment, arrived.fix)
        now = Moment(time_s, tuple(odometry), epoch=samples[0].moment.epoch)
        if pose := continuous.at(now):
            scores.append(score(np.array([pose.x_m, pose.y_m]), pose.covariance, (east_m, north_m)))
            if last:
                coasted = last[1].driven(now.since(last[0]))
                corrections_m.append(math.dist((pose.x_m, pose.y_m), (coasted.x_m, coasted.y_m)))
        last = pose and (now, pose)
    return np.array(scores), len(scores) / len(times_s), max(corrections_m)


def town_rows(stations, step_m):
    """The station of each frame. Speed changes by up to 2 m/s², and corners are taken at a third of g."""
    turns_rad = np.abs(np.diff(np.unwrap(np.radians([at.heading_deg for at in stations])), append=0))
    limits = np.where(turns_rad > 1e-6, CORNER_MPS, SPEED_MPS) ** 2.0
    limits[[0, -1]] = 0.01
    along_m = step_m * np.arange(len(stations))
    speeds_mps = np.sqrt((limits + 2 * 2 * np.abs(along_m - along_m[:, None])).min(axis=1))
    arrivals_s = STANDING_S + np.cumsum(step_m / speeds_mps)
    times_s = np.arange(0, arrivals_s[-1] + STANDING_S, 1 / CAMERA_HZ)
    return np.searchsorted(arrivals_s, times_s).clip(max=len(stations) - 1).tolist()


def town_samples(localizer, driven_m=230, step_m=0.1):
    town = Town.generate(3, 2)
    stations = drive_stations(town, step_m)[: round(driven_m / step_m)]
    odometry = np.array(drifting_odometry(stations, drift_deg=0.02 * step_m))  # 2° in 100 m
    rows, camera = town_rows(stations, step_m), dashcam.Dashcam(town, OVERCAST, pitch_deg=2)
    for number, row in enumerate(track(rows, "Localizing", len(rows))):
        at, moment = stations[row], Moment(number / CAMERA_HZ, tuple(odometry[row].tolist()))
        rgb = camera.shoot(at, (0, number))
        if BLIND_M[0] < row * step_m < BLIND_M[1]:
            rgb = np.random.default_rng(number).integers(0, 256, rgb.shape, np.uint8)
        true_m = localizer.map.datum.to_enu(to_ecef(*DATUM.to_geodetic(at.east_m, at.north_m)))
        yield Sample(moment, localizer.localize(rgb, dashcam.CAMERA, moment=moment), true_m)


def recorded_samples(localizer, path, hfov, speed_mps):
    frames, truth_of = FrameReader(CameraOptions(hfov)).with_truth(path)
    driven_m, last_m = 0.0, None
    for number, frame in enumerate(track(frames, "Localizing", frames.total)):
        moment, truth = frame.moment, truth_of(number, frame)
        true_m = truth and localizer.map.datum.to_enu(to_ecef(truth.latitude, truth.longitude))
        if speed_mps and truth:
            driven_m, last_m = driven_m + (0 if last_m is None else math.dist(true_m, last_m)), true_m
            moment = replace(moment, time_s=driven_m / speed_mps)
        fix = localizer.localize(frame.load(), frame.camera, moment=moment)
        if truth:
            yield Sample(moment, fix, true_m)


def shifted(samples):
    errors_m = [(one.fix.x_m, one.fix.y_m) - one.true_m for one in samples if one.fix.status == "fix"]
    return [replace(one, true_m=one.true_m + np.median(errors_m, axis=0)) for one in samples]


def print_row(title, *runs):
    runs = [scores[np.isfinite(scores[:, 0])] for scores in runs]
    if len(runs[0]):
        shares = ", ".join(f"{scores[:, 0].mean():.3f}" for scores in runs)
        errors, sigmas = (", ".join(f"{np.median(one[:, column]):.2f}" for one in runs) for column in (1, 2))
        print(f"| {title} | {len(runs[0])} | {shares} | {errors} | {sigmas} |")


def report(samples):
    print("| | Poses | In the 95% ellipse | Median error, m | Median sigma, m |")
    print_row(
        "Each fix, repeated for a minute", *(parked_scores(samples, widened) for widened in (False, True))
    )
    if not all(one.moment for one in samples):
        return
    has_odometry = all(one.moment.odometry for one in samples)
    true_m, times_s = np.array([one.true_m for one in samples]), [one.moment.time_s for one in samples]
    a_second_ago = np.searchsorted(times_s, np.array(times_s) - 1, side="right") - 1
    stands = (true_m == true_m[a_second_ago.clip(0)]).all(axis=1) & (np.diff(times_s, prepend=-1) > 0)
    for kind in (OdometryFilter, VelocityFilter)[not has_odometry :]:
        runs = [fuse(kind(), samples, widened) for widened in (False, True)]
        has_stops = stands.sum() > CAMERA_HZ
        for title, rows in (("standing", stands & has_stops), ("driving", ~(stands & has_stops))):
            print_row(f"{kind.__name__}, {title}", *(scores[rows] for scores in runs))
    if has_odometry:
        scores, share, largest_m = follow(samples)
        print_row(f"Continuous pose, {share:.0%} of the time, in corrections up to {largest_m:.3f} m", scores)


def main(
    map_path: Path,
    drive: Path,
    hfov: float | None = None,
    speed: float | None = None,
    map_sigma: float | None = None,
    shift: bool = False,
):
    localizer = Localizer.open(map_path)
    if map_sigma:
        localizer.map.database.poses["sigma_m"] = map_sigma
    is_town = str(drive) == "town"
    samples = list(town_samples(localizer) if is_town else recorded_samples(localizer, drive, hfov, speed))
    report(shifted(samples) if shift else samples)


if __name__ == "__main__":
    typer.run(main)
