import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from panoloc_core import BuildConfig, Camera, Localizer, PanolocError, build_map
from panoloc_core.config import TrainConfig
from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.nets.catalog import find_descriptor
from panoloc_core.train import descriptor, losses
from panoloc_core.train.resume import Progress, latest_good
from panoloc_core.train.streets import split

import weights
from support import copy_street, panoloc


@pytest.fixture(scope="module")
def thin(tmp_path_factory):
    return str(weights.timm_folder(tmp_path_factory.mktemp("models") / "thin"))


@pytest.fixture(scope="module")
def streets(demo, tmp_path_factory):
    return copy_street(demo, tmp_path_factory.mktemp("training") / "streets", 30)


@pytest.fixture
def last_is_best(monkeypatch):
    """Recall that rises with every epoch, so that the last one is written."""
    mine, judge = descriptor.mine, Progress.judge
    monkeypatch.setattr(descriptor, "mine", lambda *arguments: (mine(*arguments)[0], -1))
    monkeypatch.setattr(Progress, "judge", lambda self, *_: judge(self, len(self.recalls), 1))


def test_a_stopped_training_resumes_to_the_same_weights(streets, thin, tmp_path, monkeypatch, last_is_best):
    config = TrainConfig(model=thin, pooling="netvlad", epochs=2, views_per_panorama=1, threads=1)
    descriptor.train_descriptor(streets, tmp_path / "whole.safetensors", None, config)
    save, generations = Progress.save, []

    def save_and_stop(self):
        save(self)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Progress, "save", save_and_stop)
        descriptor.train_descriptor(streets, tmp_path / "parts.safetensors", None, config)
    loss = descriptor._loss
    monkeypatch.setattr(
        descriptor, "_loss", lambda *arguments: generations.append(arguments[2]) or loss(*arguments)
    )
    descriptor.train_descriptor(streets, tmp_path / "parts.safetensors", None, config)
    assert set(generations) == {1}
    assert (tmp_path / "parts.safetensors").read_bytes() == (tmp_path / "whole.safetensors").read_bytes()
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("pooling", ["netvlad", "gem", "rmac"])
def test_steps_lower_the_loss_and_change_only_the_last_stage(
    streets, thin, tmp_path, monkeypatch, last_is_best, pooling
):
    seen, loss = [], descriptor._loss

    def watched(student, *arguments):
        with torch.no_grad():
            seen.append((student, arguments, float(loss(student, *arguments))))
        return loss(student, *arguments)

    monkeypatch.setattr(descriptor, "_loss", watched)
    monkeypatch.setattr("shutil.rmtree", lambda *_, **__: None)  # the features are read again below
    config = TrainConfig(model=thin, pooling=pooling, layers="last-stage", epochs=1, views_per_panorama=1)
    descriptor.train_descriptor(streets, out := tmp_path / "model.safetensors", None, config)
    with torch.no_grad():
        assert sum(float(loss(student, *arguments)) - before for student, arguments, before in seen[:8]) < 0
    start, trained = (find_descriptor(str(one)).network.source.weights() for one in (thin, out))
    assert {name.split(".")[1] for name in start if not torch.equal(start[name], trained[name])} == {
        "24",
        "26",
        "28",
    }


def test_the_command_trains_a_model_that_builds_a_map(demo, streets, street, thin, tmp_path, few_views):
    out = tmp_path / "mine.safetensors"
    run = panoloc("train", "descriptor", streets, "--model", thin, "--epochs", 1, "--out", out)
    assert "Recall on the streets left out" in run.stdout, run.stderr
    built = build_map(street, tmp_path / "map", config=BuildConfig(model=str(out)))
    assert built.head["reduce.matrix"] == pytest.approx(load_file(out)["reduce.matrix"], rel=2e-3, abs=1e-6)
    assert (
        Localizer(built).localize(demo / "town/drive/0001.jpg", Camera.from_hfov(90)).panorama
        in built.meta.names
    )


def test_an_epoch_is_dropped_only_if_it_is_clearly_worse():
    assert [latest_good([0.4, 0.5, 0.48, 0.3], queries) for queries in (4, 100, 10_000)] == [3, 2, 1]


def test_training_never_sees_the_streets_left_out():
    grid_m = np.array([(east, north, 0) for east in range(0, 300, 10) for north in (0, 60)], float)
    training, left_out = split(grid_m)
    assert len(left_out) >= 10
    assert distance_m(grid_m[training, None], grid_m[left_out]).min() > 25


def test_mistakes_are_refused_before_any_work(street, streets, tmp_path):
    (mine := tmp_path / "mine.safetensors").write_text("precious")
    for folder, out, config, message in (
        (streets, mine, TrainConfig(), "be new or from an earlier training"),
        (street, tmp_path / "a.safetensors", TrainConfig(), "too little to train on"),
        (streets, tmp_path / "a.safetensors", TrainConfig(layers="last-stage"), "only a CNN's last stage"),
    ):
        with pytest.raises(PanolocError, match=message):
            descriptor.train_descriptor(folder, out, None, config)
    assert mine.read_text() == "precious"


def test_the_losses_against_their_definitions():
    query, positive, *negatives = torch.nn.functional.normalize(
        torch.rand(5, 6, generator=torch.manual_seed(0))
    )
    ours, theirs = query @ positive, torch.stack(negatives) @ query
    pairs = torch.stack([ours.expand(3), theirs], 1) / 0.07
    assert torch.isclose(losses.two_way_softmax(ours, theirs), -pairs.log_softmax(1)[:, 0].mean(), rtol=1e-4)
    hinges = sum(max(0, losses.MARGIN - (query - one).norm()) ** 2 for one in negatives)
    assert torch.isclose(
        losses.contrastive(ours, theirs), ((query - positive).norm() ** 2 + hinges) / 2, rtol=1e-4
    )
    soft = -((theirs / 0.05).softmax(0) * (-theirs / 0.07).log_softmax(0)).sum()
    assert torch.isclose(losses.region_supervision(-theirs, theirs, 3), soft / 2, rtol=1e-4)
