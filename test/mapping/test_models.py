import numpy as np
import pytest
from onnx import TensorProto, helper, save

from panoloc_core import BuildConfig, Camera, Localizer, PanolocError, build_map
from panoloc_core.maps.map import Map
from panoloc_core.maps.models import model_files
from panoloc_core.nets.segmenters import find_segmenter
from panoloc_core.nets.trained import SHIPPED
from panoloc_core.nets.weights import NoWeightsError
from panoloc_core.runtime.engines import agreement
from panoloc_core.runtime.onnx import OnnxModel
from panoloc_core.town.dataset import Station, panorama_stations, render_frame

from support import errors


def assert_localizes(town, map_):
    middle, localizer = panorama_stations(town)[4], Localizer(map_)
    for heading_deg in (10, 165):
        at = Station(middle.east_m + 1, middle.north_m + 1, heading_deg)
        assert max(errors(localizer.localize(render_frame(town, at).rgb, Camera.from_hfov(90)), at)) < 2


def thumbnail_model(path, shape):
    """A whole-image descriptor: the picture, very small."""
    nodes = [
        helper.make_node("AveragePool", ["input.1"], ["small"], kernel_shape=[14, 14], strides=[14, 14]),
        helper.make_node("Flatten", ["small"], ["descriptor"]),
    ]
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)]
        for name, dims in (("input.1", shape), ("descriptor", None))
    )
    graph = helper.make_graph(nodes, "thumbnail", *ends)
    save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path)
    return str(path)


@pytest.mark.parametrize("model", ["sfrs", "gem"])
def test_the_cnns(town, cnn_maps, model):
    map_ = Map.open(cnn_maps[model])
    assert_localizes(town, map_)
    (files,) = (one for one in model_files(map_) if one.name == "descriptor")
    int8, half = (OnnxModel(path, 2)(**files.probes[0]) for path in (files.cpu, files.half))
    assert np.corrcoef(int8.ravel(), half.ravel())[0, 1] > 0.95
    assert agreement(half, half[::-1]) < 0.5


def test_the_default_backbone_with_another_pooling_and_four_views(town, street, tmp_path, few_views):
    built = build_map(street, tmp_path / "map", config=BuildConfig(pooling="rmac", views=4))
    assert (built.database.wide.windows, built.meta.retrieving.network) == (4, None)
    assert_localizes(town, built)


def test_a_whole_image_descriptor_in_onnx(town, street, tmp_path, few_views):
    model = thumbnail_model(tmp_path / "mine.onnx", ["batch", 3, "height", "width"])
    built = build_map(street, tmp_path / "map", config=BuildConfig(model=model))
    assert built.database.wide.windows == 8
    assert_localizes(town, built)


def test_onnx_files_that_are_no_descriptors_are_named(street, tmp_path):
    (text := tmp_path / "text.onnx").write_text("a pointer to a large file")
    for model, message in (
        (text, "not an ONNX model"),
        (thumbnail_model(tmp_path / "a.onnx", [1, 224, 224, 3]), "a descriptor takes"),
    ):
        with pytest.raises(PanolocError, match=f"{model}: {message}"):
            build_map(street, tmp_path / "map", config=BuildConfig(model=str(model)))


def test_without_aliked_the_build_says_so_and_takes_sift(
    town, street, tmp_path, few_views, monkeypatch, caplog
):
    def refused():
        raise NoWeightsError("cannot download it")

    monkeypatch.setattr("panoloc_core.mapping.networks.find_aliked", refused)
    with pytest.raises(PanolocError, match="cannot download it"):
        build_map(street, tmp_path / "map", config=BuildConfig(keypoints="aliked"))
    assert build_map(street, tmp_path / "map").meta.keypoints == "sift"
    assert "Using SIFT" in caplog.text


def test_aliked(town, street, tmp_path, few_views, real_weights):
    built = build_map(street, tmp_path / "map")
    assert built.meta.keypoints == "aliked"
    assert_localizes(town, built)


def test_a_head_from_another_backbone_is_refused_with_the_upgrade_step(street, tmp_path):
    older = SHIPPED / "segmenter-dinov2-small.safetensors"
    with pytest.raises(PanolocError, match=r"trained on the tokens of dinov2-small.*--model dinov2-small"):
        build_map(street, tmp_path / "map", config=BuildConfig(segmenter=str(older)))
    assert find_segmenter("default", "dinov2-small").file.path == older
