"""What is known of each camera's set-up: what to correct, when to give no fix, and the cause to name."""

from dataclasses import dataclass, replace

from panoloc_core.estimation.estimator import Estimate
from panoloc_core.estimation.hypotheses import Hypothesis, lens_of
from panoloc_core.estimation.retrieval import Retrieval
from panoloc_core.geometry.mounting import Placement
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.inputs.moment import Moment
from panoloc_core.recent import Recent
from panoloc_core.tracking.health import lens as lens_watch
from panoloc_core.tracking.health.lens import LensWatch
from panoloc_core.tracking.health.odometry import OdometryWatch
from panoloc_core.tracking.health.pictures import FreezeWatch, MirrorWatch

_MEASURE_IT = "'panoloc calibrate' measures it"
_CLEARLY_WRONG = (
    0.12  # a `log_focal` that one frame alone shows, if it also gains this many times the inliers
)
_MORE_INLIERS = 1.2
# The odometry is checked only against a pose that has this share of its frame's probability this near it.
# With 0.8, the houses of a terrace still passed for a wrong scale.
_UNAMBIGUOUS, _SAME_HOUSE_M = 0.95, 4.0
_REMOUNTED_DEG = 10.0  # the tracker follows a smaller correction by itself


@dataclass(frozen=True)
class Verdict:
    """On one frame."""

    withheld: bool = False  # it gives no fix, and the tracker takes it for blind
    sigma_m: float = 0.0  # what a lens that is not settled adds to its fix's
    remounted: bool = False  # from the next frame on, the camera is taken to face another way


class CameraMonitor:
    """Of one camera in one sequence."""

    def __init__(self) -> None:
        self._freeze, self._mirror = FreezeWatch(), MirrorWatch()
        self._lenses = Recent(LensWatch)  # photos may have several
        self._odometry = OdometryWatch()
        self.is_frozen = False
        self.logged: set[str] = set()  # the causes that have been

    @property
    def odometry_scale(self) -> float:
        """What the tracker is to multiply the odometry's steps by, or zero if it must not use them."""
        watch = self._odometry
        return 0.0 if watch.is_doubted or watch.is_stuck or watch.turns_wrong_way else watch.scale

    @property
    def yaw_deg(self) -> float | None:
        """Of the mounting, if the stated one is wrong."""
        return self._odometry.yaw_deg

    def corrected(self, retrieval: Retrieval, moment: Moment | None, tracked_speed_mps: float) -> Retrieval:
        """A new frame, with the lens and the mounting that the frames before it showed."""
        self.is_frozen = bool(moment and self._freeze.is_frozen(retrieval.tokens, moment, tracked_speed_mps))
        self._stated = camera = retrieval.camera
        self._lens = self._lenses[replace(camera, pitch_deg=0, roll_deg=0, placement=None)]
        if self.yaw_deg is not None:
            camera = replace(camera, placement=replace(camera.placement or Placement(), yaw_deg=self.yaw_deg))
        return replace(retrieval, camera=camera, lens_error=self._lens.error)

    def check(self, retrieval: Retrieval, estimate: Estimate, moment: Moment | None) -> Verdict:
        """Learn from that frame, once it has been estimated."""
        if self.is_frozen or self._mirror.add(estimate.frame.scored):
            return Verdict(withheld=True)
        pose = estimate.frame.poses[estimate.best]
        verdict = self._check_lens(retrieval, estimate, pose)
        if moment and not verdict.withheld:
            stated = self._stated.placement or Placement()
            if estimate.shares @ (estimate.frame.apart_m[estimate.best] < _SAME_HOUSE_M) >= _UNAMBIGUOUS:
                self._odometry.add(pose, estimate.confidence, moment, stated)
            turned_deg = (
                stated.yaw_deg if self.yaw_deg is None else self.yaw_deg
            ) - estimate.placement.yaw_deg
            return replace(verdict, remounted=abs(wrap_deg(turned_deg)) > _REMOUNTED_DEG)
        return verdict

    def _check_lens(self, retrieval: Retrieval, estimate: Estimate, pose: Hypothesis) -> Verdict:
        watch, used = self._lens, retrieval.lens_error
        was_settled = watch.is_settled
        if not watch.wants(pose, estimate.confidence):
            # The candidates were found with the stated lens, so only a well solved pose is free of its error.
            return Verdict(withheld=watch.is_wrong and pose.inliers < lens_watch.PARAMS.least_inliers)
        measured = lens_of(estimate.database, retrieval, estimate.frame.scored, pose)
        watch.add(measured, pose)
        if was_settled:
            return Verdict()
        fits_far_better = (
            abs(measured.error.log_focal - used.log_focal) > _CLEARLY_WRONG
            and measured.inliers > _MORE_INLIERS * pose.inliers
        )
        return Verdict(
            fits_far_better or watch.is_wrong, measured.shift_m / lens_watch.PARAMS.unsettled_sigmas
        )

    def faults(self) -> list[str]:
        """Each reads "cause: detail"."""
        odometry, faults = self._odometry, []
        if self.is_frozen:
            faults.append("frozen camera: its picture stays the same while the vehicle drives on")
        if self._mirror.is_mirrored:
            faults.append("mirrored camera: its frames match the map with left and right swapped; flip them")
        if self._lens.is_wrong:
            found_deg = self._lens.error.applied_to(self._stated).hfov_deg
            faults.append(
                f"wrong field of view: it is about {found_deg:.0f}°, "
                f"not {self._stated.hfov_deg:.0f}°; {_MEASURE_IT}"
            )
        if odometry.is_stuck:
            faults.append("odometry stuck: it stands still as the camera moves; it is not used")
        elif odometry.turns_wrong_way:
            faults.append("odometry turns the wrong way: its yaw must grow to the left; it is not used")
        elif odometry.scale < 0:
            faults.append(
                "odometry reversed: it runs backward as the camera moves forward; that is corrected"
            )
        elif odometry.scale != 1:
            faults.append(f"odometry at the wrong scale: its steps are multiplied by {odometry.scale:.2f}")
        if self.yaw_deg is not None:
            faults.append(
                f"wrong mounting: by the odometry, the camera's yaw is about {self.yaw_deg:.0f}°, "
                f"which is used; {_MEASURE_IT}"
            )
        return faults
