"""A plain Kalman filter that fuses every fix must not grow too sure."""

import math
import runpy
from dataclasses import replace

import numpy as np
import pytest

from panoloc_core import Camera, Config, Fix, Localizer, Moment, Placement
from panoloc_core.arrays import unit
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.inputs.images import read_rgb
from panoloc_core.town.dataset import DATUM, drive_stations
from panoloc_core.tracking.independence import PARAMS, Independence

from support import ROOT

SCRIPT = runpy.run_path(str(ROOT / "scripts/compare_kalman.py"))
SCENERY = np.random.default_rng(0).normal(size=(100, 2, 3, 64))
FIX = Fix("fix", 0, 0, 90, 1, 2, 1, "", 90, None, 0, (), covariance_m2=((1.6, 0), (0, 0.4)))


def view(at_m):
    """Tokens that are new after about 5 m."""
    stretch, along = divmod(at_m / 6, 1)
    return unit((1 - along) * SCENERY[int(stretch)] + along * SCENERY[int(stretch) + 1])


def weights(places_m, hertz, cameras=("",), odometry=True):
    """(frames, cameras), for a vehicle that drives east."""
    independence = Independence()
    moments = (
        (Moment(frame / hertz, (at_m, 0, 0) if odometry else None, camera=camera), view(at_m))
        for frame, at_m in enumerate(places_m)
        for camera in cameras
    )
    return np.reshape([independence.weigh(*one, 1, True) for one in moments], (-1, len(cameras)))


def share_covered(samples, widened):
    return SCRIPT["fuse"](SCRIPT["OdometryFilter"](), samples, widened)[:, 0].mean()


@pytest.mark.parametrize("speed_mps", [0, 8])
def test_errors_that_last_for_metres_stay_in_the_filters_ellipse(speed_mps):
    places_m, random, shares = speed_mps * np.arange(150) / 15, np.random.default_rng(0), []
    independence = weights(places_m, 15)[:, 0]
    for _ in range(20):
        # A new error for every 8 m, as the next panorama's landmarks come into use.
        errors_m = (random.normal(size=(11, 2)) * np.sqrt((1.6, 0.4)))[(places_m // 8).astype(int)]
        samples = [
            SCRIPT["Sample"](
                Moment(frame / 15, (1.02 * at_m, 0, 0)),
                replace(FIX, x_m=at_m + error_m[0], y_m=error_m[1], independence=weight),
                np.array([at_m, 0]),
            )
            for frame, (at_m, error_m, weight) in enumerate(
                zip(places_m, errors_m, independence, strict=True)
            )
        ]
        shares.append([share_covered(samples, widened) for widened in (False, True)])
    as_they_are, widened = np.mean(shares, axis=0)
    assert as_they_are < 0.6
    assert widened >= 0.9


@pytest.mark.parametrize("odometry", [True, False])
def test_a_way_counts_the_same_at_any_rate_and_with_any_number_of_cameras(odometry):
    for hertz, cameras in ((1, "a"), (15, "a"), (5, "abcd")):
        found = weights(np.arange(0, 120.1, 6 / hertz), hertz, cameras, odometry)[1:]
        assert found.sum() == pytest.approx(120 / PARAMS.error_length_m, rel=0.05 if odometry else 0.35)
        assert found.sum(axis=0) == pytest.approx(found.sum() / len(cameras), rel=0.05)


def test_an_hour_of_standing_counts_as_about_one_more_fix():
    found = weights(np.zeros(720), 0.2)[:, 0]
    assert (found[0], found.min() > 0) == (1, True)
    assert found[1:].sum() < 1.25


def test_the_way_between_fixes_counts_and_a_clock_that_is_set_back_begins_anew():
    independence = Independence()

    def weigh(time_s, at_m, is_fix):
        return independence.weigh(Moment(time_s, (at_m, 0, 0)), view(at_m), 1, is_fix)

    assert [weigh(10, 0, True), weigh(11, 50, False), weigh(12, 50, True)] == [1, 0, 1]
    assert weigh(12, 50, True) == PARAMS.least
    assert weigh(3, 50, True) == 1


@pytest.mark.parametrize("track", [True, False])
def test_a_parked_camera_in_the_town_makes_a_filter_no_surer(demo, town, localizer, track):
    at, camera = drive_stations(town)[3], replace(Camera.from_hfov(90), placement=Placement(up_m=1.8))
    true_m = localizer.map.datum.to_enu(to_ecef(*DATUM.to_geodetic(at.east_m, at.north_m)))
    retrieval = localizer.retriever.retrieve(read_rgb(demo / "town/drive/0003.jpg"), camera)
    parked = Localizer(localizer.map, Config(track=track), retrieves=False)
    moments = [Moment(frame / 10) for frame in range(8)]
    samples = [SCRIPT["Sample"](now, parked.verify(retrieval, moment=now), true_m) for now in moments]
    (_, _, too_sure_m), (covered, _, sigma_m) = (
        SCRIPT["fuse"](SCRIPT["OdometryFilter"](), samples, widened)[-1] for widened in (False, True)
    )
    assert (covered, sigma_m) == (1, pytest.approx(samples[0].fix.sigma_m, rel=0.02))
    assert too_sure_m == pytest.approx(sigma_m / math.sqrt(8), rel=0.1)
