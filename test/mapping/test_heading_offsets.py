import numpy as np
import pytest

from panoloc_core import PanolocError

from made_up_surveys import MadeUpSurvey, notes, route_m

STRAIGHT = MadeUpSurvey(route_m((0, 0), (0, 130)))
NOISE_M = STRAIGHT.random.normal(0, 1, STRAIGHT.true_m.shape)


@pytest.mark.parametrize("offset_deg", [0, 20, 60, -135, 180])
def test_an_offset_on_one_straight_street_is_mended_and_named(offset_deg):
    poses = STRAIGHT.refined(STRAIGHT.true_m + NOISE_M, STRAIGHT.true_deg + offset_deg)
    assert STRAIGHT.errors_deg(poses).max() < 2
    assert STRAIGHT.errors_m(poses).max() < 1.5
    assert not poses["suspect"].any()
    assert ("17 panoramas (0.jpg to 16.jpg) share an offset" in notes(poses)) == bool(offset_deg)


def test_only_the_sequence_that_is_askew_is_turned():
    survey = MadeUpSurvey(route_m((0, 0), (0, 100), (100, 100)))
    askew = np.arange(len(survey.true_m)) >= 13
    poses = survey.refined(recorded_deg=survey.true_deg + 60 * askew)
    assert poses["heading_offset_deg"] == pytest.approx(-60 * askew, abs=1)
    assert survey.errors_deg(poses).max() < 1


def test_a_panorama_that_no_neighbour_matches_is_turned_with_its_sequence():
    survey = MadeUpSurvey(np.vstack([STRAIGHT.true_m, (0, 200)]))
    poses = survey.refined(recorded_deg=survey.true_deg + 60)
    assert not poses["linked"][-1]
    assert survey.errors_deg(poses)[-1] < 1


def test_swapped_positions_round_a_corner_are_refused_and_not_taken_for_an_offset():
    survey = MadeUpSurvey(route_m((0, 0), (0, 24), (120, 24)))
    with pytest.raises(PanolocError, match="swapped"):
        survey.refined(survey.true_m[:, ::-1])


def test_swapped_eastings_and_northings_are_refused():
    survey = MadeUpSurvey(route_m((0, 0), (24, 0), (60, 90)))
    with pytest.raises(PanolocError, match="easting and northing swapped"):
        survey.refined(survey.true_m[:, ::-1], in_eastings=True)


def test_an_offset_that_looks_like_swapped_positions_is_mended_only_where_bends_tell_them_apart():
    with pytest.raises(PanolocError, match=r"swapped.*add -90° to the headings"):
        STRAIGHT.refined(recorded_deg=STRAIGHT.true_deg + 90)
    bent = MadeUpSurvey(route_m((0, 0), (4, 60), (0, 120)))
    assert bent.errors_deg(bent.refined(recorded_deg=bent.true_deg + 90)).max() < 1
