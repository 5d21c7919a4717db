import math
from dataclasses import replace

import numpy as np
import pytest

from panoloc_core import Camera, Moment, Placement
from panoloc_core.inputs.images import read_rgb
from panoloc_core.mapping.calibrate import small_map_ceiling
from panoloc_core.mapping.trial_views import TrialView, mixed, read_views, write_views
from panoloc_core.maps.schema import Calibration


def evidence(agreement, inliers, lead):
    return {"agreement": math.log(agreement), "inliers": math.log(inliers), "lead": math.log(lead)}


def test_a_small_map_is_not_sure_of_a_match_that_the_next_terrace_would_give():
    def confidence(street_m, found):
        sure_of_all = {"weights": {}, "bias": 9, "sigma_scale": 1, "heading_sigma_scale": 1}
        return Calibration(**sure_of_all, ceiling=small_map_ceiling(street_m)).probability(found)

    middling, strong = evidence(0.04, 45, 2), evidence(0.1, 100, 5)
    assert confidence(200, middling) < 0.9 < 0.99 < confidence(200, strong)
    assert confidence(200, middling) < confidence(800, middling) < 0.99 < confidence(3000, middling)


def test_views_come_back_from_a_map_as_they_went_in(demo, localizer, tmp_path):
    rgb = read_rgb(demo / "town/drive/0003.jpg")
    wide, narrow = (localizer.retriever.retrieve(rgb, Camera.from_hfov(hfov_deg)) for hfov_deg in (90, 60))
    view = TrialView(3, 20.0, wide, narrow, Moment(1.5, (1, 2, 0.5), sequence=7), Placement(yaw_deg=30))
    write_views(tmp_path, [view, replace(view, mirrored=None, moment=Moment(2))])
    first, second = read_views(tmp_path)
    assert replace(first, retrieval=None, mirrored=None) == replace(view, retrieval=None, mirrored=None)
    assert (second.mirrored, second.moment) == (None, Moment(2))
    for given, read in ((wide, first.retrieval), (narrow, first.mirrored)):
        assert (read.grid, read.centre_deg) == (given.grid, given.centre_deg)
        assert np.abs(read.tokens - given.tokens).max() < 0.01
        assert np.abs(read.keypoints.descriptors - given.keypoints.descriptors).max() < 0.01
        assert read.embeddings["depth"] == pytest.approx(given.embeddings["depth"])


def test_new_drives_take_the_place_of_old_ones_and_stay_apart_from_them():
    def drives(panoramas):
        return [
            TrialView(one, 0, None, None, Moment(one, sequence=one % 100 // 5), None) for one in panoramas
        ]

    views = mixed(drives(range(20)), drives(range(100, 105)), 20, seed=0)
    assert [view.panorama for view in views[15:]] == [*range(100, 105)]
    assert len({(view.moment.sequence, view.panorama // 5) for view in views}) == 4
    assert len({view.moment.sequence for view in views}) == 4
