"""What is known of each camera's set-up: what to correct, when to give no fix, and the cause to name."""

from dataclasses import dataclass, replace

from panoloc_core.estimation.estimator import Estimate
from panoloc_core.estimation.hypotheses import lens_of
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
# The odometry is checked only against a pose that has this share of its frame's probability this near it.
# With 0.8, the houses of a terrace still passed for a wrong scale.
_UNAMBIGUOUS, _SAME_HOUSE_M = 0.95, 4.0
_REMOUNTED_DEG = 10.0  # the tracker follows a smaller correction by itself
_WORTH_A_REASON = 0.8  # a frame's confidence; a weaker one would hardly have had a fix


@dataclass(frozen=True)
class Verdict:
    """On one frame."""

    withheld: bool = False  # it gives no fix, and the tracker takes it for blind
    suspicion: str = ""  # why, where no fault can be named yet
    sigma_m: float = 0.0  # what a lens that is not settled adds to its fix's
    remounted: bool = False  # from the next frame on, the camera is taken to face another way


class CameraMonitor:
    """Of one camera in one sequence. Each frame goes through `corrected`, and then `check`."""

    def __init__(self) -> None:
        self._freeze, self._mirror = FreezeWatch(), MirrorWatch()
        self._lenses = Recent(LensWatch)  # photos may have several
        self.odometry = OdometryWatch()
        self.is_frozen = False
        self.logged: set[str] = set()  # the causes that have been

    def corrected(self, retrieval: Retrieval, moment: Moment | None, tracked_speed_mps: float) -> Retrieval:
        """A new frame, with the lens and the mounting that the frames before it showed."""
        self.is_frozen = bool(moment and self._freeze.is_frozen(retrieval.tokens, moment, tracked_speed_mps))
        self._stated = camera = retrieval.camera
        self._lens = self._lenses[replace(camera, pitch_deg=0, roll_deg=0, placement=None)]
        self.odometry.restate(placement := camera.placement or Placement())
        if self.odometry.yaw_deg is not None:
            camera = replace(camera, placement=replace(placement, yaw_deg=self.odometry.yaw_deg))
        return replace(retrieval, camera=camera, lens_error=self._lens.error)

    def check(self, retrieval: Retrieval, estimate: Estimate, moment: Moment | None) -> Verdict:
        """Learn from that frame, once it has been estimated."""
        if self.is_frozen:
            return Verdict(withheld=True)
        if self._mirror.add(estimate.frame.scored):
            return _suspected(
                "mirrored camera: the frames fit the map better with left and right swapped", estimate
            )
        verdict = self._check_lens(retrieval, estimate)
        if not moment or verdict.withheld:
            return verdict
        if estimate.shares @ (estimate.frame.apart_m[estimate.best] < _SAME_HOUSE_M) >= _UNAMBIGUOUS:
            self.odometry.add(estimate.frame.poses[estimate.best], estimate.confidence, moment)
        turned_deg = wrap_deg(self.odometry.yaw_in_use_deg - estimate.placement.yaw_deg)
        if abs(turned_deg) > _REMOUNTED_DEG:  # this frame's own heading rests on the old mounting
            return Verdict(withheld=True, remounted=True)
        return verdict

    def _check_lens(self, retrieval: Retrieval, estimate: Estimate) -> Verdict:
        watch, pose = self._lens, estimate.frame.poses[estimate.best]
        if not watch.wants(pose, estimate.confidence):
            # The candidates were found with the stated lens, so only a well solved pose is free of its error.
            return Verdict(withheld=watch.is_wrong)
        measured = lens_of(estimate.database, retrieval, estimate.frame.scored, pose)
        was_settled, fits_far_better = watch.is_settled, watch.fits_far_better(measured, pose)
        watch.add(measured, pose)
        if fits_far_better or (watch.is_wrong and not was_settled):
            return _suspected(
                f"wrong field of view: another fits this frame far better; {_MEASURE_IT}", estimate
            )
        if was_settled and not watch.is_wrong:
            return Verdict()
        return Verdict(sigma_m=measured.shift_m / lens_watch.PARAMS.unsettled_sigmas)

    def faults(self) -> list[str]:
        """Each reads "cause: detail"."""
        odometry, faults = self.odometry, []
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
        if odometry.yaw_deg is not None:
            faults.append(
                f"wrong mounting: by the odometry, the camera's yaw is about {odometry.yaw_deg:.0f}°, "
                f"which is used; {_MEASURE_IT}"
            )
        return faults


def _suspected(fault: str, estimate: Estimate) -> Verdict:
    return Verdict(True, f"suspected {fault}" if estimate.confidence >= _WORTH_A_REASON else "")
