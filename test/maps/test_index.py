import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from panoloc_core.arrays import unit
from panoloc_core.geometry.grid import WIDE
from panoloc_core.geometry.nearness import Nearness, cover
from panoloc_core.maps import index, schema


def test_the_short_list_finds_what_exact_search_does(tmp_path):
    random, count = np.random.default_rng(0), index.EXACT_UP_TO + 1
    columns = random.standard_normal((count, 24, 256), np.float32)
    windows = unit(sum(np.roll(columns, step, axis=1) for step in range(5)))  # they overlap, as real ones do
    codes = index.quantizer(256).sa_encode(windows.reshape(-1, 256)).reshape(windows.shape)
    np.save(tmp_path / schema.WINDOWS, codes)
    exact = index.WindowIndex(tmp_path, WIDE)
    index.write_short_list(tmp_path, WIDE)
    short = index.WindowIndex(tmp_path, WIDE)
    assert (exact.short_list, short.short_list.ntotal) == (None, count * 6)
    for panorama, window in zip(random.integers(count, size=30), random.integers(24, size=30), strict=True):
        asked = unit(windows[panorama, window] + 1.5 * unit(random.standard_normal(256, np.float32)))
        ours, theirs = (one.search(asked, 512) for one in (short, exact))
        assert [part[0] for part in ours] == [part[0] for part in theirs]
        assert ours[0][0] == panorama


@given(st.integers(0, 1000), st.floats(0, 80))
def test_nearness_and_cover_agree_with_measuring_every_point(seed, radius_m):
    points_m = (random := np.random.default_rng(seed)).normal(size=(60, 3)) * random.uniform(0, 50, 3) + 4e6
    apart_m = np.linalg.norm(points_m - points_m[:, None], axis=2)
    expected = np.argsort(apart_m[0], kind="stable")[: (apart_m[0] <= radius_m).sum()]
    assert np.array_equal(Nearness(points_m).within(points_m[0], radius_m), expected)
    chosen = cover(points_m, radius_m)
    assert (apart_m[chosen].min(axis=0) <= radius_m).all()
    assert (apart_m[np.ix_(chosen, chosen)] <= radius_m).sum() == len(chosen)
