import numpy as np
import pytest

from panoloc_core import Camera, Config, Localizer
from panoloc_core.estimation.fusion import normalized, pixelwise_similarity, updated
from panoloc_core.features.warp import warp_frame
from panoloc_core.geometry import grid
from panoloc_core.geometry.rotations import enu_from_camera
from panoloc_core.labels import UNKNOWN
from panoloc_core.mapping.scenery import choose_weights
from panoloc_core.town.dataset import drive_stations, render_frame
from panoloc_core.town.render import OVERCAST, render

CAMERA = Camera.from_hfov(90)


def test_equation_5_5():
    rgb, others = np.array([0.5, 0.48, 0.1]), {"a": np.array([0.0, 1, 0.5]), "b": np.array([3.0, 3, 1])}
    found = updated(rgb, others, {"a": 0.2, "b": 0.3})
    assert normalized(found) == pytest.approx(normalized(np.array([1.1, 1.4, -1.3])), abs=1e-4)
    assert found.max() == rgb.max()
    assert updated(rgb, others, {"a": 0, "b": 0}) == pytest.approx(rgb, abs=1e-5)


def test_equation_5_1_counts_what_both_know():
    assert pixelwise_similarity(np.array([1, 2, 3, UNKNOWN]), np.array([1, 0, UNKNOWN, UNKNOWN])) == 0.5


def test_a_score_that_helps_gets_a_weight_and_noise_gets_none():
    random, apart_m = np.random.default_rng(0), np.array([3.0] + [80] * 9)
    trials = [(random.normal(size=(3, 10)) + np.outer((2, 1, 0), apart_m < 10), apart_m) for _ in range(300)]
    useful, noise = choose_weights(trials, 2)
    assert noise < 0.1 < 0.25 < useful < 0.6


def test_a_frames_mask_and_depth_are_near_the_towns_own(town, localizer):
    at = drive_stations(town)[10]
    scene = localizer.retriever.retrieve(rgb := render_frame(town, at).rgb, CAMERA).scene
    rays = (
        grid.WIDE.band_rays(warp_frame(rgb, CAMERA).seen.shape[1], grid.MASK_PX)
        @ enu_from_camera(at.heading_deg).T
    )
    true = render(town, (at.east_m, at.north_m, 1.8), rays, OVERCAST, 1)
    assert pixelwise_similarity(scene.mask, true.mask) > 0.85
    both = np.isfinite(scene.depth_m + true.depth_m)
    assert np.median(np.abs(np.log(scene.depth_m[both] / true.depth_m[both]))) < 0.25
    assert np.array_equal(np.isnan(scene.depth_m), scene.mask == UNKNOWN)


def test_the_scores_know_the_place_and_the_weights_are_settings(demo, localizer):
    frames = [demo / f"town/drive/{number:04}.jpg" for number in range(0, 80, 10)]
    fixes = [localizer.localize(frame, CAMERA) for frame in frames]
    for name in ("semantic", "depth"):
        assert (
            np.mean([np.mean(np.less(fix.scores[name], fix.scores[name][0])) for fix in fixes]) > 0.7
        )  # chance gives a half
    plain, heavy = (
        Localizer(localizer.map, Config(semantic_weight=weight, depth_weight=0))
        .localize(frames[0], CAMERA)
        .scores
        for weight in (0, 10)
    )
    assert plain["fused"] == pytest.approx(plain["agreement"], rel=1e-3)
    assert heavy["fused"] != plain["fused"]
    assert normalized(np.array(heavy["semantic"]))[np.argmax(heavy["fused"])] >= 0.8  # a tenth is the tokens'
