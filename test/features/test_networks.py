import numpy as np
import onnx
import pytest
import torch
from transformers import Dinov2Model, Dinov2WithRegistersModel

from panoloc_core import Camera, PanolocError
from panoloc_core.arrays import unit
from panoloc_core.config import DEFAULT_MODEL
from panoloc_core.features.gnomonic import SIZE, gnomonic
from panoloc_core.features.keypoints import AlikedDetector, SiftDetector
from panoloc_core.features.trunks import ConvTrunk, TokenTrunk
from panoloc_core.features.warp import Strip, warp_frame, warp_panorama
from panoloc_core.geometry.rotations import enu_from_camera, wrap_deg
from panoloc_core.geometry.sphere import Extent
from panoloc_core.nets.catalog import find_aliked, find_descriptor
from panoloc_core.nets.weights import FILES, find_weights
from panoloc_core.runtime.engines import agreement
from panoloc_core.runtime.onnx import OnnxModel
from panoloc_core.runtime.pytorch import TorchModel
from panoloc_core.town.dataset import PANORAMA_HEIGHT_M, panorama_stations, render_panorama
from panoloc_core.town.render import NOON, render
from panoloc_core.train.export import exported

import weights


@pytest.fixture(scope="module")
def band(town):
    return warp_panorama(render_panorama(town, panorama_stations(town)[3]).rgb, Extent(), 0, 0)


@pytest.fixture(scope="module")
def dinov2():
    return find_descriptor(DEFAULT_MODEL).network


def pinhole(town, camera, turn_deg):
    """A frame from the band's own place."""
    at = panorama_stations(town)[3]
    rays = camera.pinhole_rays() @ enu_from_camera(at.heading_deg + turn_deg).T
    return render(town, (at.east_m, at.north_m, PANORAMA_HEIGHT_M), rays, NOON).rgb


@pytest.mark.parametrize(("precision", "least_cosine"), [("fp32", 0.9999), ("fp16", 0.9995), ("int8", 0.985)])
def test_the_exported_backbone_matches_the_published_model(band, dinov2, precision, least_cosine):
    weights = find_weights(f"facebook/{DEFAULT_MODEL}")
    reference = Dinov2WithRegistersModel.from_pretrained(
        weights, num_hidden_layers=10, out_indices=[10], out_features=["stage10"]
    )
    path = exported(dinov2, precision)
    assert b"panoloc_core/" not in path.read_bytes()  # no stack traces with this machine's paths
    for columns in (9, 24):
        strip = band.columns(5, columns)
        pixels = torch.tensor((strip.pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))
        with torch.inference_mode():
            expected = reference(pixels.permute(2, 0, 1)[None].float()).last_hidden_state[0, 5:]
        tokens = TokenTrunk(OnnxModel(path, 2)).view(strip).reshape(-1, 384)
        assert (tokens * unit(expected.numpy())).sum(axis=1).mean() > least_cosine


def test_the_backbone_without_registers_is_the_whole_published_model(band):
    reference, strip = Dinov2Model.from_pretrained(find_weights("facebook/dinov2-small")), band.columns(5, 9)
    pixels = torch.tensor((strip.pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))
    with torch.inference_mode():
        expected = reference(pixels.permute(2, 0, 1)[None].float()).last_hidden_state[0, 1:]
    ours = TorchModel(find_descriptor("dinov2-small").network.source, torch.device("cpu"))
    assert (TokenTrunk(ours).view(strip).reshape(-1, 384) * unit(expected.numpy())).sum(axis=1).min() > 0.999


def test_fp16_has_its_products_in_half_and_its_norms_in_single_precision(dinov2):
    graph = onnx.shape_inference.infer_shapes(onnx.load(exported(dinov2, "fp16")), strict_mode=True).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.value_info, *graph.output)}
    found = {(node.op_type, onnx.TensorProto.DataType.Name(types[node.output[0]])) for node in graph.node}
    watched = {"MatMul", "LayerNormalization", "ReduceL2"}
    assert {one for one in found if one[0] in watched} == {
        ("MatMul", "FLOAT16"),
        ("LayerNormalization", "FLOAT"),
        ("ReduceL2", "FLOAT"),
    }


def test_pytorch_gives_what_onnx_runtime_does(band, dinov2):
    models = OnnxModel(exported(dinov2, "fp32"), 2), TorchModel(dinov2.source, torch.device("cpu"))
    assert np.allclose(*(TokenTrunk(model).view(band.columns(0, 9)) for model in models), atol=1e-4)


def test_the_cylinder_has_no_seam(band, dinov2):
    trunk, turned = (
        TokenTrunk(OnnxModel(exported(dinov2, "int8"), 2)),
        Strip(np.roll(band.pixels, 12 * 14, axis=1), band.seen),
    )
    assert np.allclose(trunk.cylinder(turned), np.roll(trunk.cylinder(band), 12, axis=1), atol=1e-5)


def test_a_cnn_sees_a_view_where_the_cylinder_has_it(band, tmp_path):
    network = find_descriptor(str(weights.timm_folder(tmp_path / "thin"))).network.source
    trunk = ConvTrunk(TorchModel(network, torch.device("cpu")))
    cylinder, view = trunk.cylinder(band), trunk.view(band.columns(28, 24))  # 400 pixels past the left edge
    assert cylinder.shape == (10, 64, 16)
    assert view[:, 7:-7] == pytest.approx(cylinder[:, 32:39], abs=1e-4)


@pytest.mark.parametrize("column", [20, 71])
def test_a_gnomonic_view_is_what_a_pinhole_camera_sees(town, band, column):
    focal = SIZE[0] / 2
    camera = Camera(focal, focal, focal - 0.5, focal * np.tan(np.radians(35)) - 0.5, SIZE)
    expected, view = pinhole(town, camera, 5 * column - 180).astype(float), gnomonic(band, column)
    errors = [
        np.abs(np.roll(view.pixels, shift, (0, 1)) - expected).mean()
        for shift in ((0, 0), (0, 1), (0, -1), (1, 0), (-1, 0))
    ]
    assert view.seen.all()
    assert errors[0] == min(errors) < 9


@pytest.mark.parametrize("kind", ["sift", "aliked"])
def test_keypoints_of_a_frame_lie_where_the_panorama_has_them(town, band, kind, request):
    detector = SiftDetector()
    if kind == "aliked":
        request.getfixturevalue("real_weights")
        detector = AlikedDetector(OnnxModel(exported(find_aliked(), "fp32"), 2))
    camera = Camera(400, 400, 250, 180, (640, 360))
    ours, theirs = (
        detector.of_frame(warp_frame(pinhole(town, camera, 170), camera)),
        detector.of_panorama(band),
    )
    nearest = (ours.descriptors @ theirs.descriptors.T).argmax(axis=1)
    errors_deg = wrap_deg(theirs.angles_deg[nearest] - ours.angles_deg - (170, 0))
    close = np.abs(errors_deg).max(axis=1) < 0.5
    assert close.sum() > 60
    assert np.abs(errors_deg[close].mean(axis=0)).max() < 0.05


def test_aliked_in_fp16_passes_the_check_for_engines(band, real_weights):
    full, half = (OnnxModel(exported(find_aliked(), precision), 2) for precision in ("fp32", "fp16"))
    inputs = AlikedDetector.inputs(band.columns(3, 18))
    assert agreement(full(**inputs), half(**inputs), ordered=False) > 0.95


def test_panoloc_weights_comes_before_the_hub(tmp_path, monkeypatch):
    (folder := tmp_path / "dinov2-small").mkdir()
    for name in FILES:
        (folder / name).write_text("{}")
    monkeypatch.setenv("PANOLOC_WEIGHTS", str(tmp_path))
    for model in ("dinov2-small", str(folder)):
        with pytest.raises(PanolocError, match=f"{folder}: not the weights"):
            find_descriptor(model)
