import json
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import multivariate_normal
from torch.distributions import Normal, kl_divergence

from panoloc_core import BuildConfig, Camera, Localizer, PanolocError, build_map
from panoloc_core.arrays import unit
from panoloc_core.config import PlaceConfig
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.inputs.images import read_rgb
from panoloc_core.mapping.cells import cross_calibrated, folds
from panoloc_core.maps.cells import Mixture
from panoloc_core.maps.map import Map
from panoloc_core.town.dataset import DATUM, panorama_stations, render_frame
from panoloc_core.train import vae_losses as losses
from panoloc_core.train.division import divide
from panoloc_core.train.observations import Observations, pixels_of, read_images
from panoloc_core.train.place_file import PlaceFile
from panoloc_core.train.places import train_places
from panoloc_core.train.vae import calibrated, encoded, fit_vae, mixture_of

from support import command, feature, read_csv, square

CAMERA = Camera.from_hfov(90)


@pytest.fixture
def labelled(demo, tmp_path):
    """Three stretches of the drive, each in a folder with its name."""
    for name, first in (("depot", 2), ("gate 3", 26), ("yard", 46)):
        (folder := tmp_path / "labelled" / name).mkdir(parents=True)
        for number in range(first, first + 5):
            shutil.copy(demo / f"town/drive/{number:04}.jpg", folder)
    return folder.parent


def test_the_divergences_against_torchs():
    means, log_variances = torch.randn(2, 3, 5, generator=torch.manual_seed(0))
    normals = [Normal(mean, (one / 2).exp()) for mean, one in zip(means, log_variances, strict=True)]
    expected = torch.tensor([[kl_divergence(p, q).sum() for q in normals] for p in normals])
    assert torch.allclose(
        losses.symmetric_kls((means, log_variances)), (expected + expected.T) / 2, atol=1e-4
    )
    assert torch.isclose(
        losses.kl((means[0], log_variances[0]), (means[1], log_variances[1])), expected[0, 1]
    )


def test_the_contrasts_vanish_only_when_places_are_apart():
    same = torch.block_diag(torch.ones(2, 2), torch.ones(2, 2)).bool()
    assert [float(losses.triplet(1 + gap * ~same, same, ~same, 5)) for gap in (6.0, 2.0)] == [0, 3]
    apart, mixed = torch.eye(2)[[0, 0, 1, 1]], torch.full((4, 2), 0.5)
    assert [float(losses.geographic(one, same, ~same, 1)) for one in (apart, mixed)] == pytest.approx([0, 1])


def test_equation_4_18():
    means, log_variances, codes = np.random.default_rng(0).normal(size=(3, 4, 6))
    joint = np.transpose(
        [multivariate_normal(m, np.exp(v)).pdf(codes) for m, v in zip(means, log_variances, strict=True)]
    )
    joint *= (1, 1, 1, 3)
    found = Mixture(means, log_variances, np.array([1, np.log(3)])).probabilities(codes)
    assert found == pytest.approx(joint / joint.sum(axis=1, keepdims=True))


def test_calibration_finds_the_temperature_and_the_prior():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (3000, 4))
    labels = (logits + np.array([0, 0, 0, 1]) + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert calibrated(4 * logits, labels, np.ones(3000)) == pytest.approx([0.25, 1], rel=0.15)


def test_the_demo_knows_its_places(demo, localizer):
    places = json.loads((demo / "metrics.json").read_text())["places"]
    assert places["first_of_places"] > 0.6
    assert places["top_3"] > 0.9
    assert places["none_off_map"] > 0.7
    fix, row = localizer.localize(demo / "town/drive/0001.jpg", CAMERA), read_csv(demo / "fixes.csv")[1]
    assert sum(fix.places.values()) == pytest.approx(1, abs=1e-4)
    assert (row["place"], json.loads(row["places"])["none"]) == (fix.place, round(fix.places["none"], 3))


@pytest.mark.parametrize("kind", ["mixture", "triplet"])
def test_pixel_models_tell_places_apart_and_draw(labelled, tmp_path, kind, monkeypatch):
    monkeypatch.setattr("panoloc_core.train.vae_batches.BATCH", 16)
    config = PlaceConfig(kind=kind, input="pixels", steps=100, held_out=0)
    assert train_places([labelled], tmp_path / "a.safetensors", config) == {"places": 3}
    file = PlaceFile.read(tmp_path / "a.safetensors")
    seen = pixels_of(read_images([labelled]), 1)
    assert (
        mixture_of(file.vae).logits(encoded(file.vae, seen.inputs)).argmax(axis=1) == file.labels
    ).mean() > 0.9
    assert Image.open(tmp_path / "a.png").size == (84 + 12 * 64, 5 * 64)


def test_the_holistic_model_renders_unseen_poses_better_than_the_mean(cnn_maps, tmp_path, monkeypatch):
    monkeypatch.setattr("panoloc_core.train.vae_batches.BATCH", 16)
    config, out = PlaceConfig(kind="holistic", input="pixels", steps=300), tmp_path / "a.safetensors"
    figures = train_places([cnn_maps["gem"]], out, config)
    assert figures["render_error"] < 0.95 * figures["mean_image_error"]
    latitude, longitude = Map.open(cnn_maps["gem"]).meta.datum
    pose = ["--latitude", latitude, "--heading", 0, "--out", tmp_path / "view.png"]
    command("render", out, "--longitude", longitude, *pose)
    view = np.asarray(Image.open(tmp_path / "view.png"))
    assert view[:8, 28:36, 2].mean() > view[-8:, 28:36, 2].mean() + 30  # sky over the road
    with pytest.raises(PanolocError, match="knows no place"):
        command("render", out, "--longitude", longitude + 1, *pose)
    with pytest.raises(PanolocError, match="needs the pose"):
        build_map(cnn_maps["gem"].parent / "street", tmp_path / "map", config=BuildConfig(place_model=out))


@pytest.mark.parametrize("kind", ["mixture", "triplet"])
def test_a_model_on_a_maps_descriptors(demo, localizer, tmp_path, kind):
    command("train", "places", demo / "map", "--kind", kind, "--out", tmp_path / "a.safetensors")
    file = PlaceFile.read(tmp_path / "a.safetensors")
    frames = [read_rgb(demo / f"town/drive/{number:04}.jpg") for number in range(0, 80, 8)]
    found = [localizer.retriever.retrieve(frame, CAMERA) for frame in frames]
    logits = mixture_of(file.vae).logits(encoded(file.vae, np.array([one.descriptor for one in found])))
    assert (
        logits[:, :-1].argmax(axis=1) == file.labels[[one.candidates.panoramas[0] for one in found]]
    ).mean() > 0.6


@pytest.mark.parametrize("spacing_m", [1, 8, 20])
def test_a_street_is_calibrated_however_close_its_panoramas(spacing_m, tmp_path):
    """Made-up descriptors, which change every 40 m."""
    random, along_m = np.random.default_rng(0), np.arange(0, 600, spacing_m)
    points_m = np.array([to_ecef(*DATUM.to_geodetic(one, 0)) for one in along_m])
    looks = random.normal(size=(16, 128)).astype("f4")[along_m // 40]
    known, asked = (unit(looks + random.normal(size=looks.shape).astype("f4")) for _ in range(2))
    seen, division = Observations(known, np.arange(len(known)), points_m, 0 * along_m), divide(points_m)
    parts = list(folds(points_m, np.array([max(spacing_m, 4)])))
    for kept, on_map, off_map in parts:
        assert not (kept & (on_map | off_map)).any()
        assert np.abs(along_m[off_map, None] - along_m[kept]).min(initial=99) >= 50  # a tie falls either way
    fit = partial(fit_vae, division=division, config=PlaceConfig(steps=1), work=tmp_path)
    fair, misled = (
        cross_calibrated(fit, seen, division, parts, one, seen.items)[0]
        for one in (asked, np.roll(asked, 30 // spacing_m, axis=0))
    )
    assert 0.1 < fair <= 1
    assert misled < fair  # views that look like the next place make it less sure


def test_a_model_trained_on_images_runs_in_a_map(demo, labelled, street, tmp_path, few_views):
    train_places([labelled], out := tmp_path / "a.safetensors", PlaceConfig(steps=20, held_out=0))
    localizer = Localizer(build_map(street, tmp_path / "map", config=BuildConfig(place_model=out)))
    for number, name in ((28, "gate 3"), (48, "yard")):
        places = localizer.localize(demo / f"town/drive/{number:04}.jpg", CAMERA).places
        assert max(places.keys() - {"none"}, key=places.get) == name


def test_named_polygons_reach_the_table_as_text(demo, town, street, tmp_path, few_views):
    first = panorama_stations(town)[1]
    (path := tmp_path / "places.geojson").write_text(
        json.dumps(feature("=depot", [square(first.east_m, first.north_m, 13)]))
    )
    built = build_map(street, tmp_path / "map", config=BuildConfig(places=path))
    assert built.cells.of_panorama.tolist() == [0] * 3 + [-1] * 5
    for number in (1, 6):
        Image.fromarray(
            render_frame(town, replace(panorama_stations(town)[number], heading_deg=270)).rgb
        ).save(tmp_path / f"{number}.jpg")
    command(
        "localize",
        tmp_path / "map",
        tmp_path / "1.jpg",
        tmp_path / "6.jpg",
        "--hfov",
        90,
        "--out",
        tmp_path / "a.csv",
    )
    assert [row["place"] for row in read_csv(tmp_path / "a.csv")] == ["'=depot", "none"]
