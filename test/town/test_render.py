"""The synthetic town and its renderer, checked against geometry worked out independently."""

from __future__ import annotations

import numpy as np
import pytest
from numpy.typing import NDArray

from panoloc_core.town.layout import Town
from panoloc_core.town.render import DUSK, OVERCAST, Category, View, render
from panoloc_core.town.surfaces import Quads

Array = NDArray[np.float64]


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def panorama_rays(width: int) -> Array:
    angles_rad = (np.arange(width) + 0.5) * 2 * np.pi / width
    azimuth, polar = np.meshgrid(angles_rad, angles_rad[: width // 2])
    return np.stack([np.sin(azimuth) * np.sin(polar), np.cos(azimuth) * np.sin(polar), np.cos(polar)], -1)


RAYS = panorama_rays(384)


@pytest.fixture(scope="module")
def town() -> Town:
    return Town.generate(seed=1, blocks=1)


@pytest.fixture(scope="module")
def origin(town: Town) -> Array:
    return np.array([town.grid_x_m[0] + 0.5, -3.0, 2.5])


@pytest.fixture(scope="module")
def view(town: Town, origin: Array) -> View:
    return render(town, origin, RAYS)


def test_the_seed_decides_the_town(origin: Array, view: View) -> None:
    again = render(Town.generate(seed=1, blocks=1), origin, RAYS)
    assert np.array_equal(again.rgb, view.rgb)
    assert np.array_equal(again.depth_m, view.depth_m)
    other = render(Town.generate(seed=2, blocks=1), origin, RAYS)
    assert np.abs(other.rgb.astype(int) - view.rgb)[view.mask == Category.CONSTRUCTION].mean() > 25


def test_view_has_every_category_and_only_sky_is_endless(view: View) -> None:
    assert [a.dtype.name for a in (view.rgb, view.mask, view.depth_m)] == ["uint8", "uint8", "float32"]
    assert set(np.unique(view.mask)) == set(Category)
    assert np.array_equal(np.isinf(view.depth_m), view.mask == Category.SKY)


def test_ground_depth_is_the_range_to_the_plane(origin: Array, view: View) -> None:
    flat = view.mask == Category.FLAT
    assert flat[RAYS[..., 2] < -0.9].all()
    np.testing.assert_allclose(view.depth_m[flat], origin[2] / -RAYS[flat][:, 2], rtol=1e-5)


def test_culling_loses_no_solid_surface(town: Town, origin: Array, view: View) -> None:
    rays, depth_m = RAYS[::5, ::5].reshape(-1, 3), view.depth_m[::5, ::5].ravel()
    solid = Quads.stack([quad for quad in town.quads if town.atlas.holes[quad.texture] is None])
    normals, offsets_m = solid.normals_enu(), solid.corner_enu - origin
    ranges_m = (offsets_m * normals).sum(axis=1) / (rays @ normals.T)
    for edge in (solid.right_enu, solid.up_enu):
        along = (ranges_m * (rays @ edge.T) - (offsets_m * edge).sum(axis=1)) / (edge**2).sum(axis=1)
        ranges_m[(along < 0) | (along > 1) | (ranges_m < 0)] = np.inf
    nearest_m = ranges_m.min(axis=1)
    assert (depth_m <= nearest_m + 1e-3).all()
    built = view.mask[::5, ::5].ravel() == Category.CONSTRUCTION
    assert np.isclose(depth_m[built], nearest_m[built], atol=1e-3).mean() > 0.9  # Gables have holes.


def test_a_point_looks_the_same_from_two_origins(town: Town, origin: Array, view: View) -> None:
    second = origin + np.array([-1.0, 2.0, -0.4])
    offsets_m = origin + RAYS * np.minimum(view.depth_m, 1e3)[..., None] - second
    other = render(town, second, unit(offsets_m))
    near = view.depth_m < 20
    seen = near & np.isclose(other.depth_m, np.linalg.norm(offsets_m, axis=-1), atol=0.005)
    assert seen.sum() > 0.8 * near.sum()
    assert (other.mask == view.mask)[seen].mean() > 0.999
    errors = np.abs(other.rgb.astype(int) - view.rgb).max(axis=-1)
    for category in (Category.CONSTRUCTION, Category.FLAT):
        assert np.percentile(errors[seen & (view.mask == category)], 90) <= 6


def test_lanes_are_free_and_the_ring_is_closed() -> None:
    town = Town.generate()
    assert len(town.streets) == 6
    assert town.grid_x_m[0] == pytest.approx(-town.grid_x_m[-1])
    traffic = [quad for seed in range(5) for quad in town.traffic.arrange(town.kerbs, [seed])]
    corners_m = Quads.stack([*town.quads[1:], *traffic]).corners_enu()[..., :2]
    for street_m in np.array(town.streets):
        low_m, high_m = street_m.min(axis=0) - 2.5, street_m.max(axis=0) + 2.5
        assert not ((corners_m.max(axis=1) > low_m) & (corners_m.min(axis=1) < high_m)).all(axis=1).any()
    horizon = panorama_rays(720)[179:180]
    for x_m, y_m in zip(town.grid_x_m, town.grid_y_m, strict=True):
        assert np.isfinite(render(town, (x_m, y_m, 2.5), horizon).depth_m).all()


def test_traffic_changes_only_vehicles_and_people(town: Town, origin: Array, view: View) -> None:
    other = render(town, origin, RAYS, traffic_seed=1)
    movable = np.isin([view.mask, other.mask], [Category.VEHICLE, Category.PERSON]).any(axis=0)
    changed = (
        (other.rgb != view.rgb).any(axis=-1) | (other.depth_m != view.depth_m) | (other.mask != view.mask)
    )
    assert changed.sum() > 200
    assert not changed[~movable].any()


def test_light_changes_only_colour(town: Town, origin: Array, view: View) -> None:
    for light in (OVERCAST, DUSK):
        other = render(town, origin, RAYS, light)
        assert np.array_equal(other.mask, view.mask)
        assert np.array_equal(other.depth_m, view.depth_m)
        assert np.abs(other.rgb.astype(int) - view.rgb)[view.mask != Category.SKY].mean() > 5


def test_blank_rays_are_black_sky(town: Town, origin: Array) -> None:
    other = render(town, origin, np.array([[[0, 0, 0], [np.nan, 0, 1], [0, 0, -1]]]))
    assert other.depth_m.tolist() == [[np.inf, np.inf, 2.5]]
    assert not other.rgb[0, :2].any()


def test_bad_input_is_refused(town: Town, origin: Array) -> None:
    with pytest.raises(ValueError, match="blocks"):
        Town.generate(blocks=0)
    with pytest.raises(ValueError, match="above the ground"):
        render(town, (0, 0, -1), RAYS)
    with pytest.raises(ValueError, match="unit length"):
        render(town, origin, 2 * RAYS)
    with pytest.raises(ValueError, match="H, W, 3"):
        render(town, origin, RAYS[0])
