import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis.strategies import integers, sampled_from

from panoloc_core.arrays import unit
from panoloc_core.features.head import Head
from panoloc_core.features.pooling import Gem, Rmac

CENTRES = np.random.default_rng(0).normal(size=(5, 8)).astype("f4") / 3
ARRAYS = {
    "vlad.centres": CENTRES,
    "vlad.weight": 20 * CENTRES,
    "vlad.bias": -10 * (CENTRES**2).sum(1),
    "gem.p": np.full(1, 3, "f4"),
}
POOLINGS = sampled_from(["netvlad", "gem", "rmac"])


def cylinder(seed, columns=72):
    features = unit(np.random.default_rng(seed).normal(size=(12, columns, 8)).astype("f4"))
    features[:2] = 0  # a cropped panorama
    return features


@given(integers(0, 1000), integers(0, 23), POOLINGS)
def test_a_sliding_window_equals_pooling_its_columns(seed, window, pooling):
    head, features = Head.from_arrays(ARRAYS, pooling), cylinder(seed)
    columns = features[2:].take(range(3 * window, 3 * window + 16), axis=1, mode="wrap")
    assert head.describe_panorama(features)[window] == pytest.approx(head.describe_view(columns), abs=1e-5)


@given(integers(0, 1000), sampled_from(["netvlad", "gem"]))
def test_windows_share_the_columns_of_a_coarser_map(seed, pooling):
    head, coarse = Head.from_arrays(ARRAYS, pooling), cylinder(seed, 36)
    assert head.describe_panorama(coarse) == pytest.approx(
        head.describe_panorama(coarse.repeat(2, axis=1)), abs=1e-5
    )


@given(integers(0, 1000), POOLINGS)
def test_torch_and_numpy_give_the_same(seed, pooling):
    tensors = Head.from_arrays({name: torch.tensor(array) for name, array in ARRAYS.items()}, pooling)
    expected = Head.from_arrays(ARRAYS, pooling).describe_panorama(cylinder(seed))
    assert tensors.describe_panorama(torch.tensor(cylinder(seed))).numpy() == pytest.approx(
        expected, abs=1e-4
    )


def test_gem_lies_between_the_mean_and_the_maximum():
    features = np.random.default_rng(0).uniform(0.1, 1, (3, 4, 8))
    mean, peak = (Head(pooling=Gem(np.full(1, p))).describe_view(features) for p in (1.0, 200.0))
    assert mean == pytest.approx(unit(features.mean((0, 1))))
    assert peak == pytest.approx(unit(features.max((0, 1))), abs=0.01)


def test_rmac_of_a_square_has_fourteen_regions():
    features = np.random.default_rng(0).random((12, 12, 8))
    squares = [(12, [0]), (8, [0, 4]), (6, [0, 3, 6])]
    regions = [
        features[y : y + side, x : x + side].max((0, 1)) for side, at in squares for y in at for x in at
    ]
    assert Head(pooling=Rmac()).describe_view(features) == pytest.approx(unit(unit(np.array(regions)).sum(0)))
