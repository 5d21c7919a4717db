"""The streets on which the shipped segmenters are trained."""

import numpy as np
import pytest

from panoloc_core.arrays import unit
from panoloc_core.labels import Category
from panoloc_core.town.varied.people import design_bicycle, design_cyclist, design_walker
from panoloc_core.town.varied.photographs import SIZE, photograph
from panoloc_core.town.varied.solids import Figure, Rod
from panoloc_core.town.varied.vehicles import design_vehicle


def test_a_seed_gives_the_same_pictures_with_every_category():
    views = list(photograph(102, 3))
    assert np.array_equal(views[0].rgb, next(photograph(102, 1)).rgb)
    assert views[0].rgb.shape == (*SIZE[::-1], 3)
    assert set(np.unique([view.mask for view in views])) == set(Category)
    for view in views:
        assert np.isinf(view.depth_m[view.mask == Category.SKY]).all()
        traffic_m = view.depth_m[np.isin(view.mask, [Category.VEHICLE, Category.PERSON])]
        assert (traffic_m < 110).all()  # up to 60 m along the street, and 85 m across it in far car parks


def test_a_rod_is_met_on_its_skin():
    post = Figure([Rod((0, 0, 0), (0, 0, 2), 0.3, 0.3, (9, 9, 9))], Category.PERSON)
    rays = unit(np.array([(1, 0, 0), (5, 0.29, 0), (5, 0.31, 0), (-1, 0, 0)], np.float32))
    surface = post.meet(np.array([-5, 0, 1], np.float32), rays)
    assert np.isfinite(surface.range_m).tolist() == [True, True, False, False]
    assert surface.range_m[0] == pytest.approx(4.7, abs=0.01)
    assert surface.normal[0] == pytest.approx([-1, 0, 0], abs=0.01)


@pytest.mark.parametrize("design", [design_vehicle, design_walker, design_cyclist, design_bicycle])
@pytest.mark.parametrize("seed", range(3))
def test_a_solid_lies_in_its_box_and_faces_the_camera(design, seed):
    rng = np.random.default_rng(seed)
    solid, origin = design(rng), np.array([*rng.choice([-9, 9], 2), 1.5], np.float32)
    targets = rng.uniform((-0.7, -0.7, 0), (0.7, 0.7, 1.3), (3000, 3)) * solid.size_m
    rays = unit(targets - origin).astype(np.float32)
    surface = solid.meet(origin, rays)
    hit = np.isfinite(surface.range_m)
    points = origin + rays[hit] * surface.range_m[hit, None]
    assert 50 < hit.sum() < 2900
    assert (np.abs(points) <= solid.size_m * (0.5, 0.5, 1) + 0.01).all()
    assert ((surface.normal[hit] * rays[hit]).sum(axis=1) < 0).mean() > 0.95
