"""The whole pipeline: retrieval, estimation and tracking, and the fix that comes of them."""

import logging
import math
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from panoloc_core.arrays import Array
from panoloc_core.config import Config
from panoloc_core.errors import PanolocError, about
from panoloc_core.estimation.areas import SearchArea
from panoloc_core.estimation.estimator import Estimate, find_poses, weigh
from panoloc_core.estimation.fusion import scene_weights
from panoloc_core.estimation.measurements import Likelihood
from panoloc_core.estimation.retrieval import Retrieval, Retriever
from panoloc_core.fix import Fix, Tracked
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.geodesy import check_position, to_ecef
from panoloc_core.inputs.calibration import camera_from_exif
from panoloc_core.inputs.frame import Frames
from panoloc_core.inputs.images import as_rgb, read_rgb
from panoloc_core.inputs.moment import Moment
from panoloc_core.maps.map import Map
from panoloc_core.outputs.publishing import Publisher
from panoloc_core.outputs.result import Result
from panoloc_core.progress import track
from panoloc_core.recent import Recent
from panoloc_core.runtime.cuda import GpuError
from panoloc_core.runtime.threads import limit_threads
from panoloc_core.stopwatch import Stopwatch
from panoloc_core.tracking.choice import choose
from panoloc_core.tracking.coverage import Coverage
from panoloc_core.tracking.health.cameras import Health
from panoloc_core.tracking.independence import Independence
from panoloc_core.tracking.place_filter import FilterSetup
from panoloc_core.tracking.posterior import Posterior
from panoloc_core.tracking.recording import Recording
from panoloc_core.tracking.sequence import Prediction, TrackedSequence

log = logging.getLogger(__name__)

_CAUSES_SHOWN, _SHOWN_A_CAUSE = 10, 3  # the table of fixes has them all


class Localizer:
    def __init__(self, map_: Map, config: Config | None = None, retrieves: bool = True) -> None:
        """One that `retrieves` nothing loads no networks, and only serves `verify`."""
        self.map, self.config = map_, config or Config()
        self._scene_weights = scene_weights(map_.meta, self.config)
        self._publisher = Publisher(map_, self.config)
        self._setup = FilterSetup(
            Coverage(map_.database), map_.meta.calibration.drive, self.config.max_speed_mps
        )
        self._sequences = Recent[TrackedSequence](partial(TrackedSequence, self._setup))
        self._health = Health()
        self._independence = Recent(Independence)
        self._recording: Recording | None = None
        if retrieves:
            self.retriever = Retriever(map_, self.config)

    @classmethod
    def open(cls, path: str | Path, config: Config | None = None) -> "Localizer":
        return cls(Map.open(path), config)

    def localize(
        self,
        image: Array | Image.Image | str | Path,
        camera: Camera | None = None,
        watch: Stopwatch | None = None,
        *,
        moment: Moment | None = None,
    ) -> Fix:
        """Localize a file, or RGB or grey pixels. Only a file with a focal length needs no `camera`.

        With a `moment`, the frame is part of a sequence, through which the vehicle is tracked.
        """
        if isinstance(image, str | Path):
            with about(image):
                return self.localize(
                    read_rgb(Path(image)), camera or camera_from_exif(Path(image)), watch, moment=moment
                )
        if camera is None:
            raise PanolocError("the field of view is unknown: pass a Camera, such as Camera.from_hfov(90)")
        if isinstance(image, Image.Image) and not image.mode.startswith("I"):
            image = image.convert("RGB")
        return self.verify(self.retriever.retrieve(as_rgb(np.asarray(image)), camera, watch), watch, moment)

    def verify(
        self, retrieval: Retrieval, watch: Stopwatch | None = None, moment: Moment | None = None
    ) -> Fix:
        """All that follows retrieval, which the verification node runs."""
        watch = watch or Stopwatch()
        allowed = SearchArea.allowed_by(moment.prior) if moment and moment.prior else None
        with limit_threads(1):
            with watch("track"):
                monitor = self._health.monitor(moment)
                retrieval = monitor.corrected(retrieval, moment, self._speed_mps(moment))
                prediction = self._predict(moment, None if monitor.is_frozen else retrieval.tokens)
            estimate = self._estimate(retrieval, allowed, prediction, watch)
            with watch("track"):
                verdict = monitor.check(retrieval, estimate, moment)
                likelihood = self._blind() if verdict.withheld else estimate.likelihood()
                posterior = self._update(prediction, likelihood) if prediction else None
                measurement, confidence = choose(estimate, None if verdict.withheld else posterior, allowed)
                tracked = self._publisher.tracked(posterior.tracked(allowed)) if posterior else None
            with watch("places"):
                places = self._publisher.places(retrieval.code, posterior)
        if moment and verdict.remounted:  # the track's headings rest on the old mounting
            self._sequences[moment.sequence].restart()
        measurement = replace(measurement, sigma_m=math.hypot(measurement.sigma_m, verdict.sigma_m))
        fix = self._publisher.fix(measurement, confidence, estimate.frame.scored, retrieval)
        problem = self._health.report(monitor, moment) or verdict.suspicion
        if verdict.withheld:
            fix = replace(fix, status="no_fix", confidence=0.0)
        fix = replace(fix, tracked=tracked, places=places, problem=problem)
        return self._in_sequence(fix, retrieval, moment, prediction) if moment else fix

    def hint(
        self,
        latitude: float,
        longitude: float,
        heading_deg: float,
        sigma_m: float,
        sigma_deg: float,
        sequence: Hashable = "",
    ) -> None:
        """Start tracking anew, and look where someone says that the vehicle is. Only frames make it sure."""
        check_position(latitude, longitude)
        if not math.isfinite(heading_deg + sigma_m + sigma_deg):
            raise PanolocError("a hint's heading or sigma is not a finite number")
        area = SearchArea.round(to_ecef(latitude, longitude), heading_deg, abs(sigma_m), abs(sigma_deg))
        self._sequences[sequence].restart(area)

    def localize_all(
        self, frames: Frames, label: str = "Localizing", recording: Recording | None = None
    ) -> Iterator[Result]:
        """A result for every frame. One that cannot be used is named, and the rest go on.

        A `recording` gathers what `smoothed` needs.
        """
        used, problems, first_problem = 0, Counter[str](), "the input holds no frames"
        for frame in track(frames, label, frames.total):
            watch, self._recording = Stopwatch(), recording
            try:
                with watch("decode"):
                    rgb = frame.load()
                result = Result(
                    frame, self.localize(rgb, frame.camera, watch, moment=frame.moment), "", watch.ms
                )
                used += 1
            except GpuError:
                raise
            except PanolocError as error:
                result = Result(frame, None, str(error), {})
                if prediction := self._predict(frame.moment, None):
                    self._update(prediction, self._blind())
                first_problem = first_problem if problems else f"{frame.name}: {error}"
                if str(error) in problems or len(problems) < _CAUSES_SHOWN:
                    problems[str(error)] += 1
                if 0 < problems[str(error)] <= _SHOWN_A_CAUSE:
                    log.warning("No fix for %s: %s", frame.name, error)
            self._recording = None
            if recording:
                recording.frames += 1
            yield result
        if not used:
            raise PanolocError(f"no frame could be used; {first_problem}")

    def smooth_all(self, frames: Frames) -> Iterator[Result]:
        """As `localize_all`, with each frame's smoothed pose. The results come when the input has ended."""
        recording = Recording()
        results = [result.without_pixels() for result in self.localize_all(frames, recording=recording)]
        for result, pose in zip(results, self.smoothed(recording), strict=True):
            yield replace(result, smoothed=pose)

    def smoothed(self, recording: Recording) -> list[Tracked | None]:
        """For each recorded frame, the pose that its whole sequence supports, if that is sure enough."""
        if not recording.has_sequences:
            log.warning("Nothing is smoothed: that takes a bag, a video or a table with times, and tracking")
        with limit_threads(1):
            return [self._publisher.tracked(pose) for pose in recording.smoothed()]

    def _estimate(
        self,
        retrieval: Retrieval,
        allowed: SearchArea | None,
        prediction: Prediction | None,
        watch: Stopwatch,
    ) -> Estimate:
        areas = [allowed] if allowed else []
        areas += [area.for_camera(retrieval.placement) for area in prediction.areas] if prediction else []
        frame = find_poses(self.map.database, retrieval, self._scene_weights, areas, watch=watch)
        with watch("solve"):
            return weigh(self.map.database, self.map.meta.calibration, frame, retrieval.placement)

    def _in_sequence(self, fix: Fix, retrieval: Retrieval, now: Moment, prediction: Prediction | None) -> Fix:
        """With what others need to join it with the odometry."""
        scale = 0.0 if prediction and prediction.view.odometry_stuck else self._health.odometry_scale(now)
        weight = self._independence[now.sequence].weigh(now, retrieval.tokens, scale, fix.status == "fix")
        return replace(fix, independence=weight, odometry_scale=scale)

    def _blind(self) -> Likelihood:
        return Likelihood.blind(self.map.database.pose_volume)

    def _speed_mps(self, moment: Moment | None) -> float:
        return self._sequences[moment.sequence].speed_mps if moment else 0.0

    def _predict(self, moment: Moment | None, tokens: Array | None) -> Prediction | None:
        if not (moment and self.config.track):
            return None
        return self._sequences[moment.sequence].predict(moment, tokens, self._health.odometry_scale(moment))

    def _update(self, prediction: Prediction, likelihood: Likelihood) -> Posterior:
        sequence = self._sequences[prediction.moment.sequence]
        observation, posterior = sequence.update(prediction, likelihood)
        if self._recording:
            self._recording.add(sequence.tracker, observation)
        return posterior
