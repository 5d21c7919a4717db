from dataclasses import replace

import numpy as np
import pytest

from panoloc_core.arrays import unit
from panoloc_core.features.keypoints import Keypoints
from panoloc_core.geometry.grid import NARROW, WIDE
from panoloc_core.geometry.rotations import level_from_camera
from panoloc_core.geometry.sphere import Extent, angles_deg, rays
from panoloc_core.inputs.panoramas import Panorama, Skipped
from panoloc_core.labels import UNKNOWN
from panoloc_core.mapping.extract import extract_all
from panoloc_core.mapping.poses import recorded_poses
from panoloc_core.town.dataset import DATUM

from made_up_surveys import MadeUpSurvey, Seen, notes, route_m

RANDOM = np.random.default_rng(0)


def part(azimuths_deg, elevations_deg, count=400):
    angles = np.column_stack([RANDOM.uniform(*azimuths_deg, count), RANDOM.uniform(*elevations_deg, count)])
    return Keypoints(angles, unit(RANDOM.standard_normal((count, 48), np.float32)))


ROOF = part((-60, 60), (-15, 5))


def extracted(survey, work, fixed_of, tilts_deg=0):
    """Through the checkpoints, with `fixed_of(number)` added to each panorama's keypoints."""
    (file := work / "any.jpg").touch()
    panoramas = [
        Panorama(file, str(number), DATUM.to_geodetic(*at_m), None, heading_deg, 0, 0, Extent(), "")
        for number, (at_m, heading_deg) in enumerate(zip(survey.true_m, survey.true_deg, strict=True))
    ]
    panoramas = [replace(one, pitch_deg=RANDOM.uniform(-tilts_deg, tilts_deg)) for one in panoramas]

    def describe(panorama):
        found = [survey.contents[int(panorama.name)].found]
        if fixed := fixed_of(int(panorama.name)):
            level_rays = rays(*fixed.angles_deg.T) @ level_from_camera(panorama.pitch_deg, 0).T
            shaken_deg = np.transpose(angles_deg(level_rays)) + RANDOM.normal(0, 0.2, 2)
            found.append(Keypoints(shaken_deg, fixed.descriptors))
        return {
            "angles": np.vstack([one.angles_deg for one in found]),
            "descriptors": np.vstack([one.descriptors for one in found]),
            "tokens": np.ones((12, 72, 1), np.float32),
            "narrow_tokens": np.ones((12, 96, 1), np.float32),
            "mask": np.zeros((84, 504), np.uint8),
            "crc": np.array(0),
        }

    return extract_all(panoramas, describe, "", work, 1, Skipped())


@pytest.fixture
def survey():
    return MadeUpSurvey(route_m((0, 0), (0, 130)))


def test_a_roof_is_masked_so_that_headings_are_refined(survey, tmp_path):
    items = extracted(survey, tmp_path, lambda _: ROOF)
    for item in items:
        assert (item.keypoints().descriptors @ ROOF.descriptors.T).max() < 0.9
    for grid in (WIDE, NARROW):
        tokens, ahead = items[0].tokens(grid)[..., 0], grid.columns // 2
        assert (tokens[0, ahead], tokens[-1, ahead], tokens[-1, 0]) == (1, 0, 1)
    assert (items[0].mask()[-1, 252], items[0].mask()[0, 252]) == (UNKNOWN, 0)
    assert "fixed in the camera of 17 panoramas" in notes(recorded_poses(items, []))

    recorded_deg = survey.true_deg + survey.random.normal(0, 5, len(items))
    survey.contents = [Seen(item.keypoints()) for item in items]
    assert survey.errors_deg(survey.refined(recorded_deg=recorded_deg)).max() < 0.5
    survey.contents = [Seen(replace(item, fixed=None).keypoints()) for item in items]
    assert survey.errors_deg(survey.refined(recorded_deg=recorded_deg)).max() > 5


def test_only_the_panoramas_that_have_it_are_masked_however_they_were_levelled(tmp_path):
    survey = MadeUpSurvey(route_m((0, 0), (0, 320)))
    items = extracted(survey, tmp_path, lambda number: number >= 17 and ROOF, tilts_deg=8)
    assert [bool(item.fixed) for item in items] == [number >= 17 for number in range(40)]


@pytest.mark.parametrize("camera_turns", [False, True])
def test_a_thing_above_the_horizon_is_masked_only_if_it_turns_with_the_camera(survey, tmp_path, camera_turns):
    """If not, it may be a distant tower."""
    survey.true_deg, tower = survey.true_deg * camera_turns, part((-10, 10), (5, 25), 60)
    assert [bool(item.fixed) for item in extracted(survey, tmp_path, lambda _: tower)] == [camera_turns] * 17
