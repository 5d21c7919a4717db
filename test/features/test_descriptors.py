import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis.strategies import integers
from transformers import Dinov2Model

from panoloc_core import PanolocError
from panoloc_core.arrays import unit
from panoloc_core.features.backbone import Backbone
from panoloc_core.features.head import NetVlad
from panoloc_core.features.warp import Strip, warp_panorama
from panoloc_core.geometry.sphere import Extent
from panoloc_core.maps.map import quantize
from panoloc_core.nets.weights import FILES, find_weights
from panoloc_core.town.dataset import panorama_stations, render_panorama
from panoloc_core.train.export import backbone_onnx


@pytest.fixture(scope="module")
def band(town):
    return warp_panorama(render_panorama(town, panorama_stations(town)[3]).rgb, Extent(), 0, 0)


@pytest.mark.parametrize(("precision", "least_cosine"), [("fp32", 0.9999), ("int8", 0.985)])
def test_the_exported_backbone_matches_the_published_model(band, precision, least_cosine):
    weights = find_weights("dinov2-small")
    reference, path = Dinov2Model.from_pretrained(weights), backbone_onnx(weights, precision)
    assert b"panoloc_core/" not in path.read_bytes()  # no stack traces with this machine's paths
    for columns in (9, 24):
        strip = band.columns(5, columns)
        pixels = (strip.pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        with torch.inference_mode():
            expected = reference(torch.tensor(pixels.transpose(2, 0, 1)[None]).float()).last_hidden_state[
                0, 1:
            ]
        tokens = Backbone(path, 2).view_tokens(strip).reshape(-1, 384)
        assert (tokens * unit(expected.numpy())).sum(axis=1).mean() > least_cosine


def test_the_cylinder_has_no_seam(band):
    backbone = Backbone(backbone_onnx(find_weights("dinov2-small"), "int8"), 2)
    turned = Strip(np.roll(band.pixels, 12 * 14, axis=1), band.seen)
    assert np.allclose(
        backbone.panorama_tokens(turned), np.roll(backbone.panorama_tokens(band), 12, axis=1), atol=1e-5
    )


@given(integers(0, 1000), integers(0, 23))
def test_a_sliding_window_equals_pooling_its_columns(seed, window):
    random = np.random.default_rng(seed)
    cylinder, centres = unit(random.normal(size=(12, 72, 8))), random.normal(size=(5, 8)) / 3
    cylinder[:2] = 0  # a cropped panorama
    vlad = NetVlad(centres, 20 * centres, -10 * (centres**2).sum(axis=1))
    columns = cylinder[2:].take(range(3 * window, 3 * window + 16), axis=1, mode="wrap")
    assert vlad.pool_windows(cylinder)[window] == pytest.approx(vlad.pool_view(columns), abs=1e-6)


@given(integers(0, 1000))
def test_quantized_tokens_keep_their_direction(seed):
    tokens = unit(np.random.default_rng(seed).normal(size=(20, 128)))
    assert (unit(quantize(tokens).astype(float)) * tokens).sum(axis=1).min() > 0.9998


def test_panoloc_weights_comes_before_the_hub(tmp_path, monkeypatch):
    (folder := tmp_path / "dinov2-small").mkdir()
    for name in FILES:
        (folder / name).write_text("{}")
    monkeypatch.setenv("PANOLOC_WEIGHTS", str(tmp_path))
    assert find_weights("dinov2-small") == find_weights(str(folder)) == folder
    with pytest.raises(PanolocError, match="not the weights"):
        backbone_onnx(folder, "int8")
    with pytest.raises(PanolocError, match="neither dinov2-small"):
        find_weights("dino")
