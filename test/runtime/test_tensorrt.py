import gc
import importlib
import logging

import numpy as np
import pytest
import torch

from panoloc_core import Camera, Config, Localizer, PanolocError
from panoloc_core.maps.map import Map
from panoloc_core.maps.models import model_files
from panoloc_core.nets.aliked import Aliked
from panoloc_core.nets.catalog import Network
from panoloc_core.nets.trained import Card, write_trained
from panoloc_core.nets.unet import Unet
from panoloc_core.runtime.choose import open_models
from panoloc_core.runtime.cuda import Cuda, GpuError
from panoloc_core.runtime.engines import agreement
from panoloc_core.runtime.onnx import OnnxModel
from panoloc_core.runtime.tensorrt import TensorRt, find_tensorrt
from panoloc_core.train.export import exported

import weights
from support import command, panoloc

trt = pytest.importorskip("tensorrt_rtx", reason="TensorRT-RTX is made for x86-64 only")
gpu = importlib.import_module("gpu")
INSIST = Config(runtime="tensorrt")


def seeded_unet(equiconv):
    torch.manual_seed(0)
    return Unet(4, 64, equiconv)


def has_gpu():
    try:
        return bool(Cuda())
    except GpuError:
        return False


without_gpu = pytest.mark.skipif(has_gpu(), reason="this machine has a GPU")


@pytest.fixture
def device(monkeypatch, tmp_path):
    if has_gpu():
        pytest.skip("the stand-in's addresses must not reach a real driver")
    device = gpu.Device()
    device.compiled = []

    def compile_(_, path, __):
        device.compiled.append(path.name)
        return bytes(path)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("panoloc_core.runtime.cuda.import_module", lambda _: device)
    monkeypatch.setattr(trt, "Runtime", gpu.runtime(device))
    monkeypatch.setattr(TensorRt, "compile", compile_)
    return device


@pytest.fixture
def small(cnn_maps):
    """The quickest model to run."""
    return [model for model in model_files(Map.open(cnn_maps["gem"])) if model.name == "descriptor"]


@without_gpu
def test_export_compiles_every_model_of_a_map(cnn_maps, tmp_path):
    run = panoloc("export", cnn_maps["sfrs"], "--tensorrt", "--out", tmp_path / "out")
    assert run.returncode == 0, run.stderr
    assert "not executed" in run.stdout
    for name in Map.open(cnn_maps["sfrs"]).meta.models:
        engine, half = (
            (tmp_path / "out" / f"{name}.{suffix}").stat().st_size for suffix in ("engine", "fp16.onnx")
        )
        assert engine > 0.5 * half


def test_resnet_aliked_and_a_unet_for_frames_compile(small):
    unet = exported(Network("unet", seeded_unet(False)), "fp16")
    for path in (small[0].half, unet, exported(Network("aliked", Aliked(weights.aliked())), "fp16")):
        assert len(find_tensorrt().compile(path, OnnxModel(path, 1).metadata)) > 0.3 * path.stat().st_size


@without_gpu
def test_unet_equiconv_compiles(tmp_path):
    card = Card(kind="unet", settings={"width": 4, "height": 64, "equiconv": True})
    write_trained(tmp_path / "a.safetensors", card, seeded_unet(True))
    assert "not executed" in command("export", tmp_path / "a.safetensors", "--tensorrt")
    assert (tmp_path / "a.export/segmenter.engine").stat().st_size > 10_000


def test_a_file_that_is_no_model_is_named(tmp_path):
    (path := tmp_path / "a.onnx").write_text("no model")
    with pytest.raises(GpuError, match=r"a.onnx: tensorrt_rtx .* cannot read it"):
        find_tensorrt().compile(path, {})


@without_gpu
def test_without_a_gpu_auto_says_what_it_took_and_tensorrt_fails(small, caplog):
    with caplog.at_level(logging.INFO):
        assert isinstance(open_models(small, Config())["descriptor"], OnnxModel)
    assert "Runtime: ONNX Runtime" in caplog.text
    assert "no CUDA GPU" in caplog.text
    with pytest.raises(PanolocError, match="runtime is tensorrt: no CUDA GPU"):
        open_models(small, INSIST)


def test_the_runtimes_calls_fit_the_bindings_and_give_the_same_fix(demo, localizer, device):
    frames, camera = [demo / f"town/drive/000{number}.jpg" for number in (1, 2, 4)], Camera.from_hfov(90)
    on_device = Localizer(localizer.map, INSIST)
    on_device.localize(frames[0], camera)
    device.calls.clear()
    for frame in frames[1:]:
        found, expected = on_device.localize(frame, camera), localizer.localize(frame, camera)
        assert (found.latitude, found.longitude) == pytest.approx(
            (expected.latitude, expected.longitude), abs=1e-5
        )
    assert set(device.calls) == {"cudaGraphLaunch", "cudaStreamSynchronize"}


def test_many_shapes_hold_no_more_memory_than_a_few(small, device):
    model, sizes = open_models(small, INSIST)["descriptor"], []
    for width in range(32, 70):
        model(pixels=np.zeros((32, width, 3), np.uint8))
        sizes.append(len(device.memory))
    assert sizes[-1] == sizes[-5]
    del model
    gc.collect()
    assert not device.memory


def test_engines_are_cached_and_rebuilt_when_stale(small, device, tmp_path, monkeypatch):
    def compilations():
        open_models(small, INSIST)
        return len(device.compiled)

    assert (compilations(), compilations()) == (1, 1)
    next(tmp_path.glob("panoloc/*.engine")).write_text("from another driver")
    assert compilations() == 2
    device.name = b"Another card"
    assert compilations() == 3
    monkeypatch.setattr(find_tensorrt(), "name", "tensorrt_rtx 99")
    assert (compilations(), compilations()) == (4, 4)


@pytest.mark.parametrize("spoil", [lambda x: x[..., ::-1], lambda x: x * np.nan])
def test_an_engine_that_differs_is_refused(small, device, tmp_path, spoil):
    device.spoil = spoil
    with pytest.raises(PanolocError, match="agrees with ONNX Runtime on only"):
        open_models(small, INSIST)
    assert isinstance(open_models(small, Config())["descriptor"], OnnxModel)
    assert len(device.compiled) == 1
    assert not list(tmp_path.glob("panoloc/*.engine"))


@pytest.mark.skipif(not has_gpu(), reason="no CUDA GPU")
def test_engines_on_a_real_gpu(localizer, cnn_maps):
    for map_ in (localizer.map, *map(Map.open, cnn_maps.values())):
        files = model_files(map_)
        try:
            engines = open_models(files, INSIST)
        except GpuError as error:
            if "do not run on" in str(error):
                pytest.skip(str(error))
            raise
        for model in files:
            for inputs in model.probes:
                assert (
                    agreement(
                        OnnxModel(model.half, 2)(**inputs), engines[model.name](**inputs), model.ordered
                    )
                    > 0.9
                )
